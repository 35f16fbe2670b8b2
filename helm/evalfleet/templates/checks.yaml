{{- /* Values that are wrong only together. The schema checks each alone. */}}
{{- $tls := .Values.tls }}
{{- $blobs := .Values.blobs | default dict }}
{{- if and $tls.mutual (not $tls.enabled) }}
{{- fail "tls.enabled: expected true, since tls.mutual is" }}
{{- end }}
{{- if and $tls.existingClientSecret (not $tls.mutual) }}
{{- fail "tls.mutual: expected true, since tls.existingClientSecret is set" }}
{{- end }}
{{- if and $tls.mutual $tls.existingSecret (not $tls.existingClientSecret) }}
{{- fail "tls.existingClientSecret: expected a Secret, since the chart cannot sign with the authority in tls.existingSecret" }}
{{- end }}
{{- if and $blobs.url $blobs.existingClaim }}
{{- fail "blobs: expected url or existingClaim, got both" }}
{{- end }}
{{- if and $blobs.existingSecret (not $blobs.url) }}
{{- fail "blobs.url: expected s3://BUCKET/PREFIX, since blobs.existingSecret is set" }}
{{- end }}
{{- if and (ne (include "evalfleet.tenantsKey" .) "tenants.json") (not .Values.tenants.existingSecret) }}
{{- fail "tenants.existingSecret: expected a Secret, since tenants.key is set" }}
{{- end }}
