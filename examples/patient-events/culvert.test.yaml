- name: an admission reaches both systems
  metadata: { sender_id: M1 }
  input:
    event: admitted
    at: "2027-01-31T09:30:00Z"
    patient: { id: p1, family: Test|Patient, given: Sample, born: "1980-02-29" }
  expect:
    destinations:
      fhir:
        url: https://fhir.example.com/Patient/p1
        headers: { Content-Type: application/fhir+json }
        content: { resourceType: Patient, id: p1, name: [{ family: Test|Patient, given: [Sample] }], birthDate: "1980-02-29" }
      hl7:
        content: "MSH|^~\\&|CULVERT||ADT||20270131093000+0000||ADT^A01|M1|P|2.5.1\r\
          EVN||20270131093000+0000\r\
          PID|1||p1||Test\\F\\Patient^Sample||19800229\r\
          PV1|1|I\r"

- name: an event with no date of birth reaches neither
  input: { event: updated, at: "2027-01-31T09:30:00Z", patient: { id: p1, family: Test, given: Sample } }
  expect:
    failed: { step: complete, error: born }
