# promtool test rules alerts.test.yml
# In each case server `a` has the fault and `b` comes near it.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a server is down, and another misses one scrape
    interval: 1m
    input_series:
      - {series: 'up{job="jointrank", instance="a"}', values: 1 1 0 0}
      - {series: 'up{job="jointrank", instance="b"}', values: 1 1 1 0}
    promql_expr_test:
      - expr: &firing count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: [{labels: '{alertname="JointrankDown", instance="a"}', value: 1}]

  - name: nothing is scraped
    interval: 1m
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: [{labels: '{alertname="JointrankDown"}', value: 1}]

  - name: a mismatch outlasts a restart, for an hour
    interval: 1m
    input_series:
      - &up {series: 'up{job="jointrank", instance="a"}', values: 1x90}
      - {series: 'jointrank_mismatches_total{instance="a"}', values: 0 1 0x90}
      - {series: 'jointrank_mismatches_total{instance="b"}', values: 0x90}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples: [{labels: '{alertname="JointrankMismatch", instance="a"}', value: 1}]
      - {expr: *firing, eval_time: 65m, exp_samples: []}

  - name: one failed write and one bug, beside a caller's mistakes
    interval: 1m
    input_series:
      - *up
      - {series: 'jointrank_errors_total{instance="a", type="store"}', values: 0 0 1x30}
      - {series: 'jointrank_errors_total{instance="a", type="internal"}', values: 0 0 1x30}
      - {series: 'jointrank_errors_total{instance="b", type="bad-input"}', values: 0+50x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="JointrankStoreFailing", instance="a"}', value: 1}
          - {labels: '{alertname="JointrankInternalErrors", instance="a"}', value: 1}
      - {expr: *firing, eval_time: 25m, exp_samples: []}

  - name: the CPU takes over
    interval: 1m
    input_series:
      - *up
      - {series: 'jointrank_degraded{instance="a"}', values: 0 1}
      - {series: 'jointrank_degraded{instance="b"}', values: 1 0}
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: [{labels: '{alertname="JointrankDegraded", instance="a"}', value: 1}]

  - name: three restarts, and two
    interval: 1m
    input_series:
      - *up
      - {series: 'process_start_time_seconds{job="jointrank", instance="a"}', values: 1 2 3 4}
      - {series: 'process_start_time_seconds{job="jointrank", instance="b"}', values: 1 2 3 3}
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples: [{labels: '{alertname="JointrankRestarting", instance="a"}', value: 1}]

  - name: lasting overload, and one burst
    interval: 1m
    input_series:
      - *up
      - {series: 'jointrank_errors_total{instance="a", type="overloaded"}', values: 0+5x10}
      - {series: 'jointrank_errors_total{instance="b", type="overloaded"}', values: 0x5 900x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 7m
        exp_samples: [{labels: '{alertname="JointrankOverloaded", instance="a"}', value: 1}]

  - name: slow events on a GPU, fast ones on a GPU, and slow ones on a CPU
    interval: 1m
    input_series:
      - *up
      - {series: 'jointrank_engine_info{instance="a", engine="gpu"}', values: 1x20}
      - {series: 'jointrank_request_seconds_bucket{instance="a", route="events", le="0.005"}', values: 0+980x20}
      - {series: 'jointrank_request_seconds_bucket{instance="a", route="events", le="0.01"}', values: 0+1000x20}
      - {series: 'jointrank_request_seconds_bucket{instance="a", route="events", le="+Inf"}', values: 0+1000x20}
      - {series: 'jointrank_engine_info{instance="b", engine="gpu"}', values: 1x20}
      - {series: 'jointrank_request_seconds_bucket{instance="b", route="events", le="0.005"}', values: 0+995x20}
      - {series: 'jointrank_request_seconds_bucket{instance="b", route="events", le="0.01"}', values: 0+1000x20}
      - {series: 'jointrank_request_seconds_bucket{instance="b", route="events", le="+Inf"}', values: 0+1000x20}
      - {series: 'jointrank_engine_info{instance="c", engine="cpu"}', values: 1x20}
      - {series: 'jointrank_request_seconds_bucket{instance="c", route="events", le="0.05"}', values: 0+1000x20}
      - {series: 'jointrank_request_seconds_bucket{instance="c", route="events", le="+Inf"}', values: 0+1000x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="JointrankSlowEvents", instance="a"}', value: 1}]
