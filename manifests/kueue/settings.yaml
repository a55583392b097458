# What fairtime needs in Kueue's own configuration. This is not an object to apply: merge it into
# `controller_manager_config.yaml` in the ConfigMap kueue-system/kueue-manager-config, then restart Kueue.
# The end-to-end tests run Kueue with exactly this, laid over its defaults.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration

# Without fair sharing, Kueue ignores the borrowing weights that carry each team's standing.
fairSharing:
  preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]

# waitForPodsReady must stay off: it evicts a job whose pods are slow to start, whatever is left of its window.
