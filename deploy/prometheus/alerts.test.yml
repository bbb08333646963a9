# promtool test rules alerts.test.yml
rule_files: [alerts.yml]

tests:
  - name: only a running run that gains nothing is stalled
    interval: 1m
    input_series:
      - {series: 'doxa_run_last_sample_timestamp_seconds{run="stuck"}', values: 0x20}
      - {series: 'doxa_run_status{run="stuck", status="running"}', values: 1x20}
      - {series: 'doxa_run_last_sample_timestamp_seconds{run="busy"}', values: 0+60x20}
      - {series: 'doxa_run_status{run="busy", status="running"}', values: 1x20}
      - {series: 'doxa_run_last_sample_timestamp_seconds{run="paused"}', values: 0x20}
      - {series: 'doxa_run_status{run="paused", status="running"}', values: 0x20}
      - {series: 'doxa_run_last_sample_timestamp_seconds{run="batch"}', values: 0x20}
      - {series: 'doxa_run_status{run="batch", status="running"}', values: 1x20}
      - {series: 'doxa_run_shards{run="batch", state="batched"}', values: 9x20}
    promql_expr_test:
      - expr: &stalled 'count by (run) (ALERTS{alertname="DoxaRunStalled", alertstate="firing"})'
        eval_time: 9m
        exp_samples: []
      - {expr: *stalled, eval_time: 12m, exp_samples: [{labels: '{run="stuck"}', value: 1}]}

  - name: faults and throttling are told apart
    interval: 1m
    input_series:
      - {series: 'doxa_worker_calls_total{provider="broken"}', values: 0+100x20}
      - {series: 'doxa_worker_retries_total{provider="broken", cause="no_reply"}', values: 0+30x20}
      - {series: 'doxa_worker_calls_total{provider="full"}', values: 0+100x20}
      - {series: 'doxa_worker_retries_total{provider="full", cause="throttled"}', values: 0+30x20}
      - {series: 'doxa_worker_calls_total{provider="fine"}', values: 0+100x20}
      - {series: 'doxa_worker_retries_total{provider="fine", cause="throttled"}', values: 0+15x20}
      - {series: 'doxa_worker_retries_total{provider="fine", cause="no_reply"}', values: 0+5x20}
    promql_expr_test:
      - expr: count by (provider) (ALERTS{alertname="DoxaCallsFailing", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{provider="broken"}', value: 1}]
      - expr: count by (provider) (ALERTS{alertname="DoxaThrottled", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{provider="full"}', value: 1}]

  - name: unreadable replies count once a run has enough samples
    interval: 1m
    input_series:
      - {series: 'doxa_run_samples_total{run="garbled", outcome="answer"}', values: 800x5}
      - {series: 'doxa_run_samples_total{run="garbled", outcome="unparsed"}', values: 60x5}
      - {series: 'doxa_run_samples_total{run="garbled", outcome="truncated"}', values: 60x5}
      - {series: 'doxa_run_status{run="garbled", status="running"}', values: 1x5}
      - {series: 'doxa_run_samples_total{run="young", outcome="unparsed"}', values: 3x5}
      - {series: 'doxa_run_status{run="young", status="running"}', values: 1x5}
      - {series: 'doxa_run_samples_total{run="shy", outcome="refusal"}', values: 500x5}
      - {series: 'doxa_run_samples_total{run="shy", outcome="unparsed"}', values: 5x5}
      - {series: 'doxa_run_status{run="shy", status="running"}', values: 1x5}
    promql_expr_test:
      - expr: count by (run) (ALERTS{alertname="DoxaRepliesUnreadable", alertstate="firing"})
        eval_time: 4m
        exp_samples: [{labels: '{run="garbled"}', value: 1}]

  - name: a budget that will last is no cause for alarm
    interval: 1m
    input_series:
      - {series: 'doxa_run_max_spend_dollars{run="short"}', values: 5 9.5}
      - {series: 'doxa_run_budget_dollars{run="short"}', values: 10 10}
      - {series: 'doxa_run_progress_ratio{run="short"}', values: 0.3 0.6}
      - {series: 'doxa_run_status{run="short", status="running"}', values: 1 1}
      - {series: 'doxa_run_max_spend_dollars{run="enough"}', values: 5 9.5}
      - {series: 'doxa_run_budget_dollars{run="enough"}', values: 10 10}
      - {series: 'doxa_run_progress_ratio{run="enough"}', values: 0.52 0.99}
      - {series: 'doxa_run_status{run="enough", status="running"}', values: 1 1}
    promql_expr_test:
      - expr: &budget 'count by (run) (ALERTS{alertname="DoxaBudgetNearlySpent", alertstate="firing"})'
        eval_time: 0m
        exp_samples: []
      - {expr: *budget, eval_time: 1m, exp_samples: [{labels: '{run="short"}', value: 1}]}

  - name: a lost worker is reported for a while, and having none until one is back
    interval: 1m
    input_series:
      - {series: doxa_leases_lost_total, values: 3x4 4x20}
      - {series: 'doxa_services{role="worker"}', values: 1x4 0x4 1x15}
      - {series: 'doxa_runs{status="running"}', values: 1x25}
    promql_expr_test:
      - expr: &lost 'count(ALERTS{alertname="DoxaWorkerLost", alertstate="firing"})'
        eval_time: 4m
        exp_samples: []
      - {expr: *lost, eval_time: 6m, exp_samples: [{value: 1}]}
      - {expr: *lost, eval_time: 20m, exp_samples: []}
      - expr: &none 'count(ALERTS{alertname="DoxaNoWorker", alertstate="firing"})'
        eval_time: 7m
        exp_samples: [{value: 1}]
      - {expr: *none, eval_time: 11m, exp_samples: []}

  - name: a scheduler whose rounds fail is as good as down
    interval: 1m
    input_series:
      - {series: doxa_scheduler_last_tick_timestamp_seconds, values: 0+60x5 300x5}
    promql_expr_test:
      - expr: &down 'count(ALERTS{alertname="DoxaSchedulerDown", alertstate="firing"})'
        eval_time: 5m
        exp_samples: []
      - {expr: *down, eval_time: 9m, exp_samples: [{value: 1}]}
