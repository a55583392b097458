# Prometheus rules for NVIDIA's dcgm-exporter. fairtime drains a host for GpuXidFatal and GpuRowRemapFailed.
groups:
  - name: fairtime-gpu-faults
    rules:
      # One series for each GPU. These labels change with the code, and with the job that holds the GPU.
      - record: gpu:dcgm_xid:last
        expr: |
          max without (
            err_code, err_msg, hpc_job, pod_uid,
            namespace, pod, container, exported_namespace, exported_pod, exported_container
          ) (DCGM_FI_DEV_XID_ERRORS)

      # The gauge holds only the latest code, and a fatal one is often followed by a harmless one. So this takes, in
      # order: a fatal code that was scraped in the last 2 minutes; 0, once the gauge is reset; its own last value.
      - record: gpu:dcgm_xid_fatal:latched
        expr: |
          max without (
            err_code, err_msg, hpc_job, pod_uid,
            namespace, pod, container, exported_namespace, exported_pod, exported_container
          ) (
            last_over_time((
              DCGM_FI_DEV_XID_ERRORS == 46 or DCGM_FI_DEV_XID_ERRORS == 48 or DCGM_FI_DEV_XID_ERRORS == 62
              or DCGM_FI_DEV_XID_ERRORS == 64 or DCGM_FI_DEV_XID_ERRORS == 74 or DCGM_FI_DEV_XID_ERRORS == 79
              or DCGM_FI_DEV_XID_ERRORS == 95 or DCGM_FI_DEV_XID_ERRORS == 119 or DCGM_FI_DEV_XID_ERRORS == 120
              or DCGM_FI_DEV_XID_ERRORS == 140
            )[2m:5s])
          )
          or gpu:dcgm_xid:last == 0
          or (last_over_time(gpu:dcgm_xid_fatal:latched[10m]) and gpu:dcgm_xid:last)

      - alert: GpuXidFatal
        expr: gpu:dcgm_xid_fatal:latched > 0
        labels:
          severity: warning
          xid: "{{ $value }}"
        annotations:
          summary: GPU {{ $labels.gpu }} reported XID {{ $value }}, and needs a reset or a repair.
          runbook: docs/tasks/runbook.md#gpuxidfatal
          runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#gpuxidfatal

      - alert: GpuRowRemapFailed
        expr: |
          max without (
            hpc_job, pod_uid, namespace, pod, container, exported_namespace, exported_pod, exported_container
          ) (DCGM_FI_DEV_ROW_REMAP_FAILURE) > 0
        labels:
          severity: warning
        annotations:
          summary: GPU {{ $labels.gpu }} could not remap a failing row of memory, and needs replacing.
          runbook: docs/tasks/runbook.md#gpurowremapfailed
          runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#gpurowremapfailed

      # Vendors' tools disagree on these codes. To drain for them, add this alert to the BudgetTree's health.alerts.
      - alert: GpuXidSuspect
        expr: |
          gpu:dcgm_xid:last == 63 or gpu:dcgm_xid:last == 92 or gpu:dcgm_xid:last == 94
          or gpu:dcgm_xid:last == 109 or gpu:dcgm_xid:last == 121
        labels:
          severity: info
          xid: "{{ $value }}"
        annotations:
          summary: GPU {{ $labels.gpu }} reported XID {{ $value }}, which may be a hardware fault.
          runbook: docs/tasks/runbook.md#gpuxidsuspect
          runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#gpuxidsuspect
