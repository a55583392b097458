# A lab of 15 teams in five departments, sized for 1,024 GPUs (128 hosts of 8).
# The GPU counts in the comments are averages over a week in which every team has work waiting. They are not caps.
apiVersion: fairtime.dev/v1alpha1
kind: BudgetTree
metadata:
  name: lab
spec:
  pools:
    - name: training
      nodeLabels:
        gpu-class: training

  # Departments divide the pool in percent. Each divides its own part by plain weights,
  # so adding a team takes nothing from another department.
  budgets:
    - {name: language, share: 37.5%}  # 384 GPUs
    - {name: pretraining, parent: language, share: 6, namespaces: [pretraining]}  # 192
    - {name: post-training, parent: language, share: 3, namespaces: [post-training]}  # 96
    - {name: multilingual, parent: language, share: 2, namespaces: [multilingual]}  # 64
    - {name: evals, parent: language, share: 1, namespaces: [evals, sandbox]}  # 32

    - {name: perception, share: 25%}  # 256 GPUs
    - {name: video, parent: perception, share: 2, namespaces: [video]}  # 128
    - {name: images, parent: perception, share: 1, namespaces: [images]}  # 64
    # This team was once called audio. Listing the old name carries its usage and its running jobs over.
    - {name: speech, parent: perception, share: 1, namespaces: [speech], formerNames: [audio]}  # 64

    - {name: robotics, share: 12.5%}  # 128 GPUs
    - {name: manipulation, parent: robotics, share: 2, namespaces: [manipulation]}  # 64
    - {name: navigation, parent: robotics, share: 1, namespaces: [navigation]}  # 32
    - {name: simulation, parent: robotics, share: 1, namespaces: [simulation]}  # 32

    - {name: science, share: 12.5%}  # 128 GPUs
    - {name: proteins, parent: science, share: 2, namespaces: [proteins]}  # 64
    - {name: materials, parent: science, share: 1, namespaces: [materials]}  # 32
    - {name: weather, parent: science, share: 1, namespaces: [weather]}  # 32

    - {name: foundations, share: 12.5%}  # 128 GPUs
    - {name: interpretability, parent: foundations, share: 3, namespaces: [interpretability]}  # 96
    # The sandbox namespace is shared with evals. A job there is charged to the team whose queue it names.
    - {name: systems, parent: foundations, share: 1, namespaces: [systems, sandbox]}  # 32

  # These are the defaults, written out.
  policy:
    usageWindow: 7d  # How far back usage counts.
    maxMinRuntime: 8h  # The longest protection that a job may ask for.
    defaultMinRuntime: 1h  # The protection of a job that does not ask.
