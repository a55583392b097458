# Generated. Do not edit; run: python -m fairtime.budget.crd > manifests/crd.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: budgettrees.fairtime.dev
spec:
  group: fairtime.dev
  scope: Cluster
  names:
    kind: BudgetTree
    singular: budgettree
    plural: budgettrees
    shortNames:
    - bt
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Revision
      type: string
      jsonPath: .status.revision
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: Budgets of GPU time for teams. Check a file with `fairtime validate` before applying
          it.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
            properties:
              name:
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
          spec:
            description: The pools of GPUs, and who is owed what share of them.
            properties:
              pools:
                description: Every pool is shared out by the same budgets. The first is the default. Labels
                  or taints must tell them apart.
                items:
                  description: A set of hosts whose GPUs are shared out together.
                  properties:
                    name:
                      description: A job reaches this pool through the queue `<team>.<name>`.
                      maxLength: 22
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    nodeLabels:
                      description: The pool is the nodes that carry all of these labels. Its capacity
                        is read from the healthy ones.
                      maxProperties: 8
                      minProperties: 1
                      additionalProperties:
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                        type: string
                      type: object
                      x-kubernetes-validations:
                      - message: each key must be a label key
                        rule: self.all(key, key.matches(r'^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                    tolerations:
                      description: The taints of the pool's nodes. The pods of its jobs are given these
                        tolerations.
                      items:
                        description: A taint that the pool's nodes carry.
                        properties:
                          key:
                            maxLength: 317
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                            type: string
                          value:
                            description: Left out, any value is tolerated.
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                            type: string
                          effect:
                            description: Left out, any effect is tolerated.
                            enum:
                            - NoSchedule
                            - PreferNoSchedule
                            - NoExecute
                            type: string
                        required:
                        - key
                        type: object
                      maxItems: 8
                      type: array
                    resource:
                      description: The resource that the nodes offer as GPUs, or `none` for a pool with
                        no GPUs. By default nvidia.com/gpu.
                      maxLength: 253
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?|none)$
                      type: string
                    deviceClass:
                      description: 'If jobs claim the pool''s GPUs through DRA, their DeviceClass, such
                        as gpu.nvidia.com. `resource` is then the

                        name that Kueue''s deviceClassMappings give that class.'
                      maxLength: 253
                      pattern: ^(?:[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)$
                      type: string
                    perCard:
                      description: How many of the resource make a whole card, for MIG's single strategy,
                        time-slicing or vGPU. By default 1.
                      maximum: 1024
                      minimum: 1
                      type: integer
                    migProfiles:
                      description: 'For MIG''s mixed strategy, in place of `resource`: the profiles on
                        offer, such as 1g.10gb.'
                      items:
                        maxLength: 32
                        pattern: ^([1-7])g\.([0-9]{1,4})gb([.+-][a-z.]{1,12})?$
                        type: string
                      maxItems: 16
                      type: array
                      x-kubernetes-list-type: set
                    cardMemoryGb:
                      description: The memory of a whole card. With it, a MIG profile with extra memory,
                        such as 1g.20gb, is charged for that.
                      maximum: 10000
                      minimum: 1
                      type: integer
                    topology:
                      description: 'The node labels of its blocks, racks or NVLink domains, the widest
                        first. The host is implied. A node that lacks

                        one of them takes no new job.'
                      items:
                        maxLength: 317
                        pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                        type: string
                      maxItems: 15
                      type: array
                    maxMinRuntime:
                      description: 'The longest protection that a job may ask for in this pool, whatever
                        its budget allows. By default the

                        policy''s.'
                      maxLength: 80
                      pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?[dhms]){1,4})$
                      type: string
                      x-kubernetes-validations:
                      - message: must be longer than zero
                        rule: self.matches('[1-9]')
                    costPerGpuHour:
                      description: What a whole card costs for an hour, in any currency. With it, reports
                        show money.
                      maximum: 1000000
                      minimum: 0
                      type: number
                    shared:
                      description: 'Counts a team''s usage over all shared pools, in every cluster that
                        follows this file. An hour weighs its pool''s

                        costPerGpuHour, or all weigh the same if none has one.'
                      type: boolean
                    autoscaling:
                      description: Makes it a pool that grows. Left out, fairtime shares out the hosts
                        that it finds, and asks for none.
                      properties:
                        maxHosts:
                          description: The pool's largest size. With 0 it asks for no more.
                          maximum: 5000
                          minimum: 0
                          type: integer
                        hostResources:
                          description: 'What a new host has left for jobs, after its DaemonSets: its GPUs,
                            cpu and memory, and whatever else jobs ask

                            for, such as ephemeral-storage.'
                          maxProperties: 32
                          additionalProperties:
                            maxLength: 17
                            minimum: 1
                            pattern: ^([1-9][0-9]{0,14})(m|Ti|T|Gi|G|Mi|M|Ki)?$
                            x-kubernetes-int-or-string: true
                          type: object
                        hostLabels:
                          description: 'More labels that a new host must have, such as its zone. A job
                            whose selector or volume needs a label gets new

                            hosts only if that is here or in nodeLabels.'
                          maxProperties: 32
                          additionalProperties:
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                            type: string
                          type: object
                      required:
                      - maxHosts
                      - hostResources
                      type: object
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
                - message: 'pools overlap: one pool''s nodeLabels are all among another''s, and their
                    tolerations are the same'
                  rule: self.all(a, self.all(b, a.name == b.name || has(a.tolerations) != has(b.tolerations)
                    || has(a.tolerations) && a.tolerations != b.tolerations || a.nodeLabels.exists(key,
                    !(key in b.nodeLabels) || b.nodeLabels[key] != a.nodeLabels[key])))
              budgets:
                description: The departments and teams, as a flat list in which each names its parent.
                items:
                  description: A department or, when no budget names it as parent, a team.
                  properties:
                    name:
                      description: Unique in the tree. A team's name is also the name of its queue.
                      maxLength: 40
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                      x-kubernetes-validations:
                      - message: '''spare'' is the queue for spare jobs'
                        rule: self != 'spare'
                    share:
                      description: Its weight among its siblings, such as 3, 0.25 or 25%. Either all siblings
                        use % or none does.
                      maximum: 1000000000
                      minimum: 0
                      not:
                        maxLength: 0
                        maximum: 0
                        minLength: 1
                        minimum: 1
                      pattern: ^[0-9]{1,9}(\.[0-9]{1,9})?( ?%)?$
                      x-kubernetes-preserve-unknown-fields: true
                    poolShares:
                      description: Its share in the pools where that differs from `share`.
                      maxProperties: 32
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
                      type: object
                    maxGpus:
                      description: The most GPUs that it may hold at once in each pool. Spare jobs are
                        exempt. By default there is no limit.
                      maximum: 10000000
                      minimum: 0
                      type: integer
                    poolMaxGpus:
                      description: Its limit in the pools where that differs from `maxGpus`.
                      maxProperties: 32
                      additionalProperties:
                        maximum: 10000000
                        minimum: 0
                        type: integer
                      type: object
                    poolMonthlyGpuHours:
                      description: 'By pool, the most GPU-hours that it may use in a calendar month, in
                        UTC. A job starts only if its window fits in

                        what is left, and jobs that are past their windows stop when nothing is.'
                      maxProperties: 32
                      additionalProperties:
                        maximum: 1000000000
                        minimum: 0
                        type: number
                      type: object
                    maxGpusPerUser:
                      description: The most GPUs that each of its users may hold at once in each pool.
                        Spare jobs are exempt.
                      maximum: 10000000
                      minimum: 0
                      type: integer
                    maxMinRuntime:
                      description: 'The longest protection that its jobs may ask for, unless their pool
                        has a shorter one of its own. By default

                        its parent''s, and at the top the pool''s or the policy''s.'
                      maxLength: 80
                      pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?[dhms]){1,4})$
                      type: string
                      x-kubernetes-validations:
                      - message: must be longer than zero
                        rule: self.matches('[1-9]')
                    guaranteedGpus:
                      description: 'In each pool, jobs marked fairtime.dev/guaranteed that fit in so many
                        GPUs are never stopped for another job.

                        They are charged like any. Teams only.'
                      maximum: 10000000
                      minimum: 0
                      type: integer
                    poolGuaranteedGpus:
                      description: Its guarantee in the pools where that differs from `guaranteedGpus`.
                      maxProperties: 32
                      additionalProperties:
                        maximum: 10000000
                        minimum: 0
                        type: integer
                      type: object
                    parent:
                      description: The budget that this one is part of. Left out for a top-level budget.
                      maxLength: 40
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                      x-kubernetes-validations:
                      - message: '''spare'' is the queue for spare jobs'
                        rule: self != 'spare'
                    namespaces:
                      description: Where the team's jobs may be submitted. Teams only. Several teams may
                        list the same namespace.
                      items:
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                      maxItems: 256
                      type: array
                      x-kubernetes-list-type: set
                    formerNames:
                      description: What the team was called before, so that it keeps its usage and its
                        running jobs. Teams only.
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
                    queueAliases:
                      description: More names for its queue to its default pool, so that jobs keep the
                        names that they use today. Teams only.
                      items:
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      maxItems: 16
                      type: array
                      x-kubernetes-list-type: set
                    defaultPool:
                      description: The pool that its aliases, and the queue named just like the team,
                        lead to. Teams only. By default the first.
                      maxLength: 22
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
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
              grants:
                description: Share that moves from one budget to another between two dates.
                items:
                  description: Moves share from one budget to another for a time. It starts and ends by
                    itself.
                  properties:
                    start:
                      description: Its first day, in UTC, or an RFC 3339 time.
                      maxLength: 40
                      pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,9})?(Z|[+-][0-9]{2}:[0-9]{2}))?$
                      type: string
                    end:
                      description: Its last day, in UTC, or the RFC 3339 time at which it is over.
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
                    to:
                      description: The budget that gets.
                      maxLength: 40
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                      x-kubernetes-validations:
                      - message: '''spare'' is the queue for spare jobs'
                        rule: self != 'spare'
                    percentOfPool:
                      description: How much moves, in percent of the whole pool.
                      maximum: 100
                      minimum: 0
                      type: number
                    gpus:
                      description: 'Or in GPUs: the part of the pool that so many are at each moment,
                        and at most all that the giver has.'
                      maximum: 10000000
                      minimum: 0
                      type: integer
                    reason:
                      description: What it is for.
                      maxLength: 200
                      minLength: 1
                      type: string
                    pool:
                      description: By default the first.
                      maxLength: 22
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - start
                  - end
                  - from
                  - to
                  - reason
                  type: object
                maxItems: 256
                type: array
              reservations:
                description: GPUs or hosts that are set aside between two times, for a team or for maintenance.
                items:
                  description: Keeps GPUs or hosts for a team between two times, or empties hosts for
                    maintenance. It breaks no window.
                  properties:
                    start:
                      description: Its first day, in UTC, or an RFC 3339 time.
                      maxLength: 40
                      pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,9})?(Z|[+-][0-9]{2}:[0-9]{2}))?$
                      type: string
                    end:
                      description: Its last day, in UTC, or the RFC 3339 time at which it is over.
                      maxLength: 40
                      pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,9})?(Z|[+-][0-9]{2}:[0-9]{2}))?$
                      type: string
                    name:
                      description: Unique among the reservations.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    for:
                      description: The team that gets the GPUs, and pays for them. Left out for maintenance.
                      maxLength: 40
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                      x-kubernetes-validations:
                      - message: '''spare'' is the queue for spare jobs'
                        rule: self != 'spare'
                    gpus:
                      description: How many GPUs it keeps, on the hosts that it names or on any. By default
                        all of those that it names.
                      maximum: 10000000
                      minimum: 1
                      type: integer
                    nodeLabels:
                      description: It names the hosts that carry all of these labels.
                      maxProperties: 8
                      minProperties: 1
                      additionalProperties:
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                        type: string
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
                      description: By default the team's own default if it gives `gpus`, and otherwise
                        each pool with a host that it names.
                      maxLength: 22
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    reason:
                      description: What it is for.
                      maxLength: 200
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
              credits:
                description: GPU time that is given back, as after an outage.
                items:
                  description: Gives GPU time back to a team, in the reports and in its standing.
                  properties:
                    to:
                      description: The team.
                      maxLength: 40
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                      x-kubernetes-validations:
                      - message: '''spare'' is the queue for spare jobs'
                        rule: self != 'spare'
                    gpuHours:
                      description: How much it gets back.
                      minimum: 0
                      exclusiveMinimum: true
                      maximum: 1000000000
                      type: number
                    date:
                      description: The day, in UTC, or the RFC 3339 time of the usage that it makes up
                        for.
                      maxLength: 40
                      pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{1,9})?(Z|[+-][0-9]{2}:[0-9]{2}))?$
                      type: string
                    reason:
                      description: What it is for.
                      maxLength: 200
                      minLength: 1
                      type: string
                    pool:
                      description: By default the team's own default.
                      maxLength: 22
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - to
                  - gpuHours
                  - date
                  - reason
                  type: object
                maxItems: 1024
                type: array
              policy:
                description: How long usage counts and how long jobs are protected. Durations are written
                  like 7d, 90m or 1h30m.
                properties:
                  usageWindow:
                    description: How far back a budget's usage counts. By default 7d.
                    maxLength: 80
                    pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?[dhms]){1,4})$
                    type: string
                    x-kubernetes-validations:
                    - message: must be longer than zero
                      rule: self.matches('[1-9]')
                  maxMinRuntime:
                    description: The longest protection that a job may ask for. By default 8h.
                    maxLength: 80
                    pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?[dhms]){1,4})$
                    type: string
                    x-kubernetes-validations:
                    - message: must be longer than zero
                      rule: self.matches('[1-9]')
                  defaultMinRuntime:
                    description: The protection of a job that names none; 0 makes it a spare job. By default
                      1h, or maxMinRuntime if shorter.
                    maxLength: 80
                    maximum: 0
                    minimum: 0
                    pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?[dhms]){1,4})$
                    x-kubernetes-int-or-string: true
                  debugMinRuntime:
                    description: 'The longest protection that a debug job may ask for; 0 turns debug jobs
                      off. By default 15m, or an eighth of

                      maxMinRuntime if shorter.'
                    maxLength: 80
                    maximum: 0
                    minimum: 0
                    pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?[dhms]){1,4})$
                    x-kubernetes-int-or-string: true
                  debugGpus:
                    description: The most GPUs that a debug job may ask for. Debug jobs go first, up to
                      a limit per team. By default 2.
                    maximum: 1024
                    minimum: 1
                    type: integer
                  idleAfter:
                    description: How long a GPU must do nothing, by dcgm-exporter, to count as idle; 0
                      turns that off. By default 30m.
                    maxLength: 80
                    maximum: 0
                    minimum: 0
                    pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?[dhms]){1,4})$
                    x-kubernetes-int-or-string: true
                  maxGracePeriod:
                    description: 'The longest terminationGracePeriodSeconds that a job may have. The next
                      job waits that long for a stopped one to

                      exit. By default 5m.'
                    maxLength: 80
                    pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?[dhms]){1,4})$
                    type: string
                    x-kubernetes-validations:
                    - message: must be longer than zero
                      rule: self.matches('[1-9]')
                type: object
              health:
                description: What makes a host sick. A sick host takes no new job, and empties as the
                  windows on it end.
                properties:
                  alerts:
                    description: The Prometheus alerts that mean a host is sick; [] for none. By default
                      GpuXidFatal and GpuRowRemapFailed.
                    items:
                      pattern: ^[!-~]([ -~]{0,126}[!-~])?$
                      type: string
                    maxItems: 32
                    type: array
                  conditions:
                    description: The node conditions that mean a host is sick, such as KernelDeadlock
                      or GpuHealthy=False. By default none.
                    items:
                      pattern: ^[A-Za-z0-9][-A-Za-z0-9_./]{0,127}(=(True|False|Unknown))?$
                      type: string
                    maxItems: 32
                    type: array
                  healthyFor:
                    description: How long a drained host must be empty and show no fault before it returns.
                      By default 30m.
                    maxLength: 80
                    pattern: ^(0|([0-9]{1,9}(\.[0-9]{1,9})?[dhms]){1,4})$
                    type: string
                    x-kubernetes-validations:
                    - message: must be longer than zero
                      rule: self.matches('[1-9]')
                  brakeAbove:
                    description: 'When more than this part of a pool''s hosts look sick, no more drain
                      by themselves. One host always may. By

                      default 20%.'
                    pattern: ^(100|[1-9]?[0-9]) ?%$
                    type: string
                type: object
            required:
            - pools
            - budgets
            type: object
          status:
            description: 'Written by the controller: whether this tree is in force, its revision, and
              each budget''s standing.'
            type: object
            x-kubernetes-preserve-unknown-fields: true
            default:
              observedGeneration: -1
        required:
        - spec
        type: object
