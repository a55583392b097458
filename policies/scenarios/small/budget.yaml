apiVersion: fairtime.dev/v1alpha1
kind: BudgetTree
metadata:
  name: lab
spec:
  pools:
    - name: training
      nodeLabels: {gpu-class: training}
  budgets:
    - {name: language, share: 36}
    - {name: pretraining, parent: language, share: 18, namespaces: [pretraining]}
    - {name: post-training, parent: language, share: 9, namespaces: [post-training]}
    - {name: multilingual, parent: language, share: 6, namespaces: [multilingual]}
    - {name: evals, parent: language, share: 3, namespaces: [evals]}
    - {name: perception, share: 24}
    - {name: video, parent: perception, share: 12, namespaces: [video]}
    - {name: images, parent: perception, share: 6, namespaces: [images]}
    - {name: speech, parent: perception, share: 6, namespaces: [speech]}
    - {name: robotics, share: 14}
    - {name: manipulation, parent: robotics, share: 7, namespaces: [manipulation]}
    - {name: navigation, parent: robotics, share: 4, namespaces: [navigation]}
    - {name: simulation, parent: robotics, share: 3, namespaces: [simulation]}
    - {name: science, share: 14}
    - {name: proteins, parent: science, share: 7, namespaces: [proteins]}
    - {name: materials, parent: science, share: 4, namespaces: [materials]}
    - {name: weather, parent: science, share: 3, namespaces: [weather]}
    - {name: foundations, share: 12}
    - {name: interpretability, parent: foundations, share: 8, namespaces: [interpretability]}
    - {name: systems, parent: foundations, share: 4, namespaces: [systems]}
