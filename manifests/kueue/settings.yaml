# What fairtime needs in Kueue's own configuration. This is not an object to apply: merge it into
# `controller_manager_config.yaml` in the ConfigMap kueue-system/kueue-manager-config, then restart Kueue.
# It suits every version from v0.17 on, and sets no feature gate. docs/reference/versions.md has the reasons.
# The end-to-end tests run Kueue with exactly this, laid over its defaults.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration

# Without fair sharing, Kueue ignores the borrowing weights that carry each team's standing.
fairSharing:
  preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]

# Kueue evicts a job whose pods are not all ready in time, whatever is left of its window. From v0.19 it does so by
# default, after 30 minutes. A timeout of ten years turns that off on every version.
waitForPodsReady:
  timeout: 87600h
  recoveryTimeout: 0s
  blockAdmission: false
