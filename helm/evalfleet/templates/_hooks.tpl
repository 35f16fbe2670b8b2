{{/* Takes (list $ VALUES POD), where POD is YAML. Adds what `allPods` asks for, and then VALUES. */}}
{{- define "evalfleet.withHooks" -}}
{{- $ := first . }}
{{- $pod := fromYaml (last .) }}
{{- with $pod.Error }}{{ fail . }}{{ end }}
{{- $container := first $pod.spec.containers }}
{{- $ownLabels := omit $pod.metadata.labels "app.kubernetes.io/version" | keys }}
{{- $ownAccount := $pod.spec.serviceAccountName }}
{{- range $hooks := list $.Values.allPods (index . 1) | compact | deepCopy }}
  {{- range $name, $value := $hooks.podLabels }}
    {{- if has $name $ownLabels }}
      {{- fail (printf "podLabels: expected none by which the chart selects pods, got %s" $name) }}
    {{- end }}
    {{- $_ := set $pod.metadata.labels $name $value }}
  {{- end }}
  {{- with $hooks.podAnnotations }}
    {{- $_ := mergeOverwrite $pod.metadata (dict "annotations" .) }}
  {{- end }}
  {{- with $hooks.priorityClassName }}{{ $_ := set $pod.spec "priorityClassName" . }}{{ end }}
  {{- with $hooks.serviceAccountName }}{{ $_ := set $pod.spec "serviceAccountName" ($ownAccount | default .) }}{{ end }}
  {{- with $hooks.envFrom }}{{ $_ := set $container "envFrom" (concat ($container.envFrom | default list) .) }}{{ end }}
  {{- range $hooks.initContainers }}
    {{- $_ := set . "securityContext" (.securityContext | default $container.securityContext) }}
  {{- end }}
  {{- include "evalfleet.addEntries" (list $container $hooks "env" "name") }}
  {{- include "evalfleet.addEntries" (list $container $hooks "volumeMounts" "mountPath") }}
  {{- include "evalfleet.addEntries" (list $pod.spec $hooks "volumes" "name") }}
  {{- include "evalfleet.addEntries" (list $pod.spec $hooks "initContainers" "name") }}
{{- end }}
{{- if ($.Values.tenants).existingSecret }}
  {{- $check := eq $container.name "scheduler" | ternary "evalfleet.checkServesTenants" "evalfleet.checkLacksTenants" }}
  {{- include $check (list $ $pod.spec) }}
{{- end }}
{{- toYaml $pod }}
{{- end }}

{{/*
Takes (list OBJECT HOOKS LIST KEY), and appends the hooks' LIST to the object's. An entry replaces
any with the same KEY, because server-side apply refuses a list that has two.
*/}}
{{- define "evalfleet.addEntries" -}}
{{- $object := first . }}
{{- $list := index . 2 }}
{{- $key := last . }}
{{- range $entry := get (index . 1) $list | default list }}
  {{- $others := list }}
  {{- range get $object $list | default list }}
    {{- if ne (get . $key) (get $entry $key) }}{{ $others = append $others . }}{{ end }}
  {{- end }}
  {{- $_ := set $object $list (append $others $entry) }}
{{- end }}
{{- end }}
