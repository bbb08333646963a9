# Every scheduler reports the same totals from the store, hence `max`.
groups:
  - name: doxa
    rules:
      - alert: DoxaRunStalled
        expr: |
          time() - max by (run) (doxa_run_last_sample_timestamp_seconds) > 300
          and on (run) doxa_run_status{status="running"} == 1
          unless on (run) doxa_run_shards{state="batched"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Run {{ $labels.run }} is running, and has stopped storing samples.
          action: >-
            Check that a scheduler and a worker are alive (doxa_services), then search the workers'
            logs for the run's id. Nothing is lost: it continues automatically once the cause is gone.

      - alert: DoxaCallsFailing
        expr: |
          sum by (provider) (rate(doxa_worker_retries_total{cause!="throttled"}[5m]))
          / sum by (provider) (rate(doxa_worker_calls_total[5m])) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 10% of the calls to {{ $labels.provider }} fail.
          action: >-
            Look at the cause label and the provider's status page. Calls with no reply may be
            billed, so raise the study's timeout or lower its concurrency, or `doxa pause` the run.

      - alert: DoxaThrottled
        expr: |
          sum by (provider) (rate(doxa_worker_retries_total{cause="throttled"}[5m]))
          / sum by (provider) (rate(doxa_worker_calls_total[5m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.provider }} throttles over 20% of the calls."
          action: >-
            Throttled calls cost nothing, and more workers will not help. Set requests_per_minute or
            tokens_per_minute under the account's limit, or see what else is using the key.

      - alert: DoxaRepliesUnreadable
        expr: |
          sum by (run) (doxa_run_samples_total{outcome=~"unparsed|truncated"})
          / sum by (run) (doxa_run_samples_total) > 0.1
          and on (run) max by (run) (doxa_run_samples_total) >= 100
          and on (run) doxa_run_status{status="running"} == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Over 10% of the replies in run {{ $labels.run }} are unparsed or truncated.
          action: >-
            They are paid for and not scored. Pause the run and read some on a question's page.
            Truncated ones need a higher max_output_tokens; unparsed ones, structured elicitation.

      - alert: DoxaBudgetNearlySpent
        expr: |
          max by (run) (doxa_run_max_spend_dollars / doxa_run_budget_dollars) > 0.9
          and max by (run) (doxa_run_max_spend_dollars / doxa_run_budget_dollars - doxa_run_progress_ratio) > 0
          and on (run) doxa_run_status{status=~"running|paused"} == 1
        labels: {severity: warning}
        annotations:
          summary: Run {{ $labels.run }} has spent over 90% of a budget that will not cover the whole run.
          action: >-
            It pauses at the budget, and what it has is a random part of the study. Score that, or
            continue with `doxa resume {{ $labels.run }} --budget DOLLARS`.

      - alert: DoxaWorkerLost
        expr: max(increase(doxa_leases_lost_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A worker died or froze while it held a lease.
          action: >-
            Its shards have been reassigned, and only its last calls are requested again. Look for
            an out-of-memory kill, or a stop_grace_period shorter than a call.

      - alert: DoxaNoWorker
        expr: max(doxa_services{role="worker"}) == 0 and max(doxa_runs{status="running"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Runs are waiting, and no worker is alive.
          action: Start one with `docker compose up -d worker`, and read why the last one stopped.

      - alert: DoxaSchedulerDown
        expr: absent(time() - doxa_scheduler_last_tick_timestamp_seconds < 60)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No scheduler is reaching both the store and the broker.
          action: >-
            New runs wait, expired leases are not reclaimed, and the alerts on runs may have no data. Read the
            scheduler's log, which names the server that it cannot reach.
