# What is wrong whatever the budgets say. scope.patch.yaml adds what it matches, and the variables that it starts from.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fairtime-syntax
spec:
  variables:
    # The last two are not for people to set: they tell pods when their window ends, and when they will stop.
    - name: unknown
      expression: >-
        variables.changed.filter(each, each.key.startsWith('fairtime.dev/') && !(each.key.split('/')[1] in [
          'min-runtime', 'resumable', 'deadline', 'expected-runtime', 'notice', 'guaranteed', 'user', 'priority',
          'pools', 'extend-until', 'protected-until', 'stop-at']))
    - name: badDurations
      expression: >-
        variables.changed.filter(each,
          each.key in ['fairtime.dev/min-runtime', 'fairtime.dev/expected-runtime', 'fairtime.dev/notice'] &&
          !each.value.matches(variables.durationPattern))
    - name: badBooleans
      expression: >-
        variables.changed.filter(each,
          each.key in ['fairtime.dev/resumable', 'fairtime.dev/guaranteed'] && !(each.value in ['true', 'false']))
    - name: badNumbers
      expression: >-
        variables.changed.filter(each, each.key == 'fairtime.dev/priority' && !each.value.matches(r'^[+-]?[0-9]{1,9}$'))
    - name: badLists
      expression: >-
        variables.changed.filter(each,
          each.key == 'fairtime.dev/pools' && !each.value.matches(r'^ *[a-z0-9-]+ *(, *[a-z0-9-]+ *)*$'))
    # Values are quoted by now, so a backslash comes before a quote, a backslash, or the letter for a control character.
    - name: badNames
      expression: >-
        variables.changed.filter(each,
          each.key == 'fairtime.dev/user' && !each.value.matches(r'^([^\\\p{Cc}]|\\["\\]){1,512}$'))
    # timestamp() fails on 30 February, and a failure refuses nothing: so count the days from the first of the month.
    - name: badTimes
      expression: >-
        variables.changed.filter(each, each.key in ['fairtime.dev/deadline', 'fairtime.dev/extend-until'] && !(
          each.value.matches(
            r'^[1-9][0-9]{3}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])' +
            r'T([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') &&
          [int(each.value.substring(8, 10))].all(day, day ==
            (timestamp(each.value.substring(0, 8) + '01T00:00:00Z') + duration(string(24 * (day - 1)) + 'h')).getDate())))
  validations:
    # `message` is shown when a value is too long to quote.
    - expression: size(variables.unknown) == 0
      messageExpression: >-
        variables.unknown[0].key + ' is not an annotation that fairtime knows, so it is probably misspelt: ' +
        'use min-runtime, resumable, deadline, expected-runtime, notice, guaranteed, user, priority, pools or extend-until'
    - expression: size(variables.badDurations) == 0
      message: a fairtime.dev/ annotation is not a duration; write a number with its unit, such as 30m, 4h or 1h30m
      messageExpression: >-
        variables.badDurations[0].line + ' is not a duration: write a number with its unit, such as 30m, 4h or 1h30m'
    - expression: size(variables.badBooleans) == 0
      message: fairtime.dev/resumable and fairtime.dev/guaranteed must be "true" or "false"
      messageExpression: >-
        variables.badBooleans[0].line + ' is neither true nor false: write "true" or "false", in lower case'
    - expression: size(variables.badNumbers) == 0
      message: fairtime.dev/priority is not a whole number; write up to 9 digits, such as "10" or "-1"
      messageExpression: >-
        variables.badNumbers[0].line + ' is not a whole number: write up to 9 digits, such as "10" or "-1"'
    - expression: size(variables.badLists) == 0
      message: fairtime.dev/pools is not a list of pools; write their names with commas between, such as "owned,rented"
    - expression: size(variables.badNames) == 0
      message: >-
        fairtime.dev/user is not a name of 1 to 512 characters on one line:
        write the one that `kubectl auth whoami` shows, or remove it
    - expression: size(variables.badTimes) == 0
      message: fairtime.dev/deadline and fairtime.dev/extend-until must be RFC 3339 times, such as 2030-01-31T17:00:00Z
      messageExpression: >-
        variables.badTimes[0].line + ' is not an RFC 3339 time: ' +
        'write a date, a time and a zone, such as 2030-01-31T17:00:00Z or 2030-01-31T09:00:00-08:00'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fairtime-syntax
spec:
  policyName: fairtime-syntax
  validationActions: [Deny]
