# Generated from the kustomize tree. Do not edit; run: python -m manifests.generate
apiVersion: v1
kind: Namespace
metadata:
  labels:
    app.kubernetes.io/name: fairtime
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
  name: fairtime-system
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: budgettrees.fairtime.dev
spec:
  group: fairtime.dev
  names:
    kind: BudgetTree
    plural: budgettrees
    shortNames:
    - bt
    singular: budgettree
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.revision
      name: Revision
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Budgets of GPU time for teams. Check a file with `fairtime validate`
          before applying it.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            properties:
              name:
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
            type: object
          spec:
            description: The pools of GPUs, and who is owed what share of them.
            properties:
              budgets:
                description: The departments and teams, as a flat list in which each
                  names its parent.
                items:
                  description: A department or, when no budget names it as parent,
                    a team.
                  properties:
                    defaultPool:
                      description: The pool that its aliases, and the queue named
                        just like the team, lead to. Teams only. By default the first.
                      maxLength: 22
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    formerNames:
                      description: What the team was called before, so that it keeps
                        its usage and its running jobs. Teams only.
                      items:
                        maxLength: 40
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                        x-kubernetes-validations:
                        - message: '''spare'' is the queue for spare jobs'
                          rule: self != 'spare'
                      maxItems: 16
                      type: array
                      x-kubernetes-list-type: set
                    guaranteedGpus:
                      description: |-
                        In each pool, jobs marked fairtime.dev/guaranteed that fit in so many GPUs are never stopped for another job.
                        They are charged like any. Teams only.
                      maximum: 10000000
                      minimum: 0
                      type: integer
                    maxGpus:
                      description: The most GPUs that it may hold at once in each
                        pool. Spare jobs are exempt. By default there is no limit.
                      maximum: 10000000
                      minimum: 0
                      type: integer
                    maxGpusPerUser:
                      description: The most GPUs that each of its users may hold at
                        once in each pool. Spare jobs are exempt.
                      maximum: 10000000
                      minimum: 0
                      type: integer
                    maxMinRuntime:
                      description: |-
                        The longest protection that its jobs may ask for, unless their pool has a shorter one of its own. By default
                        its parent's, and at the top the pool's or the policy's.
                      maxLength: 80
                      pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?[dhms]){1,4})$
                      type: string
                      x-kubernetes-validations:
                      - message: must be longer than zero
                        rule: self.matches('[1-9]')
                    name:
                      description: Unique in the tree. A team's name is also the name
                        of its queue.
                      maxLength: 40
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                      x-kubernetes-validations:
                      - message: '''spare'' is the queue for spare jobs'
                        rule: self != 'spare'
                    namespaces:
                      description: Where the team's jobs may be submitted. Teams only.
                        Several teams may list the same namespace.
                      items:
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      maxItems: 256
                      type: array
                      x-kubernetes-list-type: set
                    parent:
                      description: The budget that this one is part of. Left out for
                        a top-level budget.
                      maxLength: 40
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                      x-kubernetes-validations:
                      - message: '''spare'' is the queue for spare jobs'
                        rule: self != 'spare'
                    poolGuaranteedGpus:
                      additionalProperties:
                        maximum: 10000000
                        minimum: 0
                        type: integer
                      description: Its guarantee in the pools where that differs from
                        `guaranteedGpus`.
                      maxProperties: 32
                      type: object
                    poolMaxGpus:
                      additionalProperties:
                        maximum: 10000000
                        minimum: 0
                        type: integer
                      description: Its limit in the pools where that differs from
                        `maxGpus`.
                      maxProperties: 32
                      type: object
                    poolMonthlyGpuHours:
                      additionalProperties:
                        maximum: 1000000000
                        minimum: 0
                        type: number
                      description: |-
                        By pool, the most GPU-hours that it may use in a calendar month, in UTC. A job starts only if its window fits in
                        what is left, and jobs that are past their windows stop when nothing is.
                      maxProperties: 32
                      type: object
                    poolShares:
                      additionalProperties:
                        maximum: 1000000000
                        minimum: 0
                        not:
                          maxLength: 0
                          maximum: 0
                          minLength: 1
                          minimum: 1
                        pattern: ^[0-9]{1,9}(\.[0-9]{1,9})?( ?%)?$
                        x-kubernetes-preserve-unknown-fields: true
                      description: Its share in the pools where that differs from
                        `share`.
                      maxProperties: 32
                      type: object
                    queueAliases:
                      description: More names for its queue to its default pool, so
                        that jobs keep the names that they use today. Teams only.
                      items:
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      maxItems: 16
                      type: array
                      x-kubernetes-list-type: set
                    share:
                      description: Its weight among its siblings, such as 3, 0.25
                        or 25%. Either all siblings use % or none does.
                      maximum: 1000000000
                      minimum: 0
                      not:
                        maxLength: 0
                        maximum: 0
                        minLength: 1
                        minimum: 1
                      pattern: ^[0-9]{1,9}(\.[0-9]{1,9})?( ?%)?$
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - name
                  - share
                  type: object
                maxItems: 5000
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              credits:
                description: GPU time that is given back, as after an outage.
                items:
                  description: Gives GPU time back to a team, in the reports and in
                    its standing.
                  properties:
                    date:
                      description: The day, in UTC, or the RFC 3339 time of the usage
                        that it makes up for.
                      maxLength: 40
                      pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,9})?(Z|[+-][0-9]{2}:[0-9]{2}))?$
                      type: string
                    gpuHours:
                      description: How much it gets back.
                      exclusiveMinimum: true
                      maximum: 1000000000
                      minimum: 0
                      type: number
                    pool:
                      description: By default the team's own default.
                      maxLength: 22
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    reason:
                      description: What it is for.
                      maxLength: 200
                      minLength: 1
                      type: string
                    to:
                      description: The team.
                      maxLength: 40
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                      x-kubernetes-validations:
                      - message: '''spare'' is the queue for spare jobs'
                        rule: self != 'spare'
                  required:
                  - to
                  - gpuHours
                  - date
                  - reason
                  type: object
                maxItems: 1024
                type: array
              grants:
                description: Share that moves from one budget to another between two
                  dates.
                items:
                  description: Moves share from one budget to another for a time.
                    It starts and ends by itself.
                  properties:
                    end:
                      description: Its last day, in UTC, or the RFC 3339 time at which
                        it is over.
                      maxLength: 40
                      pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,9})?(Z|[+-][0-9]{2}:[0-9]{2}))?$
                      type: string
                    from:
                      description: The budget that gives.
                      maxLength: 40
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                      x-kubernetes-validations:
                      - message: '''spare'' is the queue for spare jobs'
                        rule: self != 'spare'
                    gpus:
                      description: 'Or in GPUs: the part of the pool that so many
                        are at each moment, and at most all that the giver has.'
                      maximum: 10000000
                      minimum: 0
                      type: integer
                    percentOfPool:
                      description: How much moves, in percent of the whole pool.
                      maximum: 100
                      minimum: 0
                      type: number
                    pool:
                      description: By default the first.
                      maxLength: 22
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    reason:
                      description: What it is for.
                      maxLength: 200
                      minLength: 1
                      type: string
                    start:
                      description: Its first day, in UTC, or an RFC 3339 time.
                      maxLength: 40
                      pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,9})?(Z|[+-][0-9]{2}:[0-9]{2}))?$
                      type: string
                    to:
                      description: The budget that gets.
                      maxLength: 40
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                      x-kubernetes-validations:
                      - message: '''spare'' is the queue for spare jobs'
                        rule: self != 'spare'
                  required:
                  - start
                  - end
                  - from
                  - to
                  - reason
                  type: object
                maxItems: 256
                type: array
              health:
                description: What makes a host sick. A sick host takes no new job,
                  and empties as the windows on it end.
                properties:
                  alerts:
                    description: The Prometheus alerts that mean a host is sick; []
                      for none. By default GpuXidFatal and GpuRowRemapFailed.
                    items:
                      pattern: ^[!-~]([ -~]{0,126}[!-~])?$
                      type: string
                    maxItems: 32
                    type: array
                  brakeAbove:
                    description: |-
                      When more than this part of a pool's hosts look sick, no more drain by themselves. One host always may. By
                      default 20%.
                    pattern: ^(100|[1-9]?[0-9]) ?%$
                    type: string
                  conditions:
                    description: The node conditions that mean a host is sick, such
                      as KernelDeadlock or GpuHealthy=False. By default none.
                    items:
                      pattern: ^[A-Za-z0-9][-A-Za-z0-9_./]{0,127}(=(True|False|Unknown))?$
                      type: string
                    maxItems: 32
                    type: array
                  healthyFor:
                    description: How long a drained host must be empty and show no
                      fault before it returns. By default 30m.
                    maxLength: 80
                    pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?[dhms]){1,4})$
                    type: string
                    x-kubernetes-validations:
                    - message: must be longer than zero
                      rule: self.matches('[1-9]')
                type: object
              policy:
                description: How long usage counts and how long jobs are protected.
                  Durations are written like 7d, 90m or 1h30m.
                properties:
                  debugGpus:
                    description: The most GPUs that a debug job may ask for. Debug
                      jobs go first, up to a limit per team. By default 2.
                    maximum: 1024
                    minimum: 1
                    type: integer
                  debugMinRuntime:
                    description: |-
                      The longest protection that a debug job may ask for; 0 turns debug jobs off. By default 15m, or an eighth of
                      maxMinRuntime if shorter.
                    maxLength: 80
                    maximum: 0
                    minimum: 0
                    pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?[dhms]){1,4})$
                    x-kubernetes-int-or-string: true
                  defaultMinRuntime:
                    description: The protection of a job that names none; 0 makes
                      it a spare job. By default 1h, or maxMinRuntime if shorter.
                    maxLength: 80
                    maximum: 0
                    minimum: 0
                    pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?[dhms]){1,4})$
                    x-kubernetes-int-or-string: true
                  idleAfter:
                    description: How long a GPU must do nothing, by dcgm-exporter,
                      to count as idle; 0 turns that off. By default 30m.
                    maxLength: 80
                    maximum: 0
                    minimum: 0
                    pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?[dhms]){1,4})$
                    x-kubernetes-int-or-string: true
                  maxGracePeriod:
                    description: |-
                      The longest terminationGracePeriodSeconds that a job may have. The next job waits that long for a stopped one to
                      exit. By default 5m.
                    maxLength: 80
                    pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?[dhms]){1,4})$
                    type: string
                    x-kubernetes-validations:
                    - message: must be longer than zero
                      rule: self.matches('[1-9]')
                  maxMinRuntime:
                    description: The longest protection that a job may ask for. By
                      default 8h.
                    maxLength: 80
                    pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?[dhms]){1,4})$
                    type: string
                    x-kubernetes-validations:
                    - message: must be longer than zero
                      rule: self.matches('[1-9]')
                  usageWindow:
                    description: How far back a budget's usage counts. By default
                      7d.
                    maxLength: 80
                    pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?[dhms]){1,4})$
                    type: string
                    x-kubernetes-validations:
                    - message: must be longer than zero
                      rule: self.matches('[1-9]')
                type: object
              pools:
                description: Every pool is shared out by the same budgets. The first
                  is the default. Labels or taints must tell them apart.
                items:
                  description: A set of hosts whose GPUs are shared out together.
                  properties:
                    autoscaling:
                      description: Makes it a pool that grows. Left out, fairtime
                        shares out the hosts that it finds, and asks for none.
                      properties:
                        hostLabels:
                          additionalProperties:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                            type: string
                          description: |-
                            More labels that a new host must have, such as its zone. A job whose selector or volume needs a label gets new
                            hosts only if that is here or in nodeLabels.
                          maxProperties: 32
                          type: object
                        hostResources:
                          additionalProperties:
                            maxLength: 17
                            minimum: 1
                            pattern: ^([1-9][0-9]{0,14})(m|Ti|T|Gi|G|Mi|M|Ki)?$
                            x-kubernetes-int-or-string: true
                          description: |-
                            What a new host has left for jobs, after its DaemonSets: its GPUs, cpu and memory, and whatever else jobs ask
                            for, such as ephemeral-storage.
                          maxProperties: 32
                          type: object
                        maxHosts:
                          description: The pool's largest size. With 0 it asks for
                            no more.
                          maximum: 5000
                          minimum: 0
                          type: integer
                      required:
                      - maxHosts
                      - hostResources
                      type: object
                    cardMemoryGb:
                      description: The memory of a whole card. With it, a MIG profile
                        with extra memory, such as 1g.20gb, is charged for that.
                      maximum: 10000
                      minimum: 1
                      type: integer
                    costPerGpuHour:
                      description: What a whole card costs for an hour, in any currency.
                        With it, reports show money.
                      maximum: 1000000
                      minimum: 0
                      type: number
                    deviceClass:
                      description: |-
                        If jobs claim the pool's GPUs through DRA, their DeviceClass, such as gpu.nvidia.com. `resource` is then the
                        name that Kueue's deviceClassMappings give that class.
                      maxLength: 253
                      pattern: ^(?:[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$
                      type: string
                    maxMinRuntime:
                      description: |-
                        The longest protection that a job may ask for in this pool, whatever its budget allows. By default the
                        policy's.
                      maxLength: 80
                      pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?[dhms]){1,4})$
                      type: string
                      x-kubernetes-validations:
                      - message: must be longer than zero
                        rule: self.matches('[1-9]')
                    migProfiles:
                      description: 'For MIG''s mixed strategy, in place of `resource`:
                        the profiles on offer, such as 1g.10gb.'
                      items:
                        maxLength: 32
                        pattern: ^([1-7])g\.([0-9]{1,4})gb([.+-][a-z.]{1,12})?$
                        type: string
                      maxItems: 16
                      type: array
                      x-kubernetes-list-type: set
                    name:
                      description: A job reaches this pool through the queue `<team>.<name>`.
                      maxLength: 22
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    nodeLabels:
                      additionalProperties:
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                        type: string
                      description: The pool is the nodes that carry all of these labels.
                        Its capacity is read from the healthy ones.
                      maxProperties: 8
                      minProperties: 1
                      type: object
                      x-kubernetes-validations:
                      - message: each key must be a label key
                        rule: self.all(key, key.matches(r'^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                    perCard:
                      description: How many of the resource make a whole card, for
                        MIG's single strategy, time-slicing or vGPU. By default 1.
                      maximum: 1024
                      minimum: 1
                      type: integer
                    resource:
                      description: The resource that the nodes offer as GPUs, or `none`
                        for a pool with no GPUs. By default nvidia.com/gpu.
                      maxLength: 253
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?|none)$
                      type: string
                    shared:
                      description: |-
                        Counts a team's usage over all shared pools, in every cluster that follows this file. An hour weighs its pool's
                        costPerGpuHour, or all weigh the same if none has one.
                      type: boolean
                    tolerations:
                      description: The taints of the pool's nodes. The pods of its
                        jobs are given these tolerations.
                      items:
                        description: A taint that the pool's nodes carry.
                        properties:
                          effect:
                            description: Left out, any effect is tolerated.
                            enum:
                            - NoSchedule
                            - PreferNoSchedule
                            - NoExecute
                            type: string
                          key:
                            maxLength: 317
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                            type: string
                          value:
                            description: Left out, any value is tolerated.
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                            type: string
                        required:
                        - key
                        type: object
                      maxItems: 8
                      type: array
                    topology:
                      description: |-
                        The node labels of its blocks, racks or NVLink domains, the widest first. The host is implied. A node that lacks
                        one of them takes no new job.
                      items:
                        maxLength: 317
                        pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                        type: string
                      maxItems: 15
                      type: array
                  required:
                  - name
                  - nodeLabels
                  type: object
                maxItems: 32
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: 'pools overlap: one pool''s nodeLabels are all among another''s,
                    and their tolerations are the same'
                  rule: self.all(a, self.all(b, a.name == b.name || has(a.tolerations)
                    != has(b.tolerations) || has(a.tolerations) && a.tolerations !=
                    b.tolerations || a.nodeLabels.exists(key, !(key in b.nodeLabels)
                    || b.nodeLabels[key] != a.nodeLabels[key])))
              reservations:
                description: GPUs or hosts that are set aside between two times, for
                  a team or for maintenance.
                items:
                  description: Keeps GPUs or hosts for a team between two times, or
                    empties hosts for maintenance. It breaks no window.
                  properties:
                    end:
                      description: Its last day, in UTC, or the RFC 3339 time at which
                        it is over.
                      maxLength: 40
                      pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,9})?(Z|[+-][0-9]{2}:[0-9]{2}))?$
                      type: string
                    for:
                      description: The team that gets the GPUs, and pays for them.
                        Left out for maintenance.
                      maxLength: 40
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                      x-kubernetes-validations:
                      - message: '''spare'' is the queue for spare jobs'
                        rule: self != 'spare'
                    gpus:
                      description: How many GPUs it keeps, on the hosts that it names
                        or on any. By default all of those that it names.
                      maximum: 10000000
                      minimum: 1
                      type: integer
                    name:
                      description: Unique among the reservations.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    nodeLabels:
                      additionalProperties:
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                        type: string
                      description: It names the hosts that carry all of these labels.
                      maxProperties: 8
                      minProperties: 1
                      type: object
                    nodes:
                      description: It names these Nodes.
                      items:
                        maxLength: 253
                        pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$
                        type: string
                      maxItems: 1024
                      type: array
                      x-kubernetes-list-type: set
                    pool:
                      description: By default the team's own default if it gives `gpus`,
                        and otherwise each pool with a host that it names.
                      maxLength: 22
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    reason:
                      description: What it is for.
                      maxLength: 200
                      type: string
                    start:
                      description: Its first day, in UTC, or an RFC 3339 time.
                      maxLength: 40
                      pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,9})?(Z|[+-][0-9]{2}:[0-9]{2}))?$
                      type: string
                  required:
                  - start
                  - end
                  - name
                  type: object
                maxItems: 256
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            required:
            - pools
            - budgets
            type: object
          status:
            default:
              observedGeneration: -1
            description: 'Written by the controller: whether this tree is in force,
              its revision, and each budget''s standing.'
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime
  namespace: fairtime-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime
  namespace: fairtime-system
rules:
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - fairtime
  resources:
  - leases
  verbs:
  - get
  - update
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - create
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-view-lease
  namespace: fairtime-system
rules:
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - fairtime
  resources:
  - leases
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime
rules:
- apiGroups:
  - fairtime.dev
  resources:
  - budgettrees
  verbs:
  - list
  - watch
- apiGroups:
  - fairtime.dev
  resources:
  - budgettrees/status
  verbs:
  - patch
- apiGroups:
  - ""
  resources:
  - namespaces
  - nodes
  - pods
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - ""
  resources:
  - persistentvolumeclaims
  - persistentvolumes
  verbs:
  - list
  - watch
- apiGroups:
  - storage.k8s.io
  resources:
  - storageclasses
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - limitranges
  verbs:
  - list
  - watch
- apiGroups:
  - node.k8s.io
  resources:
  - runtimeclasses
  verbs:
  - list
  - watch
- apiGroups:
  - resource.k8s.io
  resources:
  - deviceclasses
  - resourceclaims
  - resourceclaimtemplates
  - resourceslices
  verbs:
  - list
  - watch
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - events
  - resourcequotas
  verbs:
  - list
  - watch
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - fairtime-shield
  resources:
  - validatingadmissionpolicies
  - validatingadmissionpolicybindings
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - patch
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - patch
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - workloads
  verbs:
  - list
  - watch
  - patch
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - workloads/status
  - admissionchecks/status
  verbs:
  - patch
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - workloadpriorityclasses
  verbs:
  - list
  - watch
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - admissionchecks
  - clusterqueues
  - cohorts
  - localqueues
  - resourceflavors
  - topologies
  verbs:
  - list
  - watch
  - create
  - patch
  - delete
- apiGroups:
  - apps
  resources:
  - deployments
  - replicasets
  - statefulsets
  verbs:
  - list
  - watch
- apiGroups:
  - batch
  resources:
  - cronjobs
  verbs:
  - list
  - watch
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - list
  - watch
  - patch
- apiGroups:
  - jobset.x-k8s.io
  resources:
  - jobsets
  verbs:
  - list
  - watch
  - patch
- apiGroups:
  - kubeflow.org
  resources:
  - jaxjobs
  - mpijobs
  - paddlejobs
  - pytorchjobs
  - tfjobs
  - xgboostjobs
  verbs:
  - list
  - watch
  - patch
- apiGroups:
  - leaderworkerset.x-k8s.io
  resources:
  - leaderworkersets
  verbs:
  - list
  - watch
- apiGroups:
  - ray.io
  resources:
  - rayclusters
  - rayjobs
  - rayservices
  verbs:
  - list
  - watch
  - patch
- apiGroups:
  - sparkoperator.k8s.io
  resources:
  - sparkapplications
  verbs:
  - list
  - watch
  - patch
- apiGroups:
  - trainer.kubeflow.org
  resources:
  - trainjobs
  verbs:
  - list
  - watch
  - patch
- apiGroups:
  - workload.codeflare.dev
  resources:
  - appwrappers
  verbs:
  - list
  - watch
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-launcher
rules:
- apiGroups:
  - fairtime.dev
  resources:
  - users
  verbs:
  - assign
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: fairtime
    rbac.authorization.k8s.io/aggregate-to-view: "true"
  name: fairtime-view
rules:
- apiGroups:
  - fairtime.dev
  resources:
  - budgettrees
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - fairtime
  resources:
  - leases
  verbs:
  - get
  - list
- apiGroups:
  - ""
  resourceNames:
  - fairtime-snapshot
  resources:
  - configmaps
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/name: fairtime
    rbac.authorization.k8s.io/aggregate-to-view: "true"
  name: fairtime-view-jobs
rules:
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - localqueues
  - workloads
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime
  namespace: fairtime-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: fairtime
subjects:
- kind: ServiceAccount
  name: fairtime
  namespace: fairtime-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-view-lease
  namespace: fairtime-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: fairtime-view-lease
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: Group
  name: system:authenticated
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fairtime
subjects:
- kind: ServiceAccount
  name: fairtime
  namespace: fairtime-system
---
apiVersion: v1
kind: Service
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-metrics
  namespace: fairtime-system
spec:
  ports:
  - name: metrics
    port: 8080
    targetPort: metrics
  selector:
    app.kubernetes.io/name: fairtime
---
apiVersion: scheduling.k8s.io/v1
description: For fairtime's controller, without which no queued job starts.
kind: PriorityClass
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-controller
preemptionPolicy: Never
value: 1000000000
---
apiVersion: scheduling.k8s.io/v1
description: For the pods with which fairtime asks an autoscaler for hosts.
kind: PriorityClass
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-placeholder
preemptionPolicy: Never
value: -1
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime
  namespace: fairtime-system
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: fairtime
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: fairtime
    spec:
      containers:
      - args:
        - run
        - --namespace=$(POD_NAMESPACE)
        - --listen=:8080
        - --web=127.0.0.1:8081
        - --prometheus-url=$(PROMETHEUS_URL)
        command:
        - fairtime
        env:
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        - name: PROMETHEUS_URL
          value: http://prometheus-operated.monitoring.svc:9090
        image: fairtime:0.2.0
        imagePullPolicy: IfNotPresent
        livenessProbe:
          httpGet:
            path: /healthz
            port: metrics
          periodSeconds: 20
          timeoutSeconds: 5
        name: controller
        ports:
        - containerPort: 8080
          name: metrics
        readinessProbe:
          httpGet:
            path: /readyz
            port: metrics
          periodSeconds: 10
          timeoutSeconds: 5
        resources:
          limits:
            memory: 2Gi
          requests:
            cpu: 250m
            memory: 512Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        startupProbe:
          failureThreshold: 60
          httpGet:
            path: /healthz
            port: metrics
          periodSeconds: 2
          timeoutSeconds: 2
        volumeMounts:
        - mountPath: /tmp
          name: tmp
      enableServiceLinks: false
      priorityClassName: fairtime-controller
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: fairtime
      topologySpreadConstraints:
      - labelSelector:
          matchLabels:
            app.kubernetes.io/name: fairtime
        maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
      volumes:
      - emptyDir:
          medium: Memory
          sizeLimit: 16Mi
        name: tmp
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime
  namespace: fairtime-system
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: fairtime
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-custody
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: params.spec.budgets.exists(budget, request.namespace in budget.?namespaces.orValue([]))
    name: in-a-budgeted-namespace
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - pods
    - apiGroups:
      - apps
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - deployments
      - replicasets
      - statefulsets
    - apiGroups:
      - batch
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - cronjobs
      - jobs
    - apiGroups:
      - jobset.x-k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - jobsets
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - jaxjobs
      - mpijobs
      - paddlejobs
      - pytorchjobs
      - tfjobs
      - xgboostjobs
    - apiGroups:
      - leaderworkerset.x-k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - leaderworkersets
    - apiGroups:
      - ray.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - rayclusters
      - rayjobs
      - rayservices
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - sparkapplications
    - apiGroups:
      - trainer.kubeflow.org
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - trainjobs
    - apiGroups:
      - workload.codeflare.dev
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - appwrappers
  paramKind:
    apiVersion: fairtime.dev/v1alpha1
    kind: BudgetTree
  validations:
  - expression: '!variables.podUpdate || variables.gates[0] == variables.gates[1]
      || variables.trusted'
    message: 'Kueue lifts its scheduling gates when it is the pod''s turn: leave them,
      and ask `fairtime explain` why it waits'
    reason: Forbidden
  - expression: '!(variables.started || ''kueue.x-k8s.io/pod-group-name'' in variables.ties)
      || object.metadata.?labels[?''kueue.x-k8s.io/queue-name''].orValue('''') !=
      '''' || oldObject.metadata.?labels[?''kueue.x-k8s.io/queue-name''].orValue('''')
      == '''' || variables.trusted'
    message: 'without kueue.x-k8s.io/queue-name, Kueue could not stop this job: keep
      the label, or delete the job'
    reason: Forbidden
  - expression: '!variables.podUpdate || !variables.started || oldObject.metadata.?labels[?''kueue.x-k8s.io/managed''].hasValue()
      || object.metadata.?labels == oldObject.metadata.?labels || variables.trusted'
    message: 'other labels could take this pod out of its job, which must be able
      to stop it: use an annotation, or put the label in the job''s pod template'
    reason: Forbidden
  - expression: variables.newController == '' || !(variables.started || variables.newController
      in variables.kindsThatShelter) || variables.trusted
    message: 'Kueue goes by the controller in ownerReferences to tell whose turn this
      runs on: leave that entry as it is, and add any other owner without `controller:
      true`'
    reason: Forbidden
  - expression: '!variables.podUpdate || variables.newController != ''StatefulSet''
      || !(variables.started || size(variables.gates[1]) > 0) || ''kueue.x-k8s.io/prebuilt-workload-name''
      in variables.ties'
    message: a StatefulSet cannot adopt a queued pod that it did not make; delete
      the pod, and it makes its own
    reason: Forbidden
  variables:
  - expression: |-
      (request.operation == 'UPDATE' ? ['patch', 'update'] : [request.operation.lowerAscii()]).exists(verb,
        authorizer.group(request.resource.group).resource(request.resource.resource)
          .subresource(request.?subResource.orValue('')).check(verb).allowed())
    name: trusted
  - expression: string(params.spec.?policy.?maxGracePeriod.orValue('5m'))
    name: maxGracePeriod
  - expression: |-
      int(variables.maxGracePeriod.findAll('[0-9.]+[dhms]', 4).map(part,
        double(part.find('[0-9.]+')) * {'d': 86400.0, 'h': 3600.0, 'm': 60.0, 's': 1.0}[part.find('[dhms]')]).sum())
    name: maxGraceSeconds
  - expression: |-
      [dyn(object), dyn(oldObject)].map(whole, whole == null ? [] :
        [whole, dyn(whole.?spec[?(request.kind.kind == 'TrainingRuntime' ? 'template' : 'jobTemplate')].orValue({}))] +
        whole.?spec.?components.orValue([]).map(each, each.?template.orValue({})) +
        whole.?spec.?runtimePatches.orValue([]).map(each, each.?trainingRuntimeSpec.?template.orValue({})))
    name: jobs
  - expression: |-
      variables.jobs.map(jobs, jobs.map(job, [dyn(job.?spec.orValue({}))].map(spec,
        [spec.?rayClusterSpec.or(spec.?rayClusterConfig).orValue(spec)].map(ray,
          [
            optional.of(dyn(job)), spec.?template, spec.?submitterPodTemplate,
            spec.?leaderWorkerTemplate.?leaderTemplate, spec.?leaderWorkerTemplate.?workerTemplate,
            spec.?driver.?template, spec.?executor.?template, ray.?headGroupSpec.?template
          ] +
          ray.?workerGroupSpecs.orValue([]).map(each, each.?template) +
          spec.?replicatedJobs.orValue([]).map(each, each.?template) +
          spec.?replicatedJobs.orValue([]).map(each, each.?template.?spec.?template) +
          spec.filter(field, field.endsWith('ReplicaSpecs'))
            .map(field, spec[field].map(role, spec[field][role].?template))[?0].orValue([]) +
          ([?spec.?driver, ?spec.?executor, ?ray.?headGroupSpec] + ray.?workerGroupSpecs.orValue([]))
            .map(each, optional.of(dyn({'metadata': each, 'spec': each})))
        )[0]
      )[0].filter(found, found.hasValue()).map(found, found.value())))
    name: parts
  - expression: variables.parts.map(jobs, jobs.map(job, job.filter(part, part.?metadata.hasValue()).map(part,
      part.metadata)))
    name: metadata
  - expression: |-
      variables.metadata.map(jobs, jobs.map(job, job.map(meta,
        (
          meta.?annotations.orValue({}).filter(key, key.startsWith('fairtime.dev/') ||
            key.startsWith('kueue.x-k8s.io/podset-') || key == 'kueue.x-k8s.io/elastic-job'
          ).map(key, key + ' ' + strings.quote(meta.annotations[key])) +
          ['kueue.x-k8s.io/queue-name']
            .filter(key, meta.?labels[?key].orValue('') != '').map(key, key + ' ' + strings.quote(meta.labels[key]))
        ).join('\n')
      ).join('\n')).join('\n').split('\n').filter(line, line != ''))
    name: lines
  - expression: |-
      variables.lines[0].map(line, {
        'line': line,
        'key': line.substring(0, line.indexOf(' ')),
        'value': line.substring(line.indexOf(' ') + 2, size(line) - 1)
      })
    name: settings
  - expression: variables.settings.filter(each, !(each.line in variables.lines[1]))
    name: changed
  - expression: r'^(0|([0-9]{1,9}(\.[0-9]{1,9})?[dhms]){1,4})$'
    name: durationPattern
  - expression: request.kind.kind == 'Pod' && request.operation == 'UPDATE'
    name: podUpdate
  - expression: variables.metadata[1].exists(job, job.exists(meta, 'kueue.x-k8s.io/workload'
      in meta.?annotations.orValue({})))
    name: started
  - expression: |-
      !variables.podUpdate ? [] : ['kueue.x-k8s.io/pod-group-name', 'kueue.x-k8s.io/prebuilt-workload-name'].filter(key,

        key in oldObject.metadata.?labels.orValue({}) || key in oldObject.metadata.?annotations.orValue({}))
    name: ties
  - expression: |-
      [dyn(object), dyn(oldObject)].map(whole, whole == null ? [] :

        whole.?spec.?schedulingGates.orValue([]).map(gate, gate.name).filter(name, name.startsWith('kueue.x-k8s.io/')))
    name: gates
  - expression: |-
      [dyn(object), dyn(oldObject)].map(whole, whole == null ? [] :

        whole.metadata.?ownerReferences.orValue([]).filter(owner, owner.?controller.orValue(false)))
    name: controllers
  - expression: |-
      variables.controllers[0] == variables.controllers[1] ? '' :

        string(variables.controllers[0].map(owner, owner.kind)[?0].orValue('none'))
    name: newController
  - expression: |-
      [

        'AppWrapper', 'Deployment', 'JAXJob', 'Job', 'JobSet', 'LeaderWorkerSet', 'MPIJob', 'PaddleJob', 'PyTorchJob',
        'RayCluster', 'RayJob', 'RayService', 'ReplicaSet', 'SparkApplication', 'StatefulSet', 'TFJob', 'TrainJob',
        'XGBoostJob'
      ] + (request.kind.kind == 'Pod' ? [] : ['Pod'])
    name: kindsThatShelter
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-deletions
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: params.spec.budgets.exists(budget, request.namespace in budget.?namespaces.orValue([]))
    name: in-a-budgeted-namespace
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - '*'
      operations:
      - CREATE
      resources:
      - pods/eviction
    - apiGroups:
      - ""
      apiVersions:
      - '*'
      operations:
      - DELETE
      resources:
      - pods
    - apiGroups:
      - batch
      apiVersions:
      - '*'
      operations:
      - DELETE
      resources:
      - jobs
    - apiGroups:
      - jobset.x-k8s.io
      - kubeflow.org
      - ray.io
      - sparkoperator.k8s.io
      - trainer.kubeflow.org
      - workload.codeflare.dev
      apiVersions:
      - '*'
      operations:
      - DELETE
      resources:
      - '*'
      scope: Namespaced
  paramKind:
    apiVersion: fairtime.dev/v1alpha1
    kind: BudgetTree
  validations:
  - expression: |-
      [variables.options.?gracePeriodSeconds.orValue(0)].all(grace,

        grace <= variables.maxGraceSeconds || grace <= variables.ownGrace) || variables.trusted
    messageExpression: '''a grace period above '' + variables.maxGracePeriod + ''
      (maxGracePeriod in the BudgetTree '' + string(params.metadata.name) + '') would
      keep the next job waiting: give '' + string(variables.maxGraceSeconds) + ''
      or less, or none'''
    reason: Forbidden
  - expression: '!variables.mayHavePods || variables.propagation != ''Orphan'' ||
      (!variables.asksToOrphan && variables.trusted)'
    message: 'the job''s pods would run on with nobody to stop them or pay for them:
      delete it with --cascade=background, which in the API is propagationPolicy Background'
    reason: Forbidden
  - expression: '!variables.isJob || !variables.mayHavePods || !has(oldObject.metadata.finalizers)
      || variables.propagation == ''Foreground'' || variables.trusted'
    message: 'a finalizer would keep the job''s pods running with nobody to stop them:
      delete it with --cascade=foreground, or remove the finalizer first'
    reason: Forbidden
  variables:
  - expression: |-
      (request.operation == 'UPDATE' ? ['patch', 'update'] : [request.operation.lowerAscii()]).exists(verb,
        authorizer.group(request.resource.group).resource(request.resource.resource)
          .subresource(request.?subResource.orValue('')).check(verb).allowed())
    name: trusted
  - expression: string(params.spec.?policy.?maxGracePeriod.orValue('5m'))
    name: maxGracePeriod
  - expression: |-
      int(variables.maxGracePeriod.findAll('[0-9.]+[dhms]', 4).map(part,
        double(part.find('[0-9.]+')) * {'d': 86400.0, 'h': 3600.0, 'm': 60.0, 's': 1.0}[part.find('[dhms]')]).sum())
    name: maxGraceSeconds
  - expression: 'request.operation == ''DELETE'' ? dyn(request.options) : dyn(object).?deleteOptions.orValue({})'
    name: options
  - expression: 'oldObject == null ? 0 : dyn(oldObject).?spec.?terminationGracePeriodSeconds.orValue(0)'
    name: ownGrace
  - expression: request.resource.group == 'batch'
    name: isJob
  - expression: |-
      request.resource.resource != 'pods' && (variables.isJob

        ? oldObject.spec.template.?metadata.?annotations[?'kueue.x-k8s.io/workload'].hasValue() &&
          !oldObject.?status.?conditions.orValue([]).exists(each,
            each.type in ['Complete', 'Failed'] && each.status == 'True')
        : oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].hasValue())
    name: mayHavePods
  - expression: oldObject != null && 'orphan' in oldObject.metadata.?finalizers.orValue([])
    name: asksToOrphan
  - expression: |-
      variables.options.?propagationPolicy.orValue(

        variables.options.?orphanDependents.orValue(variables.isJob || variables.asksToOrphan) ? 'Orphan' : 'Background')
    name: propagation
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-edits
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: |-
      !((request.operation == 'CREATE' || request.userInfo.username.startsWith('system:')) &&
        object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false) && owner.kind in [
          'AppWrapper', 'CronJob', 'Deployment', 'JAXJob', 'Job', 'JobSet', 'LeaderWorkerSet', 'MPIJob', 'PaddleJob',
          'Pod', 'PyTorchJob', 'RayCluster', 'RayJob', 'RayService', 'ReplicaSet', 'SparkApplication', 'StatefulSet',
          'TFJob', 'TrainJob', 'XGBoostJob']))
    name: not-made-for-a-judged-owner
  - expression: '!(request.operation == ''UPDATE'' && request.userInfo.username.endsWith('':kueue-controller-manager''))'
    name: not-an-update-by-kueue
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - pods
    - apiGroups:
      - apps
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - deployments
      - replicasets
      - statefulsets
    - apiGroups:
      - batch
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - cronjobs
      - jobs
    - apiGroups:
      - jobset.x-k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - jobsets
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - jaxjobs
      - mpijobs
      - paddlejobs
      - pytorchjobs
      - tfjobs
      - xgboostjobs
    - apiGroups:
      - leaderworkerset.x-k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - leaderworkersets
    - apiGroups:
      - ray.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - rayclusters
      - rayjobs
      - rayservices
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - sparkapplications
    - apiGroups:
      - trainer.kubeflow.org
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - trainjobs
    - apiGroups:
      - workload.codeflare.dev
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - appwrappers
  validations:
  - expression: |-
      request.operation != 'UPDATE' || !(variables.started

        ? variables.windows[0] != variables.windows[1]
        : variables.serving && variables.ownWindow[0] != variables.ownWindow[1])
    messageExpression: '''a running job keeps its window, so this fairtime.dev/min-runtime
      counts only from its next start. '' + ''To ask for more time now, run `fairtime
      extend '' + request.name + '' DURATION -n '' + request.namespace + ''`'''
  variables:
  - expression: |-
      [dyn(object), dyn(oldObject)].map(whole, whole == null ? [] :
        [whole, dyn(whole.?spec[?(request.kind.kind == 'TrainingRuntime' ? 'template' : 'jobTemplate')].orValue({}))] +
        whole.?spec.?components.orValue([]).map(each, each.?template.orValue({})) +
        whole.?spec.?runtimePatches.orValue([]).map(each, each.?trainingRuntimeSpec.?template.orValue({})))
    name: jobs
  - expression: |-
      variables.jobs.map(jobs, jobs.map(job, [dyn(job.?spec.orValue({}))].map(spec,
        [spec.?rayClusterSpec.or(spec.?rayClusterConfig).orValue(spec)].map(ray,
          [
            optional.of(dyn(job)), spec.?template, spec.?submitterPodTemplate,
            spec.?leaderWorkerTemplate.?leaderTemplate, spec.?leaderWorkerTemplate.?workerTemplate,
            spec.?driver.?template, spec.?executor.?template, ray.?headGroupSpec.?template
          ] +
          ray.?workerGroupSpecs.orValue([]).map(each, each.?template) +
          spec.?replicatedJobs.orValue([]).map(each, each.?template) +
          spec.?replicatedJobs.orValue([]).map(each, each.?template.?spec.?template) +
          spec.filter(field, field.endsWith('ReplicaSpecs'))
            .map(field, spec[field].map(role, spec[field][role].?template))[?0].orValue([]) +
          ([?spec.?driver, ?spec.?executor, ?ray.?headGroupSpec] + ray.?workerGroupSpecs.orValue([]))
            .map(each, optional.of(dyn({'metadata': each, 'spec': each})))
        )[0]
      )[0].filter(found, found.hasValue()).map(found, found.value())))
    name: parts
  - expression: variables.parts.map(jobs, jobs.map(job, job.filter(part, part.?metadata.hasValue()).map(part,
      part.metadata)))
    name: metadata
  - expression: |-
      variables.metadata.map(jobs, jobs.map(job, job.map(meta,
        (
          meta.?annotations.orValue({}).filter(key, key.startsWith('fairtime.dev/') ||
            key.startsWith('kueue.x-k8s.io/podset-') || key == 'kueue.x-k8s.io/elastic-job'
          ).map(key, key + ' ' + strings.quote(meta.annotations[key])) +
          ['kueue.x-k8s.io/queue-name']
            .filter(key, meta.?labels[?key].orValue('') != '').map(key, key + ' ' + strings.quote(meta.labels[key]))
        ).join('\n')
      ).join('\n')).join('\n').split('\n').filter(line, line != ''))
    name: lines
  - expression: |-
      variables.lines[0].map(line, {
        'line': line,
        'key': line.substring(0, line.indexOf(' ')),
        'value': line.substring(line.indexOf(' ') + 2, size(line) - 1)
      })
    name: settings
  - expression: variables.settings.filter(each, !(each.line in variables.lines[1]))
    name: changed
  - expression: r'^(0|([0-9]{1,9}(\.[0-9]{1,9})?[dhms]){1,4})$'
    name: durationPattern
  - expression: variables.lines.map(lines, lines.filter(line, line.startsWith('fairtime.dev/min-runtime
      ')))
    name: windows
  - expression: '[dyn(object), dyn(oldObject)].map(whole, whole.metadata.?annotations[?''fairtime.dev/min-runtime''])'
    name: ownWindow
  - expression: variables.metadata[1].exists(job, job.exists(meta, 'kueue.x-k8s.io/workload'
      in meta.?annotations.orValue({})))
    name: started
  - expression: dyn(oldObject).?status.?readyReplicas.orValue(0) > 0 && oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].hasValue()
    name: serving
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-limits
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: |-
      !((request.operation == 'CREATE' || request.userInfo.username.startsWith('system:')) &&
        object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false) && owner.kind in [
          'AppWrapper', 'CronJob', 'Deployment', 'JAXJob', 'Job', 'JobSet', 'LeaderWorkerSet', 'MPIJob', 'PaddleJob',
          'Pod', 'PyTorchJob', 'RayCluster', 'RayJob', 'RayService', 'ReplicaSet', 'SparkApplication', 'StatefulSet',
          'TFJob', 'TrainJob', 'XGBoostJob']))
    name: not-made-for-a-judged-owner
  - expression: '!(request.operation == ''UPDATE'' && request.userInfo.username.endsWith('':kueue-controller-manager''))'
    name: not-an-update-by-kueue
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - pods
    - apiGroups:
      - apps
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - deployments
      - replicasets
      - statefulsets
    - apiGroups:
      - batch
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - cronjobs
      - jobs
    - apiGroups:
      - jobset.x-k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - jobsets
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - jaxjobs
      - mpijobs
      - paddlejobs
      - pytorchjobs
      - tfjobs
      - xgboostjobs
    - apiGroups:
      - leaderworkerset.x-k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - leaderworkersets
    - apiGroups:
      - ray.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - rayclusters
      - rayjobs
      - rayservices
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - sparkapplications
    - apiGroups:
      - trainer.kubeflow.org
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - trainjobs
    - apiGroups:
      - workload.codeflare.dev
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - appwrappers
  paramKind:
    apiVersion: fairtime.dev/v1alpha1
    kind: BudgetTree
  validations:
  - expression: size(variables.tooLong) == 0
    messageExpression: 'variables.tooLong[0].line + '' is above the cap of '' + variables.capInWords
      + '': ask for '' + variables.cap.text + '' or less. The job may still run for
      longer, until another needs its GPUs'''
  - expression: '!variables.judgeGuarantee || !variables.spare'
    message: 'fairtime.dev/guaranteed cannot be given to a spare job, which pays nothing:
      remove it, or submit the job to the queue of your team with a min-runtime above
      0'
  - expression: '!variables.judgeNotice || !variables.spare'
    messageExpression: '''fairtime.dev/notice "'' + variables.terms[1] + ''" cannot
      be given to a spare job: '' + ''remove it, or submit the job to the queue of
      your team with a min-runtime above 0'''
  - expression: '!variables.judgeNotice || !variables.capIsKnown || variables.window
      + variables.seconds[1] <= variables.capSeconds.min()'
    messageExpression: '''fairtime.dev/notice "'' + variables.terms[1] + ''" and the
      window together are above the cap of '' + variables.capInWords + '': shorten
      the notice or min-runtime'''
  - expression: size(variables.ourQueues) == 0 || size(variables.unknownLevels) ==
      0
    message: the pool has no such level; remove the topology annotation, or name a
      level of the pool's topology
    messageExpression: 'variables.unknownLevels[0].line + '' cannot be met in the
      queue '' + variables.ourQueues[0] + '', because pool '' + string(variables.pool.name)
      + '' has no such level: remove the annotation, or name '' + variables.levels.join(''
      or '')'
  - expression: '!variables.elastic || size(variables.ourQueues) == 0'
    messageExpression: '''kueue.x-k8s.io/elastic-job cannot be used in the queue ''
      + variables.ourQueues[0] + '', because a turn is for a fixed number of GPUs:
      remove the annotation, and give the job a fixed size. '' + ''For Ray, also turn
      off enableInTreeAutoscaling'''
  - expression: size(variables.ourQueues) == 0 || !variables.sharesClaims[0] || (variables.sharesClaims[1]
      && !variables.newlyQueued)
    messageExpression: '''resourceClaimName cannot be used in the queue '' + variables.ourQueues[0]
      + '', because fairtime can neither count nor charge a claim that pods share:
      '' + ''name a resourceClaimTemplateName, which gives each pod a claim of its
      own'''
  - expression: size(variables.ourQueues) == 0 || !variables.onlyClaims[0] || (variables.onlyClaims[1]
      && !variables.newlyQueued)
    message: 'Kueue cannot place a pod that has resourceClaims and asks for nothing
      else: give a container resources.requests, such as cpu'
  - expression: size(variables.ourQueues) == 0 || !variables.repelsOthers[0] || (variables.repelsOthers[1]
      && !variables.newlyQueued)
    message: a required podAntiAffinity that reaches other namespaces would keep their
      jobs off GPUs that this one does not pay for; remove its namespaces and namespaceSelector,
      or ask for all of a host's GPUs
  variables:
  - expression: |-
      [dyn(object), dyn(oldObject)].map(whole, whole == null ? [] :
        [whole, dyn(whole.?spec[?(request.kind.kind == 'TrainingRuntime' ? 'template' : 'jobTemplate')].orValue({}))] +
        whole.?spec.?components.orValue([]).map(each, each.?template.orValue({})) +
        whole.?spec.?runtimePatches.orValue([]).map(each, each.?trainingRuntimeSpec.?template.orValue({})))
    name: jobs
  - expression: |-
      variables.jobs.map(jobs, jobs.map(job, [dyn(job.?spec.orValue({}))].map(spec,
        [spec.?rayClusterSpec.or(spec.?rayClusterConfig).orValue(spec)].map(ray,
          [
            optional.of(dyn(job)), spec.?template, spec.?submitterPodTemplate,
            spec.?leaderWorkerTemplate.?leaderTemplate, spec.?leaderWorkerTemplate.?workerTemplate,
            spec.?driver.?template, spec.?executor.?template, ray.?headGroupSpec.?template
          ] +
          ray.?workerGroupSpecs.orValue([]).map(each, each.?template) +
          spec.?replicatedJobs.orValue([]).map(each, each.?template) +
          spec.?replicatedJobs.orValue([]).map(each, each.?template.?spec.?template) +
          spec.filter(field, field.endsWith('ReplicaSpecs'))
            .map(field, spec[field].map(role, spec[field][role].?template))[?0].orValue([]) +
          ([?spec.?driver, ?spec.?executor, ?ray.?headGroupSpec] + ray.?workerGroupSpecs.orValue([]))
            .map(each, optional.of(dyn({'metadata': each, 'spec': each})))
        )[0]
      )[0].filter(found, found.hasValue()).map(found, found.value())))
    name: parts
  - expression: variables.parts.map(jobs, jobs.map(job, job.filter(part, part.?metadata.hasValue()).map(part,
      part.metadata)))
    name: metadata
  - expression: |-
      variables.metadata.map(jobs, jobs.map(job, job.map(meta,
        (
          meta.?annotations.orValue({}).filter(key, key.startsWith('fairtime.dev/') ||
            key.startsWith('kueue.x-k8s.io/podset-') || key == 'kueue.x-k8s.io/elastic-job'
          ).map(key, key + ' ' + strings.quote(meta.annotations[key])) +
          ['kueue.x-k8s.io/queue-name']
            .filter(key, meta.?labels[?key].orValue('') != '').map(key, key + ' ' + strings.quote(meta.labels[key]))
        ).join('\n')
      ).join('\n')).join('\n').split('\n').filter(line, line != ''))
    name: lines
  - expression: |-
      variables.lines[0].map(line, {
        'line': line,
        'key': line.substring(0, line.indexOf(' ')),
        'value': line.substring(line.indexOf(' ') + 2, size(line) - 1)
      })
    name: settings
  - expression: variables.settings.filter(each, !(each.line in variables.lines[1]))
    name: changed
  - expression: r'^(0|([0-9]{1,9}(\.[0-9]{1,9})?[dhms]){1,4})$'
    name: durationPattern
  - expression: variables.settings.filter(each, each.key == 'kueue.x-k8s.io/queue-name').map(each,
      each.value)
    name: queues
  - expression: params.spec.budgets.filter(budget, request.namespace in budget.?namespaces.orValue([]))
    name: teams
  - expression: |-
      variables.queues.filter(queue, variables.teams.exists(team,

        queue in team.?queueAliases.orValue([]) || [queue.split('.', 2)].all(name,
          (name[0] in ['spare', string(team.name)] || name[0] in team.?formerNames.orValue([])) &&
          (size(name) == 1 || params.spec.pools.exists(pool, pool.name == name[1])))))
    name: ourQueues
  - expression: variables.changed.exists(each, each.key == 'kueue.x-k8s.io/queue-name')
    name: newlyQueued
  - expression: 'variables.newlyQueued ? variables.settings : variables.changed'
    name: requests
  - expression: |-
      [variables.ourQueues[0]].map(queue,

        variables.teams.filter(team, queue in team.?queueAliases.orValue([])) +
        variables.teams.filter(team, queue.split('.')[0] in [team.name] + team.?formerNames.orValue([]))
      )[0][?0].orValue({})
    name: team
  - expression: |-
      [variables.ourQueues[0]].map(queue,

        (queue in variables.team.?queueAliases.orValue([]) ? [queue] : queue.split('.', 2))[?1]
          .orValue(string(variables.team.?defaultPool.orValue('')))
      ).map(name, params.spec.pools.filter(pool, name in ['', string(pool.name)])[0])[0]
    name: pool
  - expression: params.spec.budgets.filter(budget, size(budget.?namespaces.orValue([]))
      == 0)
    name: departments
  - expression: variables.departments.map(each, string(each.name))
    name: names
  - expression: 'variables.departments.map(each, string(has(each.maxMinRuntime) ?
      each.name : each.?parent.orValue(each.name)))'
    name: above
  - expression: |-
      has(variables.team.maxMinRuntime) || !has(variables.team.parent) ? variables.team :

        [string(variables.team.parent)]
          .map(name, variables.above[variables.names.indexOf(name)])
          .map(name, variables.above[variables.names.indexOf(name)])
          .map(name, variables.above[variables.names.indexOf(name)])
          .map(name, variables.above[variables.names.indexOf(name)])
          .map(name, variables.above[variables.names.indexOf(name)])
          .map(name, variables.above[variables.names.indexOf(name)])
          .map(name, variables.above[variables.names.indexOf(name)])
          .map(name, variables.above[variables.names.indexOf(name)])
          .map(name, variables.departments[variables.names.indexOf(name)])[0]
    name: budget
  - expression: string(params.spec.?policy.?maxMinRuntime.orValue('8h'))
    name: policyCap
  - expression: |-
      [

        (size(variables.ourQueues) == 0 ? [] : [dyn(variables.budget), dyn(variables.pool)])
          .filter(each, has(each.maxMinRuntime)).map(each, {
            'text': string(each.maxMinRuntime),
            'of': (has(each.nodeLabels) ? ' of pool ' : ' of budget ') + string(each.name)
          })
      ].map(own, size(own) > 0 ? own : [{'text': variables.policyCap, 'of': ''}])[0]
    name: caps
  - expression: |-
      variables.caps.map(cap, cap.text.findAll('[0-9.]+[dhms]', 4).map(part,

        double(part.find('[0-9.]+')) * {'d': 86400.0, 'h': 3600.0, 'm': 60.0, 's': 1.0}[part.find('[dhms]')]).sum())
    name: capSeconds
  - expression: variables.caps[variables.capSeconds.indexOf(variables.capSeconds.min())]
    name: cap
  - expression: variables.cap.text + ' (maxMinRuntime' + variables.cap.of + ' in the
      BudgetTree ' + string(params.metadata.name) + ')'
    name: capInWords
  - expression: size(variables.ourQueues) > 0 || !(params.spec.pools + params.spec.budgets).exists(each,
      has(each.maxMinRuntime))
    name: capIsKnown
  - expression: variables.settings.filter(each, each.key == 'fairtime.dev/min-runtime')
    name: windows
  - expression: |-
      variables.windows.filter(each,

        (!(each.line in variables.lines[1]) || (variables.newlyQueued && each == variables.windows[0])) &&
        each.value.matches(variables.durationPattern) && variables.capIsKnown &&
        (each.value.findAll('[0-9.]+[dhms]', 4).map(part,
          double(part.find('[0-9.]+')) * {'d': 86400.0, 'h': 3600.0, 'm': 60.0, 's': 1.0}[part.find('[dhms]')]
        ) + [0.0]).sum() > variables.capSeconds.min())
    name: tooLong
  - expression: variables.pool.?topology.orValue([]).map(level, string(level)) + ['kubernetes.io/hostname']
    name: levels
  - expression: |-
      variables.requests.filter(each, each.key == 'kueue.x-k8s.io/podset-slice-required-topology-constraints'

        ? each.value.findAll('"[^"]*"').exists(text,
            !(text.substring(1, size(text) - 2) in ['topology', 'size'] + variables.levels))
        : each.key.matches('^kueue.x-k8s.io/podset-(required|preferred|slice-required)-topology$') &&
          !(each.value in variables.levels))
    name: unknownLevels
  - expression: variables.requests.exists(each, each.key == 'kueue.x-k8s.io/elastic-job'
      && each.value == 'true')
    name: elastic
  - expression: |-
      variables.parts.map(jobs, jobs.exists(job, job.exists(part,

        part.?spec.?resourceClaims.orValue([]).exists(claim, has(claim.resourceClaimName)))))
    name: sharesClaims
  - expression: |-
      variables.parts.map(jobs, jobs.exists(job, job.exists(part,

        size(part.?spec.?resourceClaims.orValue([])) > 0 && size(part.spec.?containers.orValue([])) > 0 &&
        (part.spec.containers + part.spec.?initContainers.orValue([]) + [part.spec]).all(each,
          size(each.?resources.?requests.orValue({})) + size(each.?resources.?limits.orValue({})) == 0))))
    name: onlyClaims
  - expression: |-
      variables.parts.map(jobs, jobs.exists(job, job.exists(part,

        part.?spec.?affinity.?podAntiAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue([]).exists(term,
          params.spec.budgets.exists(budget, budget.?namespaces.orValue([]).exists(name, name != request.namespace &&
            (name in term.?namespaces.orValue([]) || (has(term.namespaceSelector) && size(term.namespaceSelector) == 0))))))))
    name: repelsOthers
  - expression: |-
      [

        ['fairtime.dev/min-runtime', string(params.spec.?policy.?defaultMinRuntime.orValue('1h'))],
        ['fairtime.dev/notice', '0']
      ].map(term, variables.settings.filter(each, each.key == term[0]).map(each, each.value)[?0].orValue(term[1]))
    name: terms
  - expression: |-
      (variables.terms + [variables.policyCap]).map(text, (text.findAll('[0-9.]+[dhms]', 4).map(part,

        double(part.find('[0-9.]+')) * {'d': 86400.0, 'h': 3600.0, 'm': 60.0, 's': 1.0}[part.find('[dhms]')]
      ) + [0.0]).sum())
    name: seconds
  - expression: 'size(variables.windows) > 0 ? variables.seconds[0] : [variables.seconds[0],
      variables.seconds[2]].min()'
    name: window
  - expression: variables.window == 0.0 || variables.queues.exists(queue, queue.split('.')[0]
      == 'spare')
    name: spare
  - expression: |-
      variables.settings.filter(each, each.key == 'fairtime.dev/guaranteed')[?0].value.orValue('') == 'true' && variables.changed.exists(each,

        each.key in ['fairtime.dev/min-runtime', 'fairtime.dev/guaranteed', 'kueue.x-k8s.io/queue-name']) &&
      variables.terms[0].matches(variables.durationPattern)
    name: judgeGuarantee
  - expression: |-
      variables.settings.exists(each, each.key == 'fairtime.dev/notice') && variables.changed.exists(each,

        each.key in ['fairtime.dev/min-runtime', 'fairtime.dev/notice', 'kueue.x-k8s.io/queue-name']) &&
      variables.terms.all(text, text.matches(variables.durationPattern)) && variables.seconds[1] > 0.0
    name: judgeNotice
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-marks
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: params.spec.budgets.exists(budget, request.namespace in budget.?namespaces.orValue([]))
    name: in-a-budgeted-namespace
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - pods
    - apiGroups:
      - apps
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - deployments
      - replicasets
      - statefulsets
    - apiGroups:
      - batch
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - cronjobs
      - jobs
    - apiGroups:
      - jobset.x-k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - jobsets
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - jaxjobs
      - mpijobs
      - paddlejobs
      - pytorchjobs
      - tfjobs
      - xgboostjobs
    - apiGroups:
      - leaderworkerset.x-k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - leaderworkersets
    - apiGroups:
      - ray.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - rayclusters
      - rayjobs
      - rayservices
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - sparkapplications
    - apiGroups:
      - trainer.kubeflow.org
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - trainjobs
    - apiGroups:
      - workload.codeflare.dev
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - appwrappers
    - apiGroups:
      - ""
      - apps
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - daemonsets
      - replicationcontrollers
    - apiGroups:
      - trainer.kubeflow.org
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - trainingruntimes
  paramKind:
    apiVersion: fairtime.dev/v1alpha1
    kind: BudgetTree
  validations:
  - expression: '!variables.touched.exists(key, key in variables.groupMarks) || variables.trusted'
    messageExpression: |-
      variables.touched[0] + (request.kind.kind == 'Pod'

        ? ' is fixed once the pod is made: leave it as it is, or delete the pod and make another'
        : ' is for plain pods: remove it, since the queue label on a job already starts its pods together')
    reason: Forbidden
  - expression: size(variables.touched) == 0 || variables.trusted
    messageExpression: 'variables.touched[0] + '' is set by Kueue or fairtime: leave
      it as it is, '' + ''and take it out of a manifest that was copied from a running
      job'''
    reason: Forbidden
  variables:
  - expression: |-
      (request.operation == 'UPDATE' ? ['patch', 'update'] : [request.operation.lowerAscii()]).exists(verb,
        authorizer.group(request.resource.group).resource(request.resource.resource)
          .subresource(request.?subResource.orValue('')).check(verb).allowed())
    name: trusted
  - expression: string(params.spec.?policy.?maxGracePeriod.orValue('5m'))
    name: maxGracePeriod
  - expression: |-
      int(variables.maxGracePeriod.findAll('[0-9.]+[dhms]', 4).map(part,
        double(part.find('[0-9.]+')) * {'d': 86400.0, 'h': 3600.0, 'm': 60.0, 's': 1.0}[part.find('[dhms]')]).sum())
    name: maxGraceSeconds
  - expression: |-
      [dyn(object), dyn(oldObject)].map(whole, whole == null ? [] :
        [whole, dyn(whole.?spec[?(request.kind.kind == 'TrainingRuntime' ? 'template' : 'jobTemplate')].orValue({}))] +
        whole.?spec.?components.orValue([]).map(each, each.?template.orValue({})) +
        whole.?spec.?runtimePatches.orValue([]).map(each, each.?trainingRuntimeSpec.?template.orValue({})))
    name: jobs
  - expression: |-
      variables.jobs.map(jobs, jobs.map(job, [dyn(job.?spec.orValue({}))].map(spec,
        [spec.?rayClusterSpec.or(spec.?rayClusterConfig).orValue(spec)].map(ray,
          [
            optional.of(dyn(job)), spec.?template, spec.?submitterPodTemplate,
            spec.?leaderWorkerTemplate.?leaderTemplate, spec.?leaderWorkerTemplate.?workerTemplate,
            spec.?driver.?template, spec.?executor.?template, ray.?headGroupSpec.?template
          ] +
          ray.?workerGroupSpecs.orValue([]).map(each, each.?template) +
          spec.?replicatedJobs.orValue([]).map(each, each.?template) +
          spec.?replicatedJobs.orValue([]).map(each, each.?template.?spec.?template) +
          spec.filter(field, field.endsWith('ReplicaSpecs'))
            .map(field, spec[field].map(role, spec[field][role].?template))[?0].orValue([]) +
          ([?spec.?driver, ?spec.?executor, ?ray.?headGroupSpec] + ray.?workerGroupSpecs.orValue([]))
            .map(each, optional.of(dyn({'metadata': each, 'spec': each})))
        )[0]
      )[0].filter(found, found.hasValue()).map(found, found.value())))
    name: parts
  - expression: variables.parts.map(jobs, jobs.map(job, job.filter(part, part.?metadata.hasValue()).map(part,
      part.metadata)))
    name: metadata
  - expression: |-
      variables.metadata.map(jobs, jobs.map(job, job.map(meta,
        (
          meta.?annotations.orValue({}).filter(key, key.startsWith('fairtime.dev/') ||
            key.startsWith('kueue.x-k8s.io/podset-') || key == 'kueue.x-k8s.io/elastic-job'
          ).map(key, key + ' ' + strings.quote(meta.annotations[key])) +
          ['kueue.x-k8s.io/queue-name']
            .filter(key, meta.?labels[?key].orValue('') != '').map(key, key + ' ' + strings.quote(meta.labels[key]))
        ).join('\n')
      ).join('\n')).join('\n').split('\n').filter(line, line != ''))
    name: lines
  - expression: |-
      variables.lines[0].map(line, {
        'line': line,
        'key': line.substring(0, line.indexOf(' ')),
        'value': line.substring(line.indexOf(' ') + 2, size(line) - 1)
      })
    name: settings
  - expression: variables.settings.filter(each, !(each.line in variables.lines[1]))
    name: changed
  - expression: r'^(0|([0-9]{1,9}(\.[0-9]{1,9})?[dhms]){1,4})$'
    name: durationPattern
  - expression: |-
      request.kind.kind == 'Pod' && request.operation == 'CREATE'

        ? [] : ['kueue.x-k8s.io/pod-group-name', 'kueue.x-k8s.io/pod-group-total-count']
    name: groupMarks
  - expression: |-
      variables.groupMarks + [

        'fairtime.dev/protected-until', 'fairtime.dev/stop-at', 'fairtime.dev/replaced-since', 'kueue.x-k8s.io/workload',
        'kueue.x-k8s.io/workload-slice-name', 'kueue.x-k8s.io/podset', 'kueue.x-k8s.io/cluster-queue-name',
        'kueue.x-k8s.io/local-queue-name', 'kueue.x-k8s.io/prebuilt-workload-name'
      ] + (request.kind.kind == 'Pod' && request.operation == 'UPDATE'

        ? ['kueue.x-k8s.io/managed', 'kueue.x-k8s.io/role-hash', 'kueue.x-k8s.io/pod-suspending-parent'] : [])
    name: marks
  - expression: |-
      variables.marks.filter(key, [variables.metadata.map(jobs, jobs.map(job, job.map(meta,

        (key in meta.?annotations.orValue({}) ? ' annotation ' + string(meta.annotations[key]) : '') +
        (key in meta.?labels.orValue({}) ? ' label ' + string(meta.labels[key]) : '')
      ).join('')).join(''))].all(values, values[0] != values[1]))
    name: touched
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-moves
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: request.userInfo.username.endsWith(':fairtime') && authorizer.group('fairtime.dev').resource('budgettrees').subresource('status').check('patch').allowed()
    name: by-the-controller
  matchConstraints:
    resourceRules:
    - apiGroups:
      - batch
      - jobset.x-k8s.io
      - kubeflow.org
      - ray.io
      - sparkoperator.k8s.io
      - trainer.kubeflow.org
      - workload.codeflare.dev
      apiVersions:
      - '*'
      operations:
      - UPDATE
      resources:
      - '*'
  validations:
  - expression: |-
      object.spec == oldObject.spec && ['annotations', 'finalizers', 'ownerReferences'].all(field, object.metadata[?field] == oldObject.metadata[?field]) && variables.labels.all(labels, 'kueue.x-k8s.io/queue-name' in labels && labels.all(key,

        key == 'kueue.x-k8s.io/queue-name' || variables.labels[0][?key] == variables.labels[1][?key]))
    message: fairtime's controller may change nothing of a job but its queue
    reason: Forbidden
  variables:
  - expression: '[object, oldObject].map(whole, whole.metadata.?labels.orValue({}))'
    name: labels
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-pods
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: request.operation == 'CREATE'
    name: new
  - expression: params.spec.budgets.exists(budget, request.namespace in budget.?namespaces.orValue([]))
    name: in-a-budgeted-namespace
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - pods
    - apiGroups:
      - apps
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - deployments
      - replicasets
      - statefulsets
    - apiGroups:
      - batch
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - cronjobs
      - jobs
    - apiGroups:
      - jobset.x-k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - jobsets
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - jaxjobs
      - mpijobs
      - paddlejobs
      - pytorchjobs
      - tfjobs
      - xgboostjobs
    - apiGroups:
      - leaderworkerset.x-k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - leaderworkersets
    - apiGroups:
      - ray.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - rayclusters
      - rayjobs
      - rayservices
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - sparkapplications
    - apiGroups:
      - trainer.kubeflow.org
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - trainjobs
    - apiGroups:
      - workload.codeflare.dev
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - appwrappers
  paramKind:
    apiVersion: fairtime.dev/v1alpha1
    kind: BudgetTree
  validations:
  - expression: |-
      !variables.isPod || variables.exempt || (size(variables.gates) <= 100 &&

        [dyn(object).spec.containers + dyn(object).spec.?initContainers.orValue([])].all(containers,
          size(containers) <= 100 && containers.all(each, size(each.?resources.?limits.orValue({})) <= 32)))
    message: 'the pod is too large to check: give it at most 100 containers, 100 scheduling
      gates, and 32 resource limits for each container'
    reason: Forbidden
  - expression: |-
      size(variables.groups) == 0 || variables.exempt || (variables.gated &&

        ['kueue.x-k8s.io/queue-name', 'kueue.x-k8s.io/managed'].all(key, object.metadata.?labels[?key].orValue('') != ''))
    message: 'every pod of a group must be queued: put the label kueue.x-k8s.io/queue-name
      on this one. If it has the label, ask for `pod` to be added to Kueue''s integrations'
    reason: Forbidden
  - expression: |-
      variables.exempt || !variables.groups.exists(name, name.matches(

        '^(appwrapper|[a-z]*job|jobset|leaderworkerset|pod|raycluster|rayservice|sparkapplication|statefulset)' +
        '-.+-[0-9a-f]{5}$'))
    message: 'this kueue.x-k8s.io/pod-group-name has the form of a job''s Workload,
      and the pod would run on that job''s turn: give the group a name that does not
      end in a dash and five hexadecimal digits'
    reason: Forbidden
  - expression: |-
      size(variables.groups) == 0 || variables.exempt || !dyn(object).metadata.?managedFields.orValue([]).exists(entry,

        entry.?fieldsV1[?'f:metadata'][?'f:annotations'][?'f:kueue.x-k8s.io/role-hash'].hasValue())
    message: 'kueue.x-k8s.io/role-hash could pass this pod off as a smaller one of
      its group: remove the annotation, and Kueue works it out'
    reason: Forbidden
  - expression: variables.queued || variables.gpuSpecs.all(specs, size(specs) == 0)
      || variables.exempt
    messageExpression: '''GPUs in this namespace are given out by Kueue: put the label
      kueue.x-k8s.io/queue-name '' + (request.kind.kind == ''CronJob'' ? ''in spec.jobTemplate.metadata''
      : ''on the job'') + '', with a queue that `kubectl get localqueues` lists, and
      leave it to Kueue to resume the job'' + (variables.isPod ? ''. If the GPUs are
      the default of a LimitRange and not wanted, set their limit to 0'' : '''')'
    reason: Forbidden
  - expression: variables.gpuSpecs.all(specs, specs.all(spec, spec.?nodeName.orValue('')
      == '')) || variables.exempt
    message: 'nodeName would put a GPU pod on a host without waiting for its turn:
      remove it, and choose the host with a nodeSelector on kubernetes.io/hostname'
    reason: Forbidden
  - expression: '!variables.isPod || dyn(object).spec.?priority.orValue(0) <= variables.ordinaryPriority
      || (variables.queued && size(variables.groups) == 0) || dyn(object).spec.?preemptionPolicy.orValue('''')
      == ''Never'' || variables.exempt'
    messageExpression: '''with this PriorityClass, a pod '' + (variables.queued ?
      ''of a plain group'' : ''outside Kueue'') + '' could evict protected jobs: remove
      priorityClassName, or name a class whose preemptionPolicy is Never'''
    reason: Forbidden
  - expression: variables.grace <= variables.maxGraceSeconds || !variables.queued
      || (variables.isPod && variables.exempt)
    messageExpression: '''terminationGracePeriodSeconds '' + string(variables.grace)
      + '' is above the limit of '' + variables.maxGracePeriod + '' (maxGracePeriod
      in the BudgetTree '' + string(params.metadata.name) + ''), and would keep the
      next job waiting: set '' + string(variables.maxGraceSeconds) + '' or less, or
      ask for the limit to be raised. For more time to save, ask for fairtime.dev/notice'''
    reason: Forbidden
  variables:
  - expression: |-
      (request.operation == 'UPDATE' ? ['patch', 'update'] : [request.operation.lowerAscii()]).exists(verb,
        authorizer.group(request.resource.group).resource(request.resource.resource)
          .subresource(request.?subResource.orValue('')).check(verb).allowed())
    name: trusted
  - expression: string(params.spec.?policy.?maxGracePeriod.orValue('5m'))
    name: maxGracePeriod
  - expression: |-
      int(variables.maxGracePeriod.findAll('[0-9.]+[dhms]', 4).map(part,
        double(part.find('[0-9.]+')) * {'d': 86400.0, 'h': 3600.0, 'm': 60.0, 's': 1.0}[part.find('[dhms]')]).sum())
    name: maxGraceSeconds
  - expression: |-
      [dyn(object), dyn(oldObject)].map(whole, whole == null ? [] :
        [whole, dyn(whole.?spec[?(request.kind.kind == 'TrainingRuntime' ? 'template' : 'jobTemplate')].orValue({}))] +
        whole.?spec.?components.orValue([]).map(each, each.?template.orValue({})) +
        whole.?spec.?runtimePatches.orValue([]).map(each, each.?trainingRuntimeSpec.?template.orValue({})))
    name: jobs
  - expression: |-
      variables.jobs.map(jobs, jobs.map(job, [dyn(job.?spec.orValue({}))].map(spec,
        [spec.?rayClusterSpec.or(spec.?rayClusterConfig).orValue(spec)].map(ray,
          [
            optional.of(dyn(job)), spec.?template, spec.?submitterPodTemplate,
            spec.?leaderWorkerTemplate.?leaderTemplate, spec.?leaderWorkerTemplate.?workerTemplate,
            spec.?driver.?template, spec.?executor.?template, ray.?headGroupSpec.?template
          ] +
          ray.?workerGroupSpecs.orValue([]).map(each, each.?template) +
          spec.?replicatedJobs.orValue([]).map(each, each.?template) +
          spec.?replicatedJobs.orValue([]).map(each, each.?template.?spec.?template) +
          spec.filter(field, field.endsWith('ReplicaSpecs'))
            .map(field, spec[field].map(role, spec[field][role].?template))[?0].orValue([]) +
          ([?spec.?driver, ?spec.?executor, ?ray.?headGroupSpec] + ray.?workerGroupSpecs.orValue([]))
            .map(each, optional.of(dyn({'metadata': each, 'spec': each})))
        )[0]
      )[0].filter(found, found.hasValue()).map(found, found.value())))
    name: parts
  - expression: variables.parts.map(jobs, jobs.map(job, job.filter(part, part.?metadata.hasValue()).map(part,
      part.metadata)))
    name: metadata
  - expression: |-
      variables.metadata.map(jobs, jobs.map(job, job.map(meta,
        (
          meta.?annotations.orValue({}).filter(key, key.startsWith('fairtime.dev/') ||
            key.startsWith('kueue.x-k8s.io/podset-') || key == 'kueue.x-k8s.io/elastic-job'
          ).map(key, key + ' ' + strings.quote(meta.annotations[key])) +
          ['kueue.x-k8s.io/queue-name']
            .filter(key, meta.?labels[?key].orValue('') != '').map(key, key + ' ' + strings.quote(meta.labels[key]))
        ).join('\n')
      ).join('\n')).join('\n').split('\n').filter(line, line != ''))
    name: lines
  - expression: |-
      variables.lines[0].map(line, {
        'line': line,
        'key': line.substring(0, line.indexOf(' ')),
        'value': line.substring(line.indexOf(' ') + 2, size(line) - 1)
      })
    name: settings
  - expression: variables.settings.filter(each, !(each.line in variables.lines[1]))
    name: changed
  - expression: r'^(0|([0-9]{1,9}(\.[0-9]{1,9})?[dhms]){1,4})$'
    name: durationPattern
  - expression: "0"
    name: ordinaryPriority
  - expression: request.kind.kind == 'Pod'
    name: isPod
  - expression: variables.parts[0].map(job, job.filter(part, part.?spec.hasValue()).map(part,
      part.spec))
    name: specs
  - expression: dyn(object).?spec.?schedulingGates.orValue([])
    name: gates
  - expression: variables.gates.exists(gate, gate.name == 'kueue.x-k8s.io/admission')
    name: gated
  - expression: '!(variables.isPod && has(object.metadata.ownerReferences)) && variables.trusted'
    name: exempt
  - expression: |-
      variables.isPod ? object.metadata.?annotations[?'kueue.x-k8s.io/workload'].hasValue() || variables.gated :

        (request.kind.kind == 'CronJob' ? [variables.metadata[0][1]] : variables.metadata[0]).exists(job,
          job.exists(meta, meta.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '')) ||
        (request.kind.kind in ['CronJob', 'ReplicaSet'] && params.spec.budgets.exists(team,
          request.namespace in team.?namespaces.orValue([]) &&
          'default' in [team.name] + team.?formerNames.orValue([]) + team.?queueAliases.orValue([])))
    name: queued
  - expression: params.spec.pools.map(pool, pool.?resource.orValue('none'))
    name: poolResources
  - expression: |-
      variables.specs.map(specs, specs.filter(spec, size(spec.?resourceClaims.orValue([])) > 0 ||

        (
          (spec.?containers.orValue([]) + spec.?initContainers.orValue([])).map(each, each.?resources.?limits) +
          [spec.?trainer.?resourcesPerNode.?limits]
        ).map(found, found.orValue({})).exists(limits, limits.exists(name,
          string(limits[name]) != '0' && (name in variables.poolResources ||
            ['nvidia.com/gpu', 'nvidia.com/mig-', 'amd.com/gpu', 'deviceclass.resource.kubernetes.io/']
              .exists(prefix, name.startsWith(prefix)))))))
    name: gpuSpecs
  - expression: |-
      variables.specs.map(specs, (specs.map(spec, int(spec.?terminationGracePeriodSeconds.orValue(

        spec.?containers[?0].?image.hasValue() ? 30 : 0))) + [0]).max()).max()
    name: grace
  - expression: |-
      [[dyn(object).metadata.?labels.orValue({}), dyn(object).metadata.?annotations.orValue({})]].map(maps,

        !variables.isPod || maps.exists(each, 'kueue.x-k8s.io/prebuilt-workload-name' in each) ||
        object.metadata.?ownerReferences.orValue([]).exists(owner,
          owner.kind == 'StatefulSet' && owner.?controller.orValue(false))
          ? [] : maps.map(each, string(each[?'kueue.x-k8s.io/pod-group-name'].orValue(''))).filter(name, name != ''))[0]
    name: groups
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-shield
spec:
  failurePolicy: Fail
  matchConditions:
  - expression: |-
      oldObject.metadata.?annotations[?'fairtime.dev/state'].orValue('').contains('"turn":{') && (oldObject.?status.?admissionChecks.orValue([]).exists(check, check.name == 'fairtime') ||

        oldObject.?status.?admission.?clusterQueue.orValue('').startsWith('fairtime.'))
    name: has-its-turn
  matchConstraints:
    resourceRules:
    - apiGroups:
      - kueue.x-k8s.io
      apiVersions:
      - '*'
      operations:
      - UPDATE
      resources:
      - workloads/status
  validations:
  - expression: variables.named || !variables.preempted[0] || variables.preempted[1]
    message: this job has its turn, and fairtime has not named it as a victim
    reason: Forbidden
  - expression: size(object.?status.?unhealthyNodes.orValue([])) <= size(oldObject.?status.?unhealthyNodes.orValue([]))
    message: fairtime stops a job whose host is lost, so Kueue need not replace that
      host
    reason: Forbidden
  variables:
  - expression: oldObject.metadata.annotations['fairtime.dev/state'].contains('"stop":{')
    name: named
  - expression: |-
      [object, oldObject].map(whole, whole.?status.?conditions.orValue([]).exists(each,

        each.type == 'Evicted' && each.status == 'True' && each.reason == 'Preempted'))
    name: preempted
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-syntax
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: |-
      !((request.operation == 'CREATE' || request.userInfo.username.startsWith('system:')) &&
        object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false) && owner.kind in [
          'AppWrapper', 'CronJob', 'Deployment', 'JAXJob', 'Job', 'JobSet', 'LeaderWorkerSet', 'MPIJob', 'PaddleJob',
          'Pod', 'PyTorchJob', 'RayCluster', 'RayJob', 'RayService', 'ReplicaSet', 'SparkApplication', 'StatefulSet',
          'TFJob', 'TrainJob', 'XGBoostJob']))
    name: not-made-for-a-judged-owner
  - expression: '!(request.operation == ''UPDATE'' && request.userInfo.username.endsWith('':kueue-controller-manager''))'
    name: not-an-update-by-kueue
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - pods
    - apiGroups:
      - apps
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - deployments
      - replicasets
      - statefulsets
    - apiGroups:
      - batch
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - cronjobs
      - jobs
    - apiGroups:
      - jobset.x-k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - jobsets
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - jaxjobs
      - mpijobs
      - paddlejobs
      - pytorchjobs
      - tfjobs
      - xgboostjobs
    - apiGroups:
      - leaderworkerset.x-k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - leaderworkersets
    - apiGroups:
      - ray.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - rayclusters
      - rayjobs
      - rayservices
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - sparkapplications
    - apiGroups:
      - trainer.kubeflow.org
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - trainjobs
    - apiGroups:
      - workload.codeflare.dev
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - appwrappers
  validations:
  - expression: size(variables.unknown) == 0
    messageExpression: 'variables.unknown[0].key + '' is not an annotation that fairtime
      knows, so it is probably misspelt: '' + ''use min-runtime, resumable, deadline,
      expected-runtime, notice, guaranteed, user, priority, pools or extend-until'''
  - expression: size(variables.badDurations) == 0
    message: a fairtime.dev/ annotation is not a duration; write a number with its
      unit, such as 30m, 4h or 1h30m
    messageExpression: 'variables.badDurations[0].line + '' is not a duration: write
      a number with its unit, such as 30m, 4h or 1h30m'''
  - expression: size(variables.badBooleans) == 0
    message: fairtime.dev/resumable and fairtime.dev/guaranteed must be "true" or
      "false"
    messageExpression: 'variables.badBooleans[0].line + '' is neither true nor false:
      write "true" or "false", in lower case'''
  - expression: size(variables.badNumbers) == 0
    message: fairtime.dev/priority is not a whole number; write up to 9 digits, such
      as "10" or "-1"
    messageExpression: 'variables.badNumbers[0].line + '' is not a whole number: write
      up to 9 digits, such as "10" or "-1"'''
  - expression: size(variables.badLists) == 0
    message: fairtime.dev/pools is not a list of pools; write their names with commas
      between, such as "owned,rented"
  - expression: size(variables.badNames) == 0
    message: 'fairtime.dev/user is not a name of 1 to 512 characters on one line:
      write the one that `kubectl auth whoami` shows, or remove it'
  - expression: size(variables.badTimes) == 0
    message: fairtime.dev/deadline and fairtime.dev/extend-until must be RFC 3339
      times, such as 2030-01-31T17:00:00Z
    messageExpression: 'variables.badTimes[0].line + '' is not an RFC 3339 time: ''
      + ''write a date, a time and a zone, such as 2030-01-31T17:00:00Z or 2030-01-31T09:00:00-08:00'''
  variables:
  - expression: |-
      [dyn(object), dyn(oldObject)].map(whole, whole == null ? [] :
        [whole, dyn(whole.?spec[?(request.kind.kind == 'TrainingRuntime' ? 'template' : 'jobTemplate')].orValue({}))] +
        whole.?spec.?components.orValue([]).map(each, each.?template.orValue({})) +
        whole.?spec.?runtimePatches.orValue([]).map(each, each.?trainingRuntimeSpec.?template.orValue({})))
    name: jobs
  - expression: |-
      variables.jobs.map(jobs, jobs.map(job, [dyn(job.?spec.orValue({}))].map(spec,
        [spec.?rayClusterSpec.or(spec.?rayClusterConfig).orValue(spec)].map(ray,
          [
            optional.of(dyn(job)), spec.?template, spec.?submitterPodTemplate,
            spec.?leaderWorkerTemplate.?leaderTemplate, spec.?leaderWorkerTemplate.?workerTemplate,
            spec.?driver.?template, spec.?executor.?template, ray.?headGroupSpec.?template
          ] +
          ray.?workerGroupSpecs.orValue([]).map(each, each.?template) +
          spec.?replicatedJobs.orValue([]).map(each, each.?template) +
          spec.?replicatedJobs.orValue([]).map(each, each.?template.?spec.?template) +
          spec.filter(field, field.endsWith('ReplicaSpecs'))
            .map(field, spec[field].map(role, spec[field][role].?template))[?0].orValue([]) +
          ([?spec.?driver, ?spec.?executor, ?ray.?headGroupSpec] + ray.?workerGroupSpecs.orValue([]))
            .map(each, optional.of(dyn({'metadata': each, 'spec': each})))
        )[0]
      )[0].filter(found, found.hasValue()).map(found, found.value())))
    name: parts
  - expression: variables.parts.map(jobs, jobs.map(job, job.filter(part, part.?metadata.hasValue()).map(part,
      part.metadata)))
    name: metadata
  - expression: |-
      variables.metadata.map(jobs, jobs.map(job, job.map(meta,
        (
          meta.?annotations.orValue({}).filter(key, key.startsWith('fairtime.dev/') ||
            key.startsWith('kueue.x-k8s.io/podset-') || key == 'kueue.x-k8s.io/elastic-job'
          ).map(key, key + ' ' + strings.quote(meta.annotations[key])) +
          ['kueue.x-k8s.io/queue-name']
            .filter(key, meta.?labels[?key].orValue('') != '').map(key, key + ' ' + strings.quote(meta.labels[key]))
        ).join('\n')
      ).join('\n')).join('\n').split('\n').filter(line, line != ''))
    name: lines
  - expression: |-
      variables.lines[0].map(line, {
        'line': line,
        'key': line.substring(0, line.indexOf(' ')),
        'value': line.substring(line.indexOf(' ') + 2, size(line) - 1)
      })
    name: settings
  - expression: variables.settings.filter(each, !(each.line in variables.lines[1]))
    name: changed
  - expression: r'^(0|([0-9]{1,9}(\.[0-9]{1,9})?[dhms]){1,4})$'
    name: durationPattern
  - expression: |-
      variables.changed.filter(each, each.key.startsWith('fairtime.dev/') && !(each.key.split('/')[1] in [

        'min-runtime', 'resumable', 'deadline', 'expected-runtime', 'notice', 'guaranteed', 'user', 'priority',
        'pools', 'extend-until', 'protected-until', 'stop-at']))
    name: unknown
  - expression: |-
      variables.changed.filter(each,

        each.key in ['fairtime.dev/min-runtime', 'fairtime.dev/expected-runtime', 'fairtime.dev/notice'] &&
        !each.value.matches(variables.durationPattern))
    name: badDurations
  - expression: |-
      variables.changed.filter(each,

        each.key in ['fairtime.dev/resumable', 'fairtime.dev/guaranteed'] && !(each.value in ['true', 'false']))
    name: badBooleans
  - expression: variables.changed.filter(each, each.key == 'fairtime.dev/priority'
      && !each.value.matches(r'^[+-]?[0-9]{1,9}$'))
    name: badNumbers
  - expression: |-
      variables.changed.filter(each,

        each.key == 'fairtime.dev/pools' && !each.value.matches(r'^ *[a-z0-9-]+ *(, *[a-z0-9-]+ *)*$'))
    name: badLists
  - expression: |-
      variables.changed.filter(each,

        each.key == 'fairtime.dev/user' && !each.value.matches(r'^([^\\\p{Cc}]|\\["\\]){1,512}$'))
    name: badNames
  - expression: |-
      variables.changed.filter(each, each.key in ['fairtime.dev/deadline', 'fairtime.dev/extend-until'] && !(

        each.value.matches(
          r'^[1-9][0-9]{3}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])' +
          r'T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') &&
        [int(each.value.substring(8, 10))].all(day, day ==
          (timestamp(each.value.substring(0, 8) + '01T00:00:00Z') + duration(string(24 * (day - 1)) + 'h')).getDate())))
    name: badTimes
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-users
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: params.spec.budgets.exists(budget, request.namespace in budget.?namespaces.orValue([]))
    name: in-a-budgeted-namespace
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - pods
    - apiGroups:
      - apps
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - deployments
      - replicasets
      - statefulsets
    - apiGroups:
      - batch
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - cronjobs
      - jobs
    - apiGroups:
      - jobset.x-k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - jobsets
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - jaxjobs
      - mpijobs
      - paddlejobs
      - pytorchjobs
      - tfjobs
      - xgboostjobs
    - apiGroups:
      - leaderworkerset.x-k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - leaderworkersets
    - apiGroups:
      - ray.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - rayclusters
      - rayjobs
      - rayservices
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - sparkapplications
    - apiGroups:
      - trainer.kubeflow.org
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - trainjobs
    - apiGroups:
      - workload.codeflare.dev
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - appwrappers
    - apiGroups:
      - ""
      - apps
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - daemonsets
      - replicationcontrollers
    - apiGroups:
      - trainer.kubeflow.org
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - trainingruntimes
  paramKind:
    apiVersion: fairtime.dev/v1alpha1
    kind: BudgetTree
  validations:
  - expression: request.operation != 'CREATE' || variables.namesOnlyItsWriter || variables.trusted
      || variables.launcher
    message: fairtime.dev/user may name only yourself; write the name that `kubectl
      auth whoami` shows, or remove it
    messageExpression: '''fairtime.dev/user may name only yourself: write '' + strings.quote(request.userInfo.username)
      + '', or remove it. A launcher that submits for others needs the role fairtime-launcher
      in this namespace'''
    reason: Forbidden
  - expression: request.operation != 'UPDATE' || variables.keepsItsUser || variables.trusted
      || variables.launcher
    message: fairtime.dev/user is fixed once a job is made; leave it as it is, or
      delete the job and submit it again
    messageExpression: '''fairtime.dev/user is fixed once a job is made, and this
      one names '' + (variables.user[1] == '''' ? ''nobody'' : strings.quote(variables.user[1]))
      + '': leave that as it is, or delete the job and submit it again'''
    reason: Forbidden
  variables:
  - expression: |-
      (request.operation == 'UPDATE' ? ['patch', 'update'] : [request.operation.lowerAscii()]).exists(verb,
        authorizer.group(request.resource.group).resource(request.resource.resource)
          .subresource(request.?subResource.orValue('')).check(verb).allowed())
    name: trusted
  - expression: string(params.spec.?policy.?maxGracePeriod.orValue('5m'))
    name: maxGracePeriod
  - expression: |-
      int(variables.maxGracePeriod.findAll('[0-9.]+[dhms]', 4).map(part,
        double(part.find('[0-9.]+')) * {'d': 86400.0, 'h': 3600.0, 'm': 60.0, 's': 1.0}[part.find('[dhms]')]).sum())
    name: maxGraceSeconds
  - expression: |-
      [dyn(object), dyn(oldObject)].map(whole, whole == null ? [] :
        [whole, dyn(whole.?spec[?(request.kind.kind == 'TrainingRuntime' ? 'template' : 'jobTemplate')].orValue({}))] +
        whole.?spec.?components.orValue([]).map(each, each.?template.orValue({})) +
        whole.?spec.?runtimePatches.orValue([]).map(each, each.?trainingRuntimeSpec.?template.orValue({})))
    name: jobs
  - expression: |-
      variables.jobs.map(jobs, jobs.map(job, [dyn(job.?spec.orValue({}))].map(spec,
        [spec.?rayClusterSpec.or(spec.?rayClusterConfig).orValue(spec)].map(ray,
          [
            optional.of(dyn(job)), spec.?template, spec.?submitterPodTemplate,
            spec.?leaderWorkerTemplate.?leaderTemplate, spec.?leaderWorkerTemplate.?workerTemplate,
            spec.?driver.?template, spec.?executor.?template, ray.?headGroupSpec.?template
          ] +
          ray.?workerGroupSpecs.orValue([]).map(each, each.?template) +
          spec.?replicatedJobs.orValue([]).map(each, each.?template) +
          spec.?replicatedJobs.orValue([]).map(each, each.?template.?spec.?template) +
          spec.filter(field, field.endsWith('ReplicaSpecs'))
            .map(field, spec[field].map(role, spec[field][role].?template))[?0].orValue([]) +
          ([?spec.?driver, ?spec.?executor, ?ray.?headGroupSpec] + ray.?workerGroupSpecs.orValue([]))
            .map(each, optional.of(dyn({'metadata': each, 'spec': each})))
        )[0]
      )[0].filter(found, found.hasValue()).map(found, found.value())))
    name: parts
  - expression: variables.parts.map(jobs, jobs.map(job, job.filter(part, part.?metadata.hasValue()).map(part,
      part.metadata)))
    name: metadata
  - expression: |-
      variables.metadata.map(jobs, jobs.map(job, job.map(meta,
        (
          meta.?annotations.orValue({}).filter(key, key.startsWith('fairtime.dev/') ||
            key.startsWith('kueue.x-k8s.io/podset-') || key == 'kueue.x-k8s.io/elastic-job'
          ).map(key, key + ' ' + strings.quote(meta.annotations[key])) +
          ['kueue.x-k8s.io/queue-name']
            .filter(key, meta.?labels[?key].orValue('') != '').map(key, key + ' ' + strings.quote(meta.labels[key]))
        ).join('\n')
      ).join('\n')).join('\n').split('\n').filter(line, line != ''))
    name: lines
  - expression: |-
      variables.lines[0].map(line, {
        'line': line,
        'key': line.substring(0, line.indexOf(' ')),
        'value': line.substring(line.indexOf(' ') + 2, size(line) - 1)
      })
    name: settings
  - expression: variables.settings.filter(each, !(each.line in variables.lines[1]))
    name: changed
  - expression: r'^(0|([0-9]{1,9}(\.[0-9]{1,9})?[dhms]){1,4})$'
    name: durationPattern
  - expression: |-
      variables.metadata.map(jobs, jobs.map(job,

        job.filter(meta, 'fairtime.dev/user' in meta.?annotations.orValue({}))
          .map(meta, string(meta.annotations['fairtime.dev/user']))))
    name: named
  - expression: variables.named.map(jobs, jobs.filter(names, size(names) > 0)[?0][?0].orValue(''))
    name: user
  - expression: variables.named[0].all(names, names.all(name, name == request.userInfo.username))
    name: namesOnlyItsWriter
  - expression: |-
      variables.named[0] == variables.named[1] || (variables.user[0] == variables.user[1] &&

        variables.named[0].all(names, names.all(name, name == variables.user[1])))
    name: keepsItsUser
  - expression: authorizer.group('fairtime.dev').resource('users').namespace(request.namespace).check('assign').allowed()
    name: launcher
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-workloads
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: params.spec.budgets.exists(budget, request.namespace in budget.?namespaces.orValue([]))
    name: in-a-budgeted-namespace
  matchConstraints:
    resourceRules:
    - apiGroups:
      - kueue.x-k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      - DELETE
      resources:
      - localqueues
      - localqueues/status
      - workloads
      - workloads/status
  paramKind:
    apiVersion: fairtime.dev/v1alpha1
    kind: BudgetTree
  validations:
  - expression: request.resource.resource != 'workloads' || variables.trusted || variables.onlyActivates
    message: 'a Workload is written by Kueue and fairtime, and only spec.active is
      yours to set: edit or delete the job that it belongs to'
    reason: Forbidden
  - expression: request.resource.resource != 'localqueues' || variables.trusted
    message: 'the LocalQueues of this namespace come from the BudgetTree: use one
      that `kubectl get localqueues` lists, or ask for the namespace to be added to
      a team''s budget'
    reason: Forbidden
  variables:
  - expression: |-
      (request.operation == 'UPDATE' ? ['patch', 'update'] : [request.operation.lowerAscii()]).exists(verb,
        authorizer.group(request.resource.group).resource(request.resource.resource)
          .subresource(request.?subResource.orValue('')).check(verb).allowed())
    name: trusted
  - expression: string(params.spec.?policy.?maxGracePeriod.orValue('5m'))
    name: maxGracePeriod
  - expression: |-
      int(variables.maxGracePeriod.findAll('[0-9.]+[dhms]', 4).map(part,
        double(part.find('[0-9.]+')) * {'d': 86400.0, 'h': 3600.0, 'm': 60.0, 's': 1.0}[part.find('[dhms]')]).sum())
    name: maxGraceSeconds
  - expression: |-
      request.operation == 'UPDATE' && request.?subResource.orValue('') == '' && [object.spec, oldObject.spec].all(spec, spec.all(field,

        field == 'active' || object.spec[?field] == oldObject.spec[?field])) &&
      ['annotations', 'finalizers', 'labels', 'ownerReferences'].all(field,

        object.metadata[?field] == oldObject.metadata[?field])
    name: onlyActivates
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-custody
spec:
  paramRef:
    parameterNotFoundAction: Allow
    selector: {}
  policyName: fairtime-custody
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-deletions
spec:
  paramRef:
    parameterNotFoundAction: Allow
    selector: {}
  policyName: fairtime-deletions
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-edits
spec:
  policyName: fairtime-edits
  validationActions:
  - Warn
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-limits
spec:
  paramRef:
    parameterNotFoundAction: Allow
    selector: {}
  policyName: fairtime-limits
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-marks
spec:
  paramRef:
    parameterNotFoundAction: Allow
    selector: {}
  policyName: fairtime-marks
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-moves
spec:
  policyName: fairtime-moves
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-pods
spec:
  paramRef:
    parameterNotFoundAction: Allow
    selector: {}
  policyName: fairtime-pods
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-shield
spec:
  policyName: fairtime-shield
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-syntax
spec:
  policyName: fairtime-syntax
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-users
spec:
  paramRef:
    parameterNotFoundAction: Allow
    selector: {}
  policyName: fairtime-users
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-workloads
spec:
  paramRef:
    parameterNotFoundAction: Allow
    selector: {}
  policyName: fairtime-workloads
  validationActions:
  - Deny
---
apiVersion: v1
data:
  fairtime.json: |
    {
      "uid": "fairtime",
      "title": "fairtime",
      "description": "Who holds, waits for and is owed GPUs. Both replicas export the gauges, so each query takes one of them before it adds.",
      "tags": ["fairtime", "gpu"],
      "schemaVersion": 39,
      "graphTooltip": 1,
      "refresh": "1m",
      "time": {"from": "now-24h", "to": "now"},
      "templating": {
        "list": [
          {"name": "datasource", "label": "Prometheus", "type": "datasource", "query": "prometheus"},
          {
            "name": "pool",
            "label": "Pool",
            "type": "query",
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "query": "label_values(fairtime_pool_gpus, pool)",
            "refresh": 2,
            "sort": 1,
            "multi": true,
            "includeAll": true,
            "allValue": ".+",
            "current": {"text": "All", "value": "$__all"}
          },
          {
            "name": "team",
            "label": "Team",
            "type": "query",
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "query": "label_values(fairtime_share{pool=~\"$pool\"}, budget)",
            "refresh": 2,
            "sort": 1,
            "multi": true,
            "includeAll": true,
            "allValue": ".+",
            "current": {"text": "All", "value": "$__all"}
          },
          {
            "name": "filters",
            "label": "Filters",
            "type": "adhoc",
            "datasource": {"type": "prometheus", "uid": "${datasource}"}
          }
        ]
      },
      "panels": [
        {
          "id": 1,
          "type": "stat",
          "title": "Leader",
          "description": "While no replica holds the Lease, no job starts.",
          "gridPos": {"x": 0, "y": 0, "w": 4, "h": 4},
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [{"refId": "A", "expr": "max(fairtime_leader) or vector(0)", "instant": true}],
          "fieldConfig": {
            "defaults": {
              "thresholds": {
                "mode": "absolute",
                "steps": [{"color": "red", "value": null}, {"color": "green", "value": 1}]
              },
              "decimals": 0,
              "mappings": [{"type": "value", "options": {"0": {"text": "None"}, "1": {"text": "Elected"}}}]
            }
          }
        },
        {
          "id": 2,
          "type": "stat",
          "title": "Budget tree",
          "description": "While it is invalid or missing, the last good one stays in force.",
          "gridPos": {"x": 4, "y": 0, "w": 4, "h": 4},
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [{"refId": "A", "expr": "min(fairtime_tree_valid)", "instant": true}],
          "fieldConfig": {
            "defaults": {
              "thresholds": {
                "mode": "absolute",
                "steps": [{"color": "red", "value": null}, {"color": "green", "value": 1}]
              },
              "decimals": 0,
              "mappings": [{"type": "value", "options": {"0": {"text": "Invalid"}, "1": {"text": "Valid"}}}]
            }
          }
        },
        {
          "id": 3,
          "type": "stat",
          "title": "Turns",
          "description": "During a pause, no job is stopped.",
          "gridPos": {"x": 8, "y": 0, "w": 4, "h": 4},
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [{"refId": "A", "expr": "max(fairtime_paused)", "instant": true}],
          "fieldConfig": {
            "defaults": {
              "thresholds": {
                "mode": "absolute",
                "steps": [{"color": "green", "value": null}, {"color": "orange", "value": 1}]
              },
              "decimals": 0,
              "mappings": [{"type": "value", "options": {"0": {"text": "Taken"}, "1": {"text": "Paused"}}}]
            }
          }
        },
        {
          "id": 4,
          "type": "stat",
          "title": "Usage",
          "description": "While it is stale, teams take turns on old figures.",
          "gridPos": {"x": 12, "y": 0, "w": 4, "h": 4},
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [{"refId": "A", "expr": "min(fairtime_usage_current)", "instant": true}],
          "fieldConfig": {
            "defaults": {
              "thresholds": {
                "mode": "absolute",
                "steps": [{"color": "red", "value": null}, {"color": "green", "value": 1}]
              },
              "decimals": 0,
              "mappings": [{"type": "value", "options": {"0": {"text": "Stale"}, "1": {"text": "Current"}}}]
            }
          }
        },
        {
          "id": 5,
          "type": "stat",
          "title": "Usage window known",
          "description": "Nobody is charged for the rest. It is low until fairtime has run for one usage window.",
          "gridPos": {"x": 16, "y": 0, "w": 4, "h": 4},
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [{"refId": "A", "expr": "min(fairtime_usage_coverage)", "instant": true}],
          "fieldConfig": {
            "defaults": {
              "thresholds": {
                "mode": "absolute",
                "steps": [{"color": "orange", "value": null}, {"color": "green", "value": 0.98}]
              },
              "unit": "percentunit",
              "decimals": 0
            }
          }
        },
        {
          "id": 6,
          "type": "stat",
          "title": "Windows broken",
          "description": "Jobs that were stopped inside their protected windows, in the time shown.",
          "gridPos": {"x": 20, "y": 0, "w": 4, "h": 4},
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [
            {
              "refId": "A",
              "expr": "sum(increase(fairtime_stops_total{reason=\"WindowBroken\"}[$__range]))",
              "instant": true
            }
          ],
          "fieldConfig": {
            "defaults": {
              "thresholds": {
                "mode": "absolute",
                "steps": [{"color": "green", "value": null}, {"color": "red", "value": 0.5}]
              },
              "decimals": 0
            }
          }
        },
        {
          "id": 7,
          "type": "timeseries",
          "title": "GPUs by pool",
          "description": "In service are those on ready hosts that are not cordoned or draining.",
          "gridPos": {"x": 0, "y": 4, "w": 8, "h": 8},
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [
            {
              "refId": "A",
              "expr": "max by (pool) (fairtime_pool_gpus{pool=~\"$pool\"})",
              "legendFormat": "{{pool}}: in service"
            },
            {
              "refId": "B",
              "expr": "sum by (pool) (max by (pool, budget) (fairtime_gpus_held{pool=~\"$pool\"}))",
              "legendFormat": "{{pool}}: charged"
            },
            {
              "refId": "C",
              "expr": "sum by (pool) (max by (pool, budget) (fairtime_gpus_spare{pool=~\"$pool\"}))",
              "legendFormat": "{{pool}}: spare"
            }
          ],
          "fieldConfig": {"defaults": {"min": 0}}
        },
        {
          "id": 8,
          "type": "timeseries",
          "title": "GPUs charged",
          "description": "What each team's budgeted jobs hold.",
          "gridPos": {"x": 8, "y": 4, "w": 8, "h": 8},
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [
            {
              "refId": "A",
              "expr": "max by (pool, budget) (fairtime_gpus_held{pool=~\"$pool\", budget=~\"$team\"})",
              "legendFormat": "{{budget}} in {{pool}}"
            }
          ],
          "fieldConfig": {"defaults": {"min": 0, "custom": {"fillOpacity": 40, "stacking": {"mode": "normal"}}}}
        },
        {
          "id": 9,
          "type": "timeseries",
          "title": "Usage against share",
          "description": "A team's part of its pool's usage over the usage window, divided by its share. Above 100%, it has used more than its share.",
          "gridPos": {"x": 16, "y": 4, "w": 8, "h": 8},
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [
            {
              "refId": "A",
              "expr": "max by (pool, budget) (fairtime_used_gpu_seconds{pool=~\"$pool\", budget=~\"$team\"}) / on (pool) group_left () (sum by (pool) (max by (pool, budget) (fairtime_used_gpu_seconds{pool=~\"$pool\"})) > 0) / (max by (pool, budget) (fairtime_share{pool=~\"$pool\", budget=~\"$team\"}) > 0)",
              "legendFormat": "{{budget}} in {{pool}}"
            }
          ],
          "fieldConfig": {"defaults": {"min": 0, "unit": "percentunit"}}
        },
        {
          "id": 10,
          "type": "timeseries",
          "title": "GPUs waited for",
          "description": "What each team's budgeted jobs wait for.",
          "gridPos": {"x": 0, "y": 12, "w": 8, "h": 8},
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [
            {
              "refId": "A",
              "expr": "max by (pool, budget) (fairtime_gpus_waiting{pool=~\"$pool\", budget=~\"$team\"})",
              "legendFormat": "{{budget}} in {{pool}}"
            }
          ],
          "fieldConfig": {"defaults": {"min": 0, "custom": {"fillOpacity": 40, "stacking": {"mode": "normal"}}}}
        },
        {
          "id": 11,
          "type": "timeseries",
          "title": "GPUs owed",
          "description": "Those that a team waits for, and that its share has room for.",
          "gridPos": {"x": 8, "y": 12, "w": 8, "h": 8},
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [
            {
              "refId": "A",
              "expr": "max by (pool, budget) (fairtime_gpus_owed{pool=~\"$pool\", budget=~\"$team\"})",
              "legendFormat": "{{budget}} in {{pool}}"
            }
          ],
          "fieldConfig": {"defaults": {"min": 0, "custom": {"fillOpacity": 40, "stacking": {"mode": "normal"}}}}
        },
        {
          "id": 12,
          "type": "timeseries",
          "title": "Spare GPUs",
          "description": "What each team's spare jobs hold, free of charge.",
          "gridPos": {"x": 16, "y": 12, "w": 8, "h": 8},
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [
            {
              "refId": "A",
              "expr": "max by (pool, budget) (fairtime_gpus_spare{pool=~\"$pool\", budget=~\"$team\"})",
              "legendFormat": "{{budget}} in {{pool}}"
            }
          ],
          "fieldConfig": {"defaults": {"min": 0, "custom": {"fillOpacity": 40, "stacking": {"mode": "normal"}}}}
        },
        {
          "id": 13,
          "type": "timeseries",
          "title": "GPUs charged and idle",
          "description": "What a team pays for and does not use.",
          "gridPos": {"x": 0, "y": 20, "w": 8, "h": 8},
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [
            {
              "refId": "A",
              "expr": "max by (pool, budget) (fairtime_gpus_parked{pool=~\"$pool\", budget=~\"$team\"})",
              "legendFormat": "{{budget}} in {{pool}}"
            }
          ],
          "fieldConfig": {"defaults": {"min": 0, "custom": {"fillOpacity": 40, "stacking": {"mode": "normal"}}}}
        },
        {
          "id": 14,
          "type": "timeseries",
          "title": "Stops in the hour before",
          "description": "In all pools, by reason.",
          "gridPos": {"x": 8, "y": 20, "w": 8, "h": 8},
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [
            {
              "refId": "A",
              "expr": "sum by (reason) (increase(fairtime_stops_total[1h])) > 0",
              "legendFormat": "{{reason}}"
            }
          ],
          "fieldConfig": {"defaults": {"min": 0}}
        },
        {
          "id": 15,
          "type": "timeseries",
          "title": "Sick hosts",
          "description": "A draining host still has jobs. A drained one is empty.",
          "gridPos": {"x": 16, "y": 20, "w": 8, "h": 8},
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [
            {
              "refId": "A",
              "expr": "count by (pool) (max by (pool, node) (fairtime_host_draining{pool=~\"$pool\"}))",
              "legendFormat": "{{pool}}: draining"
            },
            {
              "refId": "B",
              "expr": "count by (pool) (max by (pool, node) (fairtime_host_drained{pool=~\"$pool\"}))",
              "legendFormat": "{{pool}}: drained"
            }
          ],
          "fieldConfig": {"defaults": {"min": 0}}
        },
        {
          "id": 16,
          "type": "timeseries",
          "title": "Time for a cycle",
          "description": "How long each replica takes to observe, plan and write.",
          "gridPos": {"x": 0, "y": 28, "w": 8, "h": 8},
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [
            {"refId": "A", "expr": "max by (instance) (fairtime_pass_duration_seconds)", "legendFormat": "{{instance}}"}
          ],
          "fieldConfig": {"defaults": {"min": 0, "unit": "s"}}
        },
        {
          "id": 17,
          "type": "timeseries",
          "title": "Writes",
          "description": "The controller's writes to the API server, by kind.",
          "gridPos": {"x": 8, "y": 28, "w": 8, "h": 8},
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [
            {
              "refId": "A",
              "expr": "sum by (kind) (rate(fairtime_writes_total[$__rate_interval]))",
              "legendFormat": "{{kind}}"
            }
          ],
          "fieldConfig": {
            "defaults": {"min": 0, "unit": "wps", "custom": {"fillOpacity": 40, "stacking": {"mode": "normal"}}}
          }
        },
        {
          "id": 18,
          "type": "timeseries",
          "title": "Memory",
          "description": "What each replica holds in memory.",
          "gridPos": {"x": 16, "y": 28, "w": 8, "h": 8},
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [
            {
              "refId": "A",
              "expr": "max by (instance) (process_resident_memory_bytes and on (job, instance) fairtime_leader)",
              "legendFormat": "{{instance}}"
            }
          ],
          "fieldConfig": {"defaults": {"min": 0, "unit": "bytes"}}
        },
        {
          "id": 19,
          "type": "timeseries",
          "title": "Hosts asked for",
          "description": "How many more hosts a pool asks its autoscaler for. Empty unless a pool has autoscaling.",
          "gridPos": {"x": 0, "y": 36, "w": 8, "h": 8},
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [
            {
              "refId": "A",
              "expr": "max by (pool) (fairtime_hosts_wanted{pool=~\"$pool\"})",
              "legendFormat": "{{pool}}"
            }
          ],
          "fieldConfig": {"defaults": {"min": 0, "decimals": 0}}
        },
        {
          "id": 20,
          "type": "timeseries",
          "title": "Monthly limit used",
          "description": "How much of its GPU-hours for this month a budget has used. Empty unless a budget has a monthly limit.",
          "gridPos": {"x": 8, "y": 36, "w": 8, "h": 8},
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [
            {
              "refId": "A",
              "expr": "max by (pool, budget) (fairtime_monthly_used_gpu_seconds{pool=~\"$pool\", budget=~\"$team\"}) / (max by (pool, budget) (fairtime_monthly_limit_gpu_seconds) > 0)",
              "legendFormat": "{{budget}} in {{pool}}"
            }
          ],
          "fieldConfig": {"defaults": {"min": 0, "unit": "percentunit"}}
        },
        {
          "id": 21,
          "type": "timeseries",
          "title": "Fleet usage against share",
          "description": "A team's part of the usage of all shared pools, in every cluster, divided by its share of them. Empty unless a pool is shared.",
          "gridPos": {"x": 16, "y": 36, "w": 8, "h": 8},
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [
            {
              "refId": "A",
              "expr": "max by (budget) (fairtime_fleet_use{budget=~\"$team\"}) / (max by (budget) (fairtime_fleet_share) > 0)",
              "legendFormat": "{{budget}}"
            }
          ],
          "fieldConfig": {"defaults": {"min": 0, "unit": "percentunit"}}
        }
      ]
    }
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/name: fairtime
    grafana_dashboard: "1"
  name: fairtime-dashboard
  namespace: fairtime-system
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  labels:
    app.kubernetes.io/name: fairtime
    release: kube-prometheus-stack
  name: fairtime
  namespace: fairtime-system
spec:
  groups:
  - name: fairtime
    rules:
    - alert: FairtimeControllerDown
      annotations:
        runbook: docs/tasks/runbook.md#fairtimecontrollerdown
        runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimecontrollerdown
        summary: No replica of fairtime leads, or none is scraped. While none leads,
          no job starts.
      expr: absent(fairtime_leader == 1) unless on () (max(fairtime_bypassed) == 1)
      for: 5m
      labels:
        severity: critical
    - alert: FairtimeControllerStalled
      annotations:
        runbook: docs/tasks/runbook.md#fairtimecontrollerstalled
        runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimecontrollerstalled
        summary: The replica {{ $labels.instance }} of fairtime is up, and finishes
          no cycle.
      expr: |
        max by (instance) (timestamp(fairtime_last_pass_timestamp_seconds) - fairtime_last_pass_timestamp_seconds)
        > 60
      for: 5m
      labels:
        severity: warning
    - alert: FairtimePoolFailed
      annotations:
        runbook: docs/tasks/runbook.md#fairtimepoolfailed
        runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimepoolfailed
        summary: An error keeps fairtime from acting in pool {{ $labels.pool }}, so
          no job starts there.
      expr: max by (pool) (fairtime_pool_failed) == 1
      for: 5m
      labels:
        severity: critical
    - alert: FairtimePaused
      annotations:
        runbook: docs/tasks/runbook.md#fairtimepaused
        runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimepaused
        summary: fairtime has been paused for an hour, so teams do not take turns.
      expr: max(fairtime_paused) == 1
      for: 1h
      labels:
        severity: warning
    - alert: FairtimeBypassed
      annotations:
        runbook: docs/tasks/runbook.md#fairtimebypassed
        runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimebypassed
        summary: fairtime has been bypassed for 30 minutes with a controller standing
          by, so teams do not take turns.
      expr: max(fairtime_bypassed) == 1
      for: 30m
      labels:
        severity: warning
    - alert: FairtimeBudgetInvalid
      annotations:
        runbook: docs/tasks/runbook.md#fairtimebudgetinvalid
        runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimebudgetinvalid
        summary: The BudgetTree is invalid or missing. The last good one, if any,
          stays in force.
      expr: min(fairtime_tree_valid) == 0
      for: 10m
      labels:
        severity: warning
    - alert: FairtimeUsageStale
      annotations:
        runbook: docs/tasks/runbook.md#fairtimeusagestale
        runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimeusagestale
        summary: fairtime gets no good reading of usage, so teams take turns on old
          figures.
      expr: min(fairtime_usage_current) == 0
      for: 15m
      labels:
        severity: warning
    - alert: FairtimeFleetStale
      annotations:
        runbook: docs/tasks/runbook.md#fairtimefleetstale
        runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimefleetstale
        summary: Shared pools take turns on old figures of cluster {{ $labels.member
          }}.
      expr: min by (member) (fairtime_fleet_current) == 0 unless on () fairtime_usage_current
        == 0
      for: 15m
      labels:
        severity: warning
    - alert: FairtimeUsageGap
      annotations:
        runbook: docs/tasks/runbook.md#fairtimeusagegap
        runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimeusagegap
        summary: Nobody is charged for {{ $value | humanizePercentage }} of the usage
          window.
      expr: max(fairtime_usage_expected_coverage - fairtime_usage_coverage) > 0.02
        <= 0.1
      for: 30m
      labels:
        severity: info
    - alert: FairtimeRetentionTooShort
      annotations:
        runbook: docs/tasks/runbook.md#fairtimeretentiontooshort
        runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimeretentiontooshort
        summary: Prometheus has dropped, or never had, {{ $value | humanizePercentage
          }} of the usage window.
      expr: max(fairtime_usage_expected_coverage - fairtime_usage_coverage + fairtime_usage_filled)
        > 0.1
      for: 30m
      labels:
        severity: warning
    - alert: FairtimeTeamUnderserved
      annotations:
        runbook: docs/tasks/runbook.md#fairtimeteamunderserved
        runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimeteamunderserved
        summary: Team {{ $labels.budget }} holds under half of what it is due in pool
          {{ $labels.pool }}.
      expr: |
        max by (pool, budget) (fairtime_gpus_owed > fairtime_gpus_held)
        unless on () fairtime_paused == 1 unless on () fairtime_bypassed == 1
      for: 10h
      labels:
        severity: warning
    - alert: FairtimeWindowBroken
      annotations:
        runbook: docs/tasks/runbook.md#fairtimewindowbroken
        runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimewindowbroken
        summary: A job was stopped inside its protected window.
      expr: max(increase(fairtime_stops_total{reason="WindowBroken"}[30m])) > 0
      labels:
        severity: warning
    - alert: FairtimeStopStuck
      annotations:
        runbook: docs/tasks/runbook.md#fairtimestopstuck
        runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimestopstuck
        summary: '{{ $labels.name }} was stopped, and still holds its GPUs.'
      expr: max by (name) (fairtime_stop_overdue) > 0
      for: 5m
      labels:
        severity: warning
    - alert: FairtimeRepeatedStops
      annotations:
        runbook: docs/tasks/runbook.md#fairtimerepeatedstops
        runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimerepeatedstops
        summary: '{{ $labels.name }} was stopped at least {{ $value }} times in an
          hour.'
      expr: max by (name) (last_over_time(fairtime_job_stops[10m]) - min_over_time(fairtime_job_stops[1h]))
        >= 5
      labels:
        severity: warning
    - alert: FairtimeAdmittedWithoutPods
      annotations:
        runbook: docs/tasks/runbook.md#fairtimeadmittedwithoutpods
        runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimeadmittedwithoutpods
        summary: '{{ $labels.name }} holds GPUs, and none of its pods runs.'
      expr: max by (name) (fairtime_admitted_without_pods) > 0
      for: 5m
      labels:
        severity: warning
    - alert: FairtimeReservedStartMissed
      annotations:
        runbook: docs/tasks/runbook.md#fairtimereservedstartmissed
        runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimereservedstartmissed
        summary: '{{ $labels.name }} is {{ $value | humanizeDuration }} past its reserved
          start.'
      expr: |
        max by (pool, name) (fairtime_reserved_start_late_seconds) > 600
        unless on () fairtime_paused == 1 unless on () fairtime_bypassed == 1
      labels:
        severity: warning
    - alert: FairtimeReservationNotWhole
      annotations:
        runbook: docs/tasks/runbook.md#fairtimereservationnotwhole
        runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimereservationnotwhole
        summary: The dated reservation {{ $labels.name }} will not have all of its
          GPUs in pool {{ $labels.pool }} in time.
      expr: max by (pool, name) (fairtime_reservation_not_whole) == 1
      for: 5m
      labels:
        severity: warning
    - alert: FairtimeDrainOverdue
      annotations:
        runbook: docs/tasks/runbook.md#fairtimedrainoverdue
        runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimedrainoverdue
        summary: The sick host {{ $labels.node }} should be empty by now.
      expr: max by (pool, node) (fairtime_drain_overdue) > 0
      for: 5m
      labels:
        severity: warning
    - alert: FairtimeDrainBrakeOn
      annotations:
        runbook: docs/tasks/runbook.md#fairtimedrainbrakeon
        runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimedrainbrakeon
        summary: So many hosts of pool {{ $labels.pool }} look sick that no more of
          them drain.
      expr: max by (pool) (fairtime_drain_brake) == 1
      for: 5m
      labels:
        severity: critical
    - alert: FairtimeFaultsUnreadable
      annotations:
        runbook: docs/tasks/runbook.md#fairtimefaultsunreadable
        runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimefaultsunreadable
        summary: fairtime cannot read alerts, so hosts neither drain for them nor
          return.
      expr: min(fairtime_alerts_current) == 0
      for: 15m
      labels:
        severity: warning
    - alert: FairtimeFaultOnUnknownHost
      annotations:
        runbook: docs/tasks/runbook.md#fairtimefaultonunknownhost
        runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#fairtimefaultonunknownhost
        summary: '{{ $labels.alert }} fires for the host ''{{ $labels.host }}'', which
          fits no one Node.'
      expr: max by (alert, host) (fairtime_alert_unknown_host) > 0
      for: 5m
      labels:
        severity: warning
  - name: fairtime-gpu-faults
    rules:
    - expr: |
        max without (
          err_code, err_msg, hpc_job, pod_uid,
          namespace, pod, container, exported_namespace, exported_pod, exported_container
        ) (DCGM_FI_DEV_XID_ERRORS)
      record: gpu:dcgm_xid:last
    - expr: |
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
      record: gpu:dcgm_xid_fatal:latched
    - alert: GpuXidFatal
      annotations:
        runbook: docs/tasks/runbook.md#gpuxidfatal
        runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#gpuxidfatal
        summary: GPU {{ $labels.gpu }} reported XID {{ $value }}, and needs a reset
          or a repair.
      expr: gpu:dcgm_xid_fatal:latched > 0
      labels:
        severity: warning
        xid: '{{ $value }}'
    - alert: GpuRowRemapFailed
      annotations:
        runbook: docs/tasks/runbook.md#gpurowremapfailed
        runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#gpurowremapfailed
        summary: GPU {{ $labels.gpu }} could not remap a failing row of memory, and
          needs replacing.
      expr: |
        max without (
          hpc_job, pod_uid, namespace, pod, container, exported_namespace, exported_pod, exported_container
        ) (DCGM_FI_DEV_ROW_REMAP_FAILURE) > 0
      labels:
        severity: warning
    - alert: GpuXidSuspect
      annotations:
        runbook: docs/tasks/runbook.md#gpuxidsuspect
        runbook_url: https://git.example.com/fairtime/docs/tasks/runbook.md#gpuxidsuspect
        summary: GPU {{ $labels.gpu }} reported XID {{ $value }}, which may be a hardware
          fault.
      expr: |
        gpu:dcgm_xid:last == 63 or gpu:dcgm_xid:last == 92 or gpu:dcgm_xid:last == 94
        or gpu:dcgm_xid:last == 109 or gpu:dcgm_xid:last == 121
      labels:
        severity: info
        xid: '{{ $value }}'
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  labels:
    app.kubernetes.io/name: fairtime
    release: kube-prometheus-stack
  name: fairtime
  namespace: fairtime-system
spec:
  endpoints:
  - honorLabels: true
    interval: 30s
    path: /metrics
    port: metrics
  selector:
    matchLabels:
      app.kubernetes.io/name: fairtime
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-default-user
spec:
  failurePolicy: Ignore
  matchConditions:
  - expression: '!object.metadata.?annotations[?''fairtime.dev/user''].hasValue()'
    name: names-nobody
  - expression: request.operation == 'CREATE' || oldObject.metadata.?annotations[?'fairtime.dev/user'].hasValue()
    name: new-or-had-a-user
  - expression: params.spec.budgets.exists(budget, request.namespace in budget.?namespaces.orValue([]))
    name: in-a-budgeted-namespace
  - expression: |-
      !(request.operation == 'CREATE' && has(object.metadata.ownerReferences) &&

        authorizer.group(request.resource.group).resource(request.resource.resource).check('create').allowed())
    name: not-made-by-a-controller
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - pods
    - apiGroups:
      - apps
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - deployments
      - replicasets
      - statefulsets
    - apiGroups:
      - batch
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - cronjobs
      - jobs
    - apiGroups:
      - jobset.x-k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - jobsets
    - apiGroups:
      - kubeflow.org
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - jaxjobs
      - mpijobs
      - paddlejobs
      - pytorchjobs
      - tfjobs
      - xgboostjobs
    - apiGroups:
      - leaderworkerset.x-k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - leaderworkersets
    - apiGroups:
      - ray.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - rayclusters
      - rayjobs
      - rayservices
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - sparkapplications
    - apiGroups:
      - trainer.kubeflow.org
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - trainjobs
    - apiGroups:
      - workload.codeflare.dev
      apiVersions:
      - '*'
      operations:
      - CREATE
      - UPDATE
      resources:
      - appwrappers
  mutations:
  - jsonPatch:
      expression: |-
        has(object.metadata.annotations)

          ? [JSONPatch{op: 'add', path: '/metadata/annotations/fairtime.dev~1user', value: variables.user}]
          : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {'fairtime.dev/user': variables.user}}]
    patchType: JSONPatch
  paramKind:
    apiVersion: fairtime.dev/v1alpha1
    kind: BudgetTree
  reinvocationPolicy: Never
  variables:
  - expression: |-
      [dyn(object), dyn(oldObject)].map(whole, whole == null ? [] :
        [whole, dyn(whole.?spec[?(request.kind.kind == 'TrainingRuntime' ? 'template' : 'jobTemplate')].orValue({}))] +
        whole.?spec.?components.orValue([]).map(each, each.?template.orValue({})) +
        whole.?spec.?runtimePatches.orValue([]).map(each, each.?trainingRuntimeSpec.?template.orValue({})))
    name: jobs
  - expression: |-
      variables.jobs.map(jobs, jobs.map(job, [dyn(job.?spec.orValue({}))].map(spec,
        [spec.?rayClusterSpec.or(spec.?rayClusterConfig).orValue(spec)].map(ray,
          [
            optional.of(dyn(job)), spec.?template, spec.?submitterPodTemplate,
            spec.?leaderWorkerTemplate.?leaderTemplate, spec.?leaderWorkerTemplate.?workerTemplate,
            spec.?driver.?template, spec.?executor.?template, ray.?headGroupSpec.?template
          ] +
          ray.?workerGroupSpecs.orValue([]).map(each, each.?template) +
          spec.?replicatedJobs.orValue([]).map(each, each.?template) +
          spec.?replicatedJobs.orValue([]).map(each, each.?template.?spec.?template) +
          spec.filter(field, field.endsWith('ReplicaSpecs'))
            .map(field, spec[field].map(role, spec[field][role].?template))[?0].orValue([]) +
          ([?spec.?driver, ?spec.?executor, ?ray.?headGroupSpec] + ray.?workerGroupSpecs.orValue([]))
            .map(each, optional.of(dyn({'metadata': each, 'spec': each})))
        )[0]
      )[0].filter(found, found.hasValue()).map(found, found.value())))
    name: parts
  - expression: variables.parts.map(jobs, jobs.map(job, job.filter(part, part.?metadata.hasValue()).map(part,
      part.metadata)))
    name: metadata
  - expression: |-
      variables.metadata.map(jobs, jobs.map(job, job.map(meta,
        (
          meta.?annotations.orValue({}).filter(key, key.startsWith('fairtime.dev/') ||
            key.startsWith('kueue.x-k8s.io/podset-') || key == 'kueue.x-k8s.io/elastic-job'
          ).map(key, key + ' ' + strings.quote(meta.annotations[key])) +
          ['kueue.x-k8s.io/queue-name']
            .filter(key, meta.?labels[?key].orValue('') != '').map(key, key + ' ' + strings.quote(meta.labels[key]))
        ).join('\n')
      ).join('\n')).join('\n').split('\n').filter(line, line != ''))
    name: lines
  - expression: |-
      variables.lines[0].map(line, {
        'line': line,
        'key': line.substring(0, line.indexOf(' ')),
        'value': line.substring(line.indexOf(' ') + 2, size(line) - 1)
      })
    name: settings
  - expression: variables.settings.filter(each, !(each.line in variables.lines[1]))
    name: changed
  - expression: r'^(0|([0-9]{1,9}(\.[0-9]{1,9})?[dhms]){1,4})$'
    name: durationPattern
  - expression: |-
      variables.metadata[request.operation == 'UPDATE' ? 1 : 0].map(job,

        job.filter(meta, 'fairtime.dev/user' in meta.?annotations.orValue({}))
          .map(meta, string(meta.annotations['fairtime.dev/user']))
      ).filter(names, size(names) > 0)[?0][?0].orValue(string(request.userInfo.username))
    name: user
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  labels:
    app.kubernetes.io/name: fairtime
  name: fairtime-default-user
spec:
  paramRef:
    parameterNotFoundAction: Allow
    selector: {}
  policyName: fairtime-default-user
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fairtime-watchdog
  namespace: fairtime-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fairtime-watchdog
  namespace: fairtime-system
rules:
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - fairtime
  resources:
  - leases
  verbs:
  - get
  - update
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - get
  - list
  - create
  - patch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - delete
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: fairtime-watchdog
rules:
- apiGroups:
  - fairtime.dev
  resources:
  - budgettrees
  verbs:
  - list
- apiGroups:
  - ""
  resources:
  - namespaces
  - nodes
  verbs:
  - list
- apiGroups:
  - resource.k8s.io
  resources:
  - deviceclasses
  - resourceclaims
  - resourceclaimtemplates
  - resourceslices
  verbs:
  - list
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - admissionchecks
  - localqueues
  - resourceflavors
  - topologies
  verbs:
  - get
  - list
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - clusterqueues
  - cohorts
  - workloads
  verbs:
  - list
  - patch
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - workloads/status
  verbs:
  - patch
- apiGroups:
  - fairtime.dev
  resources:
  - budgettrees/status
  verbs:
  - patch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - get
  - list
  - patch
- apiGroups:
  - kueue.x-k8s.io
  - scheduling.k8s.io
  resources:
  - workloadpriorityclasses
  - priorityclasses
  verbs:
  - get
- apiGroups:
  - apps
  resources:
  - deployments
  - replicasets
  - statefulsets
  verbs:
  - get
- apiGroups:
  - batch
  resources:
  - cronjobs
  - jobs
  verbs:
  - get
- apiGroups:
  - jobset.x-k8s.io
  resources:
  - jobsets
  verbs:
  - get
- apiGroups:
  - kubeflow.org
  resources:
  - jaxjobs
  - mpijobs
  - paddlejobs
  - pytorchjobs
  - tfjobs
  - xgboostjobs
  verbs:
  - get
- apiGroups:
  - leaderworkerset.x-k8s.io
  resources:
  - leaderworkersets
  verbs:
  - get
- apiGroups:
  - ray.io
  resources:
  - rayclusters
  - rayjobs
  - rayservices
  verbs:
  - get
- apiGroups:
  - sparkoperator.k8s.io
  resources:
  - sparkapplications
  verbs:
  - get
- apiGroups:
  - trainer.kubeflow.org
  resources:
  - trainjobs
  verbs:
  - get
- apiGroups:
  - workload.codeflare.dev
  resources:
  - appwrappers
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fairtime-watchdog
  namespace: fairtime-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: fairtime-watchdog
subjects:
- kind: ServiceAccount
  name: fairtime-watchdog
  namespace: fairtime-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: fairtime-watchdog
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: fairtime-watchdog
subjects:
- kind: ServiceAccount
  name: fairtime-watchdog
  namespace: fairtime-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  labels:
    app.kubernetes.io/name: fairtime-watchdog
  name: fairtime-watchdog
  namespace: fairtime-system
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: fairtime-watchdog
  strategy:
    type: Recreate
  template:
    metadata:
      labels:
        app.kubernetes.io/name: fairtime-watchdog
    spec:
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: fairtime
              topologyKey: kubernetes.io/hostname
            weight: 100
      containers:
      - args:
        - watchdog
        - --namespace=$(POD_NAMESPACE)
        command:
        - fairtime
        env:
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        image: fairtime:0.2.0
        imagePullPolicy: IfNotPresent
        name: watchdog
        resources:
          limits:
            memory: 2Gi
          requests:
            cpu: 10m
            memory: 128Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /tmp
          name: tmp
      enableServiceLinks: false
      priorityClassName: fairtime-controller
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      serviceAccountName: fairtime-watchdog
      volumes:
      - emptyDir:
          medium: Memory
          sizeLimit: 16Mi
        name: tmp
