# Cases for `culvert test`, which needs no server.
- name: a large paid order is gold
  channel: orders
  input: { order_id: 1, status: paid, total: 2500, region: eu, note: left out }
  expect:
    destinations:
      billing:
        content: { order_id: 1, total: 2500, region: eu, tier: gold }

- name: an unpaid order is dropped
  channel: orders
  input: { order_id: 2, status: open, total: 25, region: eu }
  expect: { dropped: paid-only }

- name: an order with no region cannot be billed
  channel: orders
  input: { order_id: 3, status: paid, total: 25 }
  expect:
    failed: { step: billing, error: "null" }
