# Three pools under one tree: whole GPUs for training, MIG slices for inference, and time shares for development.
# Each pool is shared out, and its usage counted, apart from the others. docs/concepts/pools.md has the price rule.
apiVersion: fairtime.dev/v1alpha1
kind: BudgetTree
metadata:
  name: three-pools
spec:
  pools:
    # The first pool is the default: the queues `research` and `research.training` both lead here.
    - name: training
      nodeLabels: {gpu-class: training}
      tolerations:  # The hosts' taint. Jobs need not mention it.
        - {key: nvidia.com/gpu, effect: NoSchedule}

    # 80 GB cards with MIG's mixed strategy. A job asks for a slice by name: `nvidia.com/mig-1g.10gb: 1`.
    - name: inference
      nodeLabels: {gpu-class: inference}
      migProfiles:
        - 1g.10gb  # 1/7 of a card
        - 1g.20gb  # 1/4, for its memory
        - 3g.40gb  # 1/2
      cardMemoryGb: 80

    # Time-sliced cards, which the device plugin offers with `replicas: 4` and `renameByDefault: true`.
    - name: dev
      nodeLabels: {gpu-class: dev}
      resource: nvidia.com/gpu.shared
      perCard: 4

  budgets:
    # `share` holds in every pool that `poolShares` does not name.
    - {name: research, share: 70%, poolShares: {inference: 10%, dev: 50%}, namespaces: [research]}
    - {name: product, share: 20%, poolShares: {inference: 80%, dev: 25%}, namespaces: [product]}
    - {name: evals, share: 10%, poolShares: {dev: 25%}, namespaces: [evals]}

  policy:
    idleAfter: 30m  # The default. A GPU that does nothing for this long is shown as idle.
