{{- /*
Whoever scales a Deployment may own its `replicas` from then on, even an autoscaler that is gone, and
Helm 4 refuses to change a field that another owns. So before an upgrade gives such a pool another
fixed size, a hook of the same name takes the Deployment away, and the upgrade makes it anew.
*/}}
{{- if and (include "evalfleet.enabled" .) (semverCompare ">=4.0.0-0" .Capabilities.HelmVersion.Version) }}
{{- range $name, $pool := include "evalfleet.pools" . | fromJson }}
{{- if $pool.fixed }}
{{- $live := lookup "apps/v1" "Deployment" $.Release.Namespace $pool.deployment }}
{{- $scaled := false }}
{{- range ($live.metadata).managedFields }}
{{- if eq (get . "subresource") "scale" }}{{ $scaled = true }}{{ end }}
{{- end }}
{{- if and $scaled (ne (int $live.spec.replicas) (int $pool.replicas)) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "evalfleet.metadata" (list $ "evaluator" (print "pool-" $name)) | nindent 2 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  replicas: 0
  {{- pick $live.spec "selector" "template" | toYaml | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
