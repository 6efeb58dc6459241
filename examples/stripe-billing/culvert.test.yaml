- name: a paid invoice is billed and archived
  input:
    id: evt_1
    type: invoice.paid
    data:
      object: { id: in_1, customer: cus_1, amount_paid: 4200, currency: eur, customer_email: buyer@example.com }
  expect:
    destinations:
      billing:
        url: https://billing.example.com/customers/cus_1/payments
        content: { invoice: in_1, customer: cus_1, cents: 4200, currency: EUR }
      archive:
        content:
          id: evt_1
          type: invoice.paid
          data: { object: { id: in_1, customer: cus_1, amount_paid: 4200, currency: eur } }

- name: any other event is only archived
  input: { id: evt_2, type: customer.created, data: { object: { id: cus_2 } } }
  expect:
    destinations: { billing: { skipped: true }, archive: {} }

- name: an invoice with no amount fails at billing alone
  input: { id: evt_3, type: invoice.paid, data: { object: { id: in_3, customer: cus_1, currency: eur } } }
  expect:
    destinations:
      billing: { failed: { step: complete, error: amount_paid } }
      archive: {}
