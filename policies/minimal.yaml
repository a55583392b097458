# The smallest useful tree: one pool, two teams.
# Check it with `fairtime validate policies/minimal.yaml`. Every field is described in docs/reference/budget-tree.md.
apiVersion: fairtime.dev/v1alpha1
kind: BudgetTree
metadata:
  name: minimal
spec:
  pools:
    # No GPU count is written here: it is read from the healthy nodes that carry this label.
    - name: training
      nodeLabels:
        gpu-class: training
  budgets:
    # While both teams have work waiting, research gets three GPU-hours for each one that product gets.
    # While one is idle, the other may use the whole pool.
    - name: research
      share: 3
      namespaces: [research]
    - name: product
      share: 1
      namespaces: [product]
