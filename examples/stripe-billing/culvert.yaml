# yaml-language-server: $schema=../../culvert.schema.json
# Paid invoices go to billing, in each customer's order, and every event to an archive.
channels:
  stripe:
    source:
      stripe: { secret: "${STRIPE_WEBHOOK_SECRET}" }
    key: .data.object.id
    redact: [.data.object.customer_email]
    destinations:
      billing:
        when: $metadata.event_type == "invoice.paid"
        processors:
          - name: complete
            validate:
              properties:
                data:
                  properties:
                    object:
                      required: [id, customer, amount_paid, currency]
                      properties: { amount_paid: { type: integer, minimum: 0 } }
          - name: payment
            transform: ".data.object | {invoice: .id, customer, cents: .amount_paid, currency: (.currency | ascii_upcase)}"
        http:
          url: "https://billing.example.com/customers/{{ .customer }}/payments"
          headers: { Authorization: "Bearer ${BILLING_TOKEN}" }
        order_by: .data.object.customer
      archive:
        processors:
          - { name: no-email, transform: del(.data.object.customer_email) }
        file: { path: culvert-data/stripe.jsonl }
