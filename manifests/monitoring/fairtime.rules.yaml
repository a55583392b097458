# Alerts on fairtime, for the Prometheus of one cluster. Both replicas export the gauges, so no rule adds them up.
groups:
  - name: fairtime
    rules:
      - alert: FairtimeControllerDown
        expr: absent(fairtime_leader == 1) unless on () (max(fairtime_bypassed) == 1)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica of fairtime leads, or none is scraped. While none leads, no job starts.
          runbook: docs/tasks/runbook.md#fairtimecontrollerdown
          runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimecontrollerdown

      # Against the time of the scrape, so that a long scrape interval does not look like a stall.
      - alert: FairtimeControllerStalled
        expr: |
          max by (instance) (timestamp(fairtime_last_pass_timestamp_seconds) - fairtime_last_pass_timestamp_seconds)
          > 60
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The replica {{ $labels.instance }} of fairtime is up, and finishes no cycle.
          runbook: docs/tasks/runbook.md#fairtimecontrollerstalled
          runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimecontrollerstalled

      - alert: FairtimePoolFailed
        expr: max by (pool) (fairtime_pool_failed) == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: An error keeps fairtime from acting in pool {{ $labels.pool }}, so no job starts there.
          runbook: docs/tasks/runbook.md#fairtimepoolfailed
          runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimepoolfailed

      - alert: FairtimePaused
        expr: max(fairtime_paused) == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: fairtime has been paused for an hour, so teams do not take turns.
          runbook: docs/tasks/runbook.md#fairtimepaused
          runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimepaused

      - alert: FairtimeBypassed
        expr: max(fairtime_bypassed) == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: fairtime has been bypassed for 30 minutes with a controller standing by, so teams do not take turns.
          runbook: docs/tasks/runbook.md#fairtimebypassed
          runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimebypassed

      - alert: FairtimeBudgetInvalid
        expr: min(fairtime_tree_valid) == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The BudgetTree is invalid or missing. The last good one, if any, stays in force.
          runbook: docs/tasks/runbook.md#fairtimebudgetinvalid
          runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimebudgetinvalid

      - alert: FairtimeUsageStale
        expr: min(fairtime_usage_current) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: fairtime gets no good reading of usage, so teams take turns on old figures.
          runbook: docs/tasks/runbook.md#fairtimeusagestale
          runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimeusagestale

      - alert: FairtimeFleetStale
        expr: min by (member) (fairtime_fleet_current) == 0 unless on () fairtime_usage_current == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Shared pools take turns on old figures of cluster {{ $labels.member }}.
          runbook: docs/tasks/runbook.md#fairtimefleetstale
          runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimefleetstale

      - alert: FairtimeUsageGap
        expr: max(fairtime_usage_expected_coverage - fairtime_usage_coverage) > 0.02 <= 0.1
        for: 30m
        labels:
          severity: info
        annotations:
          summary: Nobody is charged for {{ $value | humanizePercentage }} of the usage window.
          runbook: docs/tasks/runbook.md#fairtimeusagegap
          runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimeusagegap

      - alert: FairtimeRetentionTooShort
        expr: max(fairtime_usage_expected_coverage - fairtime_usage_coverage + fairtime_usage_filled) > 0.1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Prometheus has dropped, or never had, {{ $value | humanizePercentage }} of the usage window.
          runbook: docs/tasks/runbook.md#fairtimeretentiontooshort
          runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimeretentiontooshort

      # The wait must be longer than the tree's maxMinRuntime: that long, protected jobs may be in the way.
      - alert: FairtimeTeamUnderserved
        expr: |
          max by (pool, budget) (fairtime_gpus_owed > fairtime_gpus_held)
          unless on () fairtime_paused == 1 unless on () fairtime_bypassed == 1
        for: 10h
        labels:
          severity: warning
        annotations:
          summary: Team {{ $labels.budget }} holds under half of what it is due in pool {{ $labels.pool }}.
          runbook: docs/tasks/runbook.md#fairtimeteamunderserved
          runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimeteamunderserved

      - alert: FairtimeWindowBroken
        expr: max(increase(fairtime_stops_total{reason="WindowBroken"}[30m])) > 0
        labels:
          severity: warning
        annotations:
          summary: A job was stopped inside its protected window.
          runbook: docs/tasks/runbook.md#fairtimewindowbroken
          runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimewindowbroken

      - alert: FairtimeStopStuck
        expr: max by (name) (fairtime_stop_overdue) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} was stopped, and still holds its GPUs."
          runbook: docs/tasks/runbook.md#fairtimestopstuck
          runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimestopstuck

      # The series is away while the job leaves its hosts, and starts again lower for a new job of the same name.
      - alert: FairtimeRepeatedStops
        expr: max by (name) (last_over_time(fairtime_job_stops[10m]) - min_over_time(fairtime_job_stops[1h])) >= 5
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} was stopped at least {{ $value }} times in an hour."
          runbook: docs/tasks/runbook.md#fairtimerepeatedstops
          runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimerepeatedstops

      - alert: FairtimeAdmittedWithoutPods
        expr: max by (name) (fairtime_admitted_without_pods) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} holds GPUs, and none of its pods runs."
          runbook: docs/tasks/runbook.md#fairtimeadmittedwithoutpods
          runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimeadmittedwithoutpods

      - alert: FairtimeReservedStartMissed
        expr: |
          max by (pool, name) (fairtime_reserved_start_late_seconds) > 600
          unless on () fairtime_paused == 1 unless on () fairtime_bypassed == 1
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.name }} is {{ $value | humanizeDuration }} past its reserved start."
          runbook: docs/tasks/runbook.md#fairtimereservedstartmissed
          runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimereservedstartmissed

      - alert: FairtimeReservationNotWhole
        expr: max by (pool, name) (fairtime_reservation_not_whole) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The dated reservation {{ $labels.name }} will not have all of its GPUs in pool {{ $labels.pool }} in time.
          runbook: docs/tasks/runbook.md#fairtimereservationnotwhole
          runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimereservationnotwhole

      - alert: FairtimeDrainOverdue
        expr: max by (pool, node) (fairtime_drain_overdue) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The sick host {{ $labels.node }} should be empty by now.
          runbook: docs/tasks/runbook.md#fairtimedrainoverdue
          runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimedrainoverdue

      - alert: FairtimeDrainBrakeOn
        expr: max by (pool) (fairtime_drain_brake) == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: So many hosts of pool {{ $labels.pool }} look sick that no more of them drain.
          runbook: docs/tasks/runbook.md#fairtimedrainbrakeon
          runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimedrainbrakeon

      - alert: FairtimeFaultsUnreadable
        expr: min(fairtime_alerts_current) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: fairtime cannot read alerts, so hosts neither drain for them nor return.
          runbook: docs/tasks/runbook.md#fairtimefaultsunreadable
          runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimefaultsunreadable

      - alert: FairtimeFaultOnUnknownHost
        expr: max by (alert, host) (fairtime_alert_unknown_host) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.alert }} fires for the host '{{ $labels.host }}', which fits no one Node."
          runbook: docs/tasks/runbook.md#fairtimefaultonunknownhost
          runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimefaultonunknownhost
