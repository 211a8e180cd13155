# Alert rules for Prometheus. The first expects the scrape job to be called tailrace.
groups:
  - name: tailrace
    rules:
      - alert: TailraceUnreachable
        expr: up{job="tailrace"} == 0
        for: 2m
        annotations: {summary: 'Tailrace at {{ $labels.instance }} does not answer'}
      - alert: TailraceDown
        expr: tailrace_running == 0 or tailrace_warehouse_up == 0
        for: 2m
        annotations: {summary: '{{ $labels.pipeline }} is not running, or cannot reach its warehouse'}
      - alert: TailracePartFailing
        expr: tailrace_part_health == 2 and on (instance, pipeline) tailrace_running == 1
        for: 1m
        annotations: {summary: '{{ $labels.kind }} {{ $labels.name }} is red; /health has the cause'}
      - alert: TailraceLag
        expr: tailrace_lag_seconds > 300
        for: 10m
        annotations: {summary: '{{ $labels.kind }} {{ $labels.name }} is {{ $value | humanizeDuration }} behind'}
      - alert: TailracePositionExpiring
        expr: tailrace_source_purge_seconds < 6 * 3600
        annotations: {summary: 'Raise binlog_expire_logs_seconds on {{ $labels.source }}, or every table may be copied again'}
      - alert: TailraceRetrying
        expr: increase(tailrace_retries_total[30m]) > 50
        annotations: {summary: '{{ $labels.kind }} {{ $labels.name }} keeps failing; the status page has the last error'}
      - alert: TailraceCopyingAgain
        expr: increase(tailrace_table_copies_total[6h]) > 3
        annotations: {summary: '{{ $labels.table }} is copied again and again; the log has the cause'}
      - alert: TailraceNotVerified
        expr: time() - tailrace_table_verified_timestamp_seconds > 3 * 86400
        annotations: {summary: '{{ $labels.table }} has not been found equal to its source for three days; see tailrace status'}
      - alert: TailraceRecordsRefused
        expr: tailrace_output_failures > 0
        annotations: {summary: '{{ $labels.output }} has refused records; see tailrace failures list'}
      - alert: TailraceAssertionFails
        expr: tailrace_assertion_failing_rows > 0
        for: 5m
        annotations: {summary: 'Rows break the assertion {{ $labels.layer }}; tailrace status shows some'}
      - alert: TailraceStorage
        expr: tailrace_storage_warnings > 0
        for: 15m
        annotations: {summary: '{{ $labels.kind }}; tailrace storage has the remedy'}
