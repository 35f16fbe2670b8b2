{{- define "evalfleet.tenantsKey" -}}
{{ (.Values.tenants).key | default "tenants.json" }}
{{- end }}

{{/* Takes (list $ SPEC) of a scheduler's pod, whose variables `env` may have replaced. */}}
{{- define "evalfleet.checkServesTenants" -}}
{{- $ := first . }}
{{- range $variable := (first (last .).containers).env }}
  {{- $given := .value | default "" | toString }}
  {{- if .valueFrom }}
  {{- else if and (eq .name "EVALFLEET_EVALUATOR_TOKEN") (not (trim $given)) }}
    {{- fail "env: expected a token in the schedulers' EVALFLEET_EVALUATOR_TOKEN, got none. With tenants.existingSecret, a team could otherwise report fitness" }}
  {{- else if and (eq .name "EVALFLEET_POOL") (eq $.Values.autoscaling.mode "builtin") }}
    {{- range keys $.Values.pools | sortAlpha }}
      {{- if not (has . (regexSplit "[,\\s]+" $given -1)) }}
        {{- fail (printf "env: expected the pool %s in the schedulers' EVALFLEET_POOL, got %q. With tenants.existingSecret, the autoscaler would not see the teams' jobs there" . $given) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes (list $ SPEC) of any other pod. It may use the Secret's other keys. */}}
{{- define "evalfleet.checkLacksTenants" -}}
{{- $ := first . }}
{{- $spec := last . }}
{{- $container := first $spec.containers }}
{{- $secret := $.Values.tenants.existingSecret }}
{{- $key := include "evalfleet.tenantsKey" $ }}
{{- $refusal := printf "tenants.existingSecret: expected a Secret that only the schedulers read whole, since it has every team's tokens, got %s, which the %s container also has" $secret $container.name }}
{{- range $container.envFrom }}
  {{- if eq (dig "secretRef" "name" "" .) $secret }}{{ fail (print $refusal " in envFrom") }}{{ end }}
{{- end }}
{{- range $spec.volumes }}
  {{- if eq (dig "secret" "secretName" "" .) $secret }}
    {{- $volume := .name }}
    {{- /* With no items, a volume has every key. */}}
    {{- range .secret.items | default (list (dict "key" $key)) }}
      {{- if eq .key $key }}{{ fail (print $refusal " as the volume " $volume) }}{{ end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
