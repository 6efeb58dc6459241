# Prometheus rules. Gauges of the store are the same on every node, hence `max`.
groups:
  - name: culvert
    rules:
      - alert: CulvertCannotStore
        expr: culvert_store_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot store messages"
      - alert: CulvertNewDeadLetters
        expr: sum by (channel) (increase(culvert_dead_letters_total[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.channel }} has new dead letters"
      - alert: CulvertDestinationDown
        expr: max by (channel, destination) (culvert_breaker_open) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.channel }}/{{ $labels.destination }} is down"
      - alert: CulvertOldBacklog
        expr: max by (channel) (culvert_oldest_pending_age_seconds) > 900
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.channel }} has had a message pending for over 15 minutes"
      - alert: CulvertQueueUnreachable
        expr: min by (channel) (culvert_source_up) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.channel }} cannot reach its queue"
      - alert: CulvertPushesRefused
        expr: sum by (channel, cause) (increase(culvert_refusals_total[10m])) > 10
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.channel }} keeps refusing pushes: {{ $labels.cause }}"
      - alert: CulvertSlowAcks
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(culvert_ack_duration_seconds_bucket[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} takes over a second to acknowledge"
      - alert: CulvertReloadFailed
        expr: culvert_config_reload_successful == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} runs an older config than its file"
