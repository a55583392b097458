# What exists already is not judged, so that a lower limit never keeps Kueue from stopping it.
- op: add
  path: /spec/matchConditions/0
  value: {name: new, expression: request.operation == 'CREATE'}
