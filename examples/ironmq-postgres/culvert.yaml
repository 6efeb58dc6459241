# yaml-language-server: $schema=../../culvert.schema.json
# Orders from a pull queue become rows, with each customer's tier looked up on the way.
#
#   CREATE TABLE orders (id bigint PRIMARY KEY, tier text, total numeric, placed_at timestamptz, items jsonb);
channels:
  orders:
    source:
      ironmq:
        url: https://mq-aws-us-east-1-1.iron.io
        project: ${IRON_PROJECT_ID}
        token: ${IRON_TOKEN}
        queue: orders
    key: .id
    processors:
      - name: well-formed
        validate:
          type: object
          required: [id, customer_id, total, placed_at]
          properties:
            placed_at: { type: string, format: date-time }
      - name: customer
        lookup:
          url: "https://crm.example.com/customers/{{ .customer_id }}"
          cache: 10m
          optional: true
    destinations:
      warehouse:
        postgres:
          url: ${WAREHOUSE_URL}
          # ON CONFLICT makes a repeat harmless.
          statement: INSERT INTO orders VALUES ($1, $2, $3, $4, $5) ON CONFLICT (id) DO NOTHING
          parameters: [.id, '$properties.customer.tier // "standard"', .total, .placed_at, .items]
