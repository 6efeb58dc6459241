# yaml-language-server: $schema=../../culvert.schema.json
# One patient event goes to a FHIR server as a Patient, and to an older system as an HL7v2 ADT message.
channels:
  patients:
    source:
      http: { token: "${REGISTRATION_TOKEN}" }
    key: .patient.id
    redact: [.patient.family, .patient.given, .patient.born]
    processors:
      - name: complete
        validate:
          required: [event, at, patient]
          properties:
            event: { enum: [admitted, updated] }
            at: { type: string, format: date-time, pattern: Z$ }
            patient:
              required: [id, family, given, born]
              properties: { born: { type: string, format: date } }
    destinations:
      fhir:
        processors:
          - name: resource
            transform: '.patient | {resourceType: "Patient", id, name: [{family, given: [.given]}], birthDate: .born}'
        http:
          method: PUT
          url: "https://fhir.example.com/Patient/{{ .id }}"
          headers: { Content-Type: application/fhir+json }
          auth:
            oauth2:
              token_url: https://auth.example.com/token
              client_id: culvert
              client_secret: ${FHIR_CLIENT_SECRET}
              scope: system/Patient.write
        order_by: .patient.id
      hl7:
        processors:
          - name: codes
            set:
              trigger: '{admitted: "A01", updated: "A08"}[.event]'
              time: '.at[:19] | gsub("[^0-9]"; "") + "+0000"'
        http:
          url: https://interface.example.com/adt
          # With this type, a |, ^, &, ~ or line break in a value is escaped as HL7 asks.
          headers: { Content-Type: x-application/hl7-v2+er7 }
          text: "MSH|^~\\&|CULVERT||ADT||{{ $properties.time }}||ADT^{{ $properties.trigger }}|{{ $metadata.sender_id // $message.id }}|P|2.5.1\r\
            EVN||{{ $properties.time }}\r\
            PID|1||{{ .patient.id }}||{{ .patient.family }}^{{ .patient.given }}||{{ .patient.born | gsub(\"-\"; \"\") }}\r\
            PV1|1|I\r"
        order_by: .patient.id
        in_doubt: hold
