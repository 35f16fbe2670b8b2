{{- $autoscaling := .Values.autoscaling }}
{{- if and (include "evalfleet.enabled" .) (eq $autoscaling.mode "builtin") $autoscaling.markIdlePods }}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- fail (printf "autoscaling.markIdlePods: expected Kubernetes 1.30 or later, got %s" .Capabilities.KubeVersion.Version) }}
{{- end }}
{{- /* These objects have no namespace, so their name has it. */}}
{{- $name := printf "%s-autoscaler.%s" (include "evalfleet.name" .) .Release.Namespace }}
{{- $user := printf "system:serviceaccount:%s:%s" .Release.Namespace (include "evalfleet.autoscalerAccount" .) }}
# Narrows the autoscaler's right to patch pods to one annotation on this release's evaluators.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "evalfleet.selector" (list . "autoscaler") | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}
  matchConditions:
    - name: autoscaler
      expression: request.userInfo.username == {{ quote $user }}
  variables:
    - {name: before, expression: "oldObject.metadata.?annotations.orValue({})"}
    - {name: after, expression: "object.metadata.?annotations.orValue({})"}
  validations:
    - message: the autoscaler may change only its own release's evaluators
      expression: >-
        {{- range $label, $value := include "evalfleet.selector" (list . "evaluator") | fromYaml }}
        oldObject.metadata.?labels[?{{ quote $label }}].orValue("") == {{ quote $value }} &&
        {{- end }}
        true
    - message: the autoscaler may change only a pod's deletion cost
      expression: >-
        object.spec == oldObject.spec
        {{- range list "labels" "finalizers" "ownerReferences" }}
        && object.metadata.?{{ . }} == oldObject.metadata.?{{ . }}
        {{- end }}
        && [variables.before, variables.after].all(annotations, annotations.all(name,
          name == "controller.kubernetes.io/pod-deletion-cost"
          || variables.before[?name] == variables.after[?name]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "evalfleet.selector" (list . "autoscaler") | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
