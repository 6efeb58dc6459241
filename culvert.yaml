# yaml-language-server: $schema=culvert.schema.json
# An example that needs nothing else running. docs/configuration.md lists every setting.
channels:
  orders:
    source:
      http: { public: true } # in production: { token: "${ORDERS_TOKEN}" }
    key: .order_id
    processors:
      - name: paid-only
        filter: .status == "paid"
      - name: classify
        set: { tier: 'if (.total | tonumber) >= 1000 then "gold" else "standard" end' }
      - name: reshape
        transform: "{order_id, total, region, tier: $properties.tier}"
    destinations:
      billing: # this server itself; if you move it, do so with CULVERT_LISTEN
        http:
          url: "http://${CULVERT_LISTEN:-127.0.0.1:8080}/push/billing-{{ .region }}"
      archive:
        file: { path: culvert-data/orders.jsonl }

  # Stands in for a billing service, which exists in one region only.
  billing-eu:
    source:
      http: { public: true }
    destinations:
      console:
        log: {}
