# What the policies against cheating share: whose namespaces they cover, who is trusted, and the longest grace period.

- op: add
  path: /spec/paramKind
  value: {apiVersion: fairtime.dev/v1alpha1, kind: BudgetTree}

# With Fail, no pod in the cluster could start while the BudgetTree CRD is missing. So an expression that fails refuses
# nothing: none may fail on what a tenant can send, whether by a missing field or by CEL's cost limit.
- op: add
  path: /spec/failurePolicy
  value: Ignore

- op: add
  path: /spec/matchConditions
  value:
    - name: in-a-budgeted-namespace
      expression: params.spec.budgets.exists(budget, request.namespace in budget.?namespaces.orValue([]))

# May the writer do the same in every namespace? Kueue, fairtime, the controllers of Kubernetes and cluster admins may.
- op: add
  path: /spec/variables/0
  value:
    name: trusted
    expression: >-
      (request.operation == 'UPDATE' ? ['patch', 'update'] : [request.operation.lowerAscii()]).exists(verb,
        authorizer.group(request.resource.group).resource(request.resource.resource)
          .subresource(request.?subResource.orValue('')).check(verb).allowed())

- op: add
  path: /spec/variables/1
  value:
    name: maxGracePeriod
    expression: string(params.spec.?policy.?maxGracePeriod.orValue('5m'))

# Seconds are spelt out, because duration() in CEL knows no days.
- op: add
  path: /spec/variables/2
  value:
    name: maxGraceSeconds
    expression: >-
      int(variables.maxGracePeriod.findAll('[0-9.]+[dhms]', 4).map(part,
        double(part.find('[0-9.]+')) * {'d': 86400.0, 'h': 3600.0, 'm': 60.0, 's': 1.0}[part.find('[dhms]')]).sum())
