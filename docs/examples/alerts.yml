# Prometheus alert rules for Mirrordeck. They assume that its scrape job is named mirrordeck.
groups:
  - name: mirrordeck-itself
    rules:
      - alert: MirrordeckDown
        expr: absent(up{job="mirrordeck"} == 1)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Mirrordeck cannot be scraped. It is down, or its token is no longer valid.

      - alert: MirrordeckPollerDead
        expr: time() - max(mirrordeck_last_sweep_timestamp_seconds) > 300
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No sweep has finished for five minutes, so no pair is being watched.

      - alert: MirrordeckWorkerSilent
        expr: time() - max by (queue) (mirrordeck_worker_heartbeat_timestamp_seconds) > 120
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.queue }} worker, or the scheduler, has stopped.

      - alert: MirrordeckClockSkew
        expr: max(abs(mirrordeck_clock_offset_seconds)) > 60
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: Mirrordeck's clock is over a minute from Google's, so overwrites are blocked.

      - alert: MirrordeckChannelFailing
        expr: max(mirrordeck_failing_channels) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A notification channel is failing, so approvers may not hear of a request.

      - alert: MirrordeckTokenExpiring
        expr: min(mirrordeck_token_expiry_timestamp_seconds) - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: The token that Prometheus scrapes with expires within 14 days.

  - name: mirrordeck-pairs
    rules:
      # There is no comparison: a project that cannot be read is a problem even with no known pair.
      - alert: MirrordeckProblem
        expr: max by (cause, location, severity) (mirrordeck_problem_pairs{severity!="notice", acknowledged="false"})
        for: 5m
        annotations:
          summary: "Mirrordeck's attention page lists {{ $labels.cause }}. Pairs: {{ $value }}."

      - alert: MirrordeckFailoverBlocked
        expr: max by (kind, name) (mirrordeck_failover_blocked_pairs) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "A failover of {{ $labels.name }} would leave pairs behind: {{ $value }}."

      - alert: MirrordeckJobNeedsAPerson
        expr: max(mirrordeck_jobs{status="stuck"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A job has waited for a person for 15 minutes.
