# For teams that alert through Prometheus. The first group mirrors the built-in alerts at their default
# thresholds; load it in place of [alerts.teams], or you will be told twice. See docs/monitoring.md.
# Every API process serves the same values, so the queries take the maximum and never the sum of instances.
groups:
  - name: payments-worker
    rules:
      - alert: connection_timeouts
        expr: max by (provider) (increase(payments_worker_timeouts_total{type="connection"}[5m])) >= 10
        labels: {team: ops}
        annotations: {summary: "{{ $labels.provider }}: 10 or more connection timeouts in 5 minutes."}
      - alert: read_timeouts
        expr: max by (provider) (increase(payments_worker_timeouts_total{type="read"}[10m])) >= 50
        labels: {team: dev}
        annotations: {summary: "{{ $labels.provider }}: 50 or more read timeouts in 10 minutes."}
      - alert: socket_timeouts
        expr: max by (provider) (increase(payments_worker_timeouts_total{type="socket"}[10m])) >= 50
        labels: {team: ops}
        annotations: {summary: "{{ $labels.provider }}: 50 or more socket timeouts in 10 minutes."}
      - alert: phantom_success
        expr: max by (provider) (increase(payments_worker_phantom_successes_total[30m])) > 0
        labels: {team: ops}
        annotations: {summary: "{{ $labels.provider }}: a transaction that timed out had succeeded."}
      - alert: recovery_failure
        expr: max by (provider, team) (payments_worker_alert_firing{rule="recovery_failure"})
        annotations: {summary: "{{ $labels.provider }}: transactions are unresolved after their retries."}
      - alert: compensation_failed
        expr: max by (provider) (payments_worker_open_cases{reason="compensation_failed"}) > 0
        labels: {team: emergency}
        annotations: {summary: "{{ $labels.provider }}: {{ $value }} compensations failed."}
      - alert: reversal_failed
        expr: max by (provider) (payments_worker_open_cases{reason=~"reversal_(impossible|refused|unconfirmed)"}) > 0
        labels: {team: emergency}
        annotations: {summary: "{{ $labels.provider }}: money that should go back has not."}
      - alert: double_payment
        expr: max by (provider) (payments_worker_open_cases{reason=~"paid_twice|duplicate|send_unrecorded"}) > 0
        labels: {team: emergency}
        annotations: {summary: "{{ $labels.provider }}: a payment was, or may be, made twice."}
      - alert: lookup_blind
        expr: sum by (provider) (max by (provider, hold) (payments_worker_held_transactions{hold=~"blind|no_control"})) > 0
        labels: {team: emergency}
        annotations: {summary: "{{ $labels.provider }}: nothing shows that its look-up works, so {{ $value }} not-founds are held."}
      - alert: brake
        expr: max by (provider) (payments_worker_held_transactions{hold="brake"}) > 0
        labels: {team: emergency}
        annotations: {summary: "{{ $labels.provider }}: the brake is holding {{ $value }} reversals."}
      - alert: database_restored
        expr: max(payments_worker_database_restored) > 0
        labels: {team: emergency}
        annotations: {summary: "The database has been restored, or has lost commits. No money moves until a person has looked."}
      - alert: credential_refused
        expr: max by (provider, team) (payments_worker_alert_firing{rule="credential_refused"})
        annotations: {summary: "{{ $labels.provider }} refuses our credentials."}
      - alert: event_undeliverable
        expr: max(payments_worker_open_cases{reason="event_undeliverable"}) > 0
        labels: {team: dev}
        annotations: {summary: "The gateway did not take some events."}
      - alert: events_stalled
        expr: max(payments_worker_oldest_event_seconds) >= 180
        labels: {team: ops}
        annotations: {summary: "The gateway has not taken an event for {{ $value | humanizeDuration }}."}
      - alert: provider_degraded
        expr: min by (provider) (payments_worker_provider_health) < 1
        labels: {team: ops}
        annotations: {summary: "{{ $labels.provider }}: health is {{ $value | humanizePercentage }}."}
      - alert: broker_unreachable
        expr: max(payments_worker_alert_firing{rule="broker_unreachable"})
        labels: {team: ops}
        annotations: {summary: "Workers are running, but the broker does not serve them."}
      - alert: sweep_silent
        expr: max(payments_worker_silent{name="sweep"}) > 0 unless on () payments_worker_alert_firing{rule="broker_unreachable"}
        labels: {team: ops}
        annotations: {summary: "The sweep has stopped. Check beat and the maintenance workers."}
      - alert: worker_silent
        expr: max by (name) (payments_worker_silent{name=~"payments.+"}) > 0
        labels: {team: ops}
        annotations: {summary: "No worker takes from {{ $labels.name }}."}

  # What the built-in alerts do not cover. Load this group in any case.
  - name: payments-worker-from-outside
    rules:
      - alert: metrics_missing
        expr: absent(payments_worker_alert_messages_undelivered)
        for: 2m
        labels: {team: emergency}
        annotations: {summary: "No metrics: the API or PostgreSQL is down, so timeouts cannot be reported."}
      - alert: alerts_undelivered
        expr: max(payments_worker_alert_messages_undelivered) > 0
        for: 10m
        labels: {team: ops}
        annotations: {summary: "An address in [alerts.teams] keeps refusing messages."}
      - alert: inquiries_late
        expr: max by (provider) (payments_worker_overdue_seconds) > 60
        for: 5m
        labels: {team: ops}
        annotations: {summary: "{{ $labels.provider }}: calls are {{ $value | humanizeDuration }} overdue."}
