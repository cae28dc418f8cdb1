groups:
  - name: jointrank
    rules:
      - alert: JointrankDown
        expr: up{job="jointrank"} == 0 or absent(up{job="jointrank"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A server does not answer, or none is being scraped.

      - alert: JointrankMismatch
        # Looks back, so that a restart does not clear it unseen.
        expr: max_over_time(jointrank_mismatches_total[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: The GPU and the CPU disagreed. Check the stored answers with jointrank replay.

      - alert: JointrankStoreFailing
        expr: increase(jointrank_errors_total{type="store"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: The store is refusing work. The log says why; look at free disk first.

      - alert: JointrankDegraded
        expr: jointrank_degraded == 1
        labels: {severity: warning}
        annotations:
          summary: The GPU failed and the CPU is answering. A restart tries the GPU again.

      - alert: JointrankRestarting
        expr: changes(process_start_time_seconds{job="jointrank"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: A server restarted three times in half an hour.

      - alert: JointrankOverloaded
        expr: rate(jointrank_errors_total{type="overloaded"}[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Requests keep meeting a full queue. jointrank_queue_depth shows which.

      - alert: JointrankInternalErrors
        expr: increase(jointrank_errors_total{type="internal"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A request met a bug. The log has its traceback.

      - alert: JointrankSlowEvents
        # Suits boards of the examples' size. Raise it for larger ones.
        expr: |
          histogram_quantile(0.99, rate(jointrank_request_seconds_bucket{route="events"}[5m])) > 0.005
          and on (job, instance) jointrank_engine_info{engine="gpu"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of events take more than 5 ms on a GPU.
