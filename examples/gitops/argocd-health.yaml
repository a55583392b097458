# Teaches Argo CD to read a BudgetTree's status. Without it, even an invalid tree counts as healthy. Merge it with:
#   kubectl --namespace argocd patch configmap argocd-cm --patch-file argocd-health.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.fairtime.dev_BudgetTree: |
    local status = obj.status or {}
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local ready, turns = conditions.Ready, conditions.TakingTurns

    if ready == nil or status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "fairtime has not seen this version yet."}
    elseif conditions.Stalled ~= nil then
      return {status = "Degraded", message = ready.message}
    elseif ready.status ~= "True" then
      return {status = "Progressing", message = ready.message}
    elseif turns ~= nil and turns.status == "False" then
      return {status = "Suspended", message = turns.message}
    end
    return {status = "Healthy", message = ready.message}
