- name: an order becomes a row, digit for digit
  input: { id: 9007199254740993, customer_id: c1, total: 19.90, placed_at: "2027-01-31T09:30:00Z", items: [{ sku: A }] }
  lookups: { customer: { tier: gold } }
  expect:
    destinations:
      warehouse:
        content: [9007199254740993, gold, 19.90, "2027-01-31T09:30:00Z", [{ sku: A }]]

- name: an unknown customer is standard
  input: { id: 2, customer_id: c2, total: 5, placed_at: "2027-01-31T09:30:00Z" }
  lookups: { customer: null }
  expect:
    destinations:
      warehouse:
        content: [2, standard, 5, "2027-01-31T09:30:00Z", null]

- name: a date that could be read two ways is refused
  input: { id: 3, customer_id: c1, total: 5, placed_at: 01/02/2027 }
  expect:
    failed: { step: well-formed, error: /placed_at }
