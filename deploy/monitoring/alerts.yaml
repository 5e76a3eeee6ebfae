# docs/operations.md says what to do about each. Every service reports the whole deployment's
# queues and workers, so those are combined with max, not sum.
groups:
  - name: ekgmorph
    rules:
      - alert: EkgmorphLedgerDown
        expr: absent(ekgmorph_ledger_up == 1)
        for: 2m
        labels: {severity: critical}
        annotations: {summary: No service is running and able to reach Redis.}
      - alert: EkgmorphNoWorkers
        expr: max(ekgmorph_unfinished_chunks) > 0 and max(ekgmorph_workers) == 0
        for: 10m
        labels: {severity: critical}
        annotations: {summary: Work is waiting and there is no worker.}
      - alert: EkgmorphWorkerStalled
        expr: max by (worker) (ekgmorph_worker_is_progressing) == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Worker {{ $labels.worker }} has work and takes no step."}
      - alert: EkgmorphOldWork
        expr: max(ekgmorph_oldest_unfinished_seconds) > 6 * 3600
        for: 10m
        labels: {severity: warning}
        annotations: {summary: A job has been unfinished for over six hours.}
      - alert: EkgmorphSlowCalls
        expr: >-
          histogram_quantile(0.99,
          max by (le) (rate(ekgmorph_queued_seconds_bucket{lane="interactive"}[10m]))) > 2.5
        for: 15m
        labels: {severity: warning}
        annotations: {summary: Waiting morph calls queue for seconds.}
      - alert: EkgmorphRetries
        expr: max(increase(ekgmorph_retries_total[15m])) > 20
        labels: {severity: warning}
        annotations: {summary: Chunks keep going back to the queue.}
      - alert: EkgmorphFailedInputs
        expr: >-
          max(rate(ekgmorph_morphs_total{status="failed"}[30m]))
          / sum(max by (status) (rate(ekgmorph_morphs_total[30m]))) > 0.2
        for: 30m
        labels: {severity: warning}
        annotations: {summary: Over a fifth of inputs fail.}
      - alert: EkgmorphGpuMemory
        expr: max by (worker) (ekgmorph_worker_gpu_used_bytes / ekgmorph_worker_gpu_total_bytes) > 0.95
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The GPU of worker {{ $labels.worker }} is nearly full."}
      - alert: EkgmorphServerErrors
        expr: sum(increase(ekgmorph_calls_total{status=~"INTERNAL|DATA_LOSS|UNAVAILABLE"}[10m])) > 10
        labels: {severity: critical}
        annotations: {summary: Calls are failing through no fault of their callers.}
      - alert: EkgmorphRefusedCallers
        expr: sum(increase(ekgmorph_calls_total{status=~"UNAUTHENTICATED|PERMISSION_DENIED"}[10m])) > 50
        labels: {severity: warning}
        annotations: {summary: Many calls are being refused.}
