{{- $s := include "clew.settings" . | fromJson }}
{{- $objects := include "clew.objects" (list . $s "definitions" "all") | fromJson }}
{{- $enabled := ne (toJson $s.values.base.enableCRDTemplates) "false" }}
{{- range $key, $definition := $objects }}
  {{- /* Deleting one would delete every resource of its kind. */}}
  {{- $_ := set $definition.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
  {{- /* One that is Istio's, or another revision's, is used as it is. */}}
  {{- $live := lookup $definition.apiVersion $definition.kind "" $definition.metadata.name }}
  {{- $marks := dig "metadata" "annotations" dict $live }}
  {{- $isOurs := and (eq (get $marks "meta.helm.sh/release-name") $.Release.Name) (eq (get $marks "meta.helm.sh/release-namespace") $.Release.Namespace) }}
  {{- if or (not $enabled) (and $live (not $isOurs)) }}{{ $_ = unset $objects $key }}{{ end }}
{{- end }}
{{- include "clew.print" $objects }}
