{{/* Helpers for maps and numbers. Each takes a list of arguments. Those that print nothing change their first. */}}

{{/* target over [keepNulls]: lays a map over another. A null removes a key, unless nulls are to be kept. */}}
{{- define "clew.merge" }}
  {{- $target := index . 0 }}
  {{- $keepNulls := eq (len .) 3 }}
  {{- range $key, $value := index . 1 | default dict }}
    {{- if and (kindIs "invalid" $value) (not $keepNulls) }}
      {{- $_ := unset $target $key }}
    {{- else if kindIs "map" $value }}
      {{- if not (kindIs "map" (get $target $key)) }}{{ $_ := set $target $key dict }}{{ end }}
      {{- include "clew.merge" (concat (list (get $target $key) $value) (ternary (list true) list $keepNulls)) }}
    {{- else }}
      {{- $_ := set $target $key $value }}
    {{- end }}
  {{- end }}
{{- end }}

{{/* target fields: sets those of the fields that are not empty. */}}
{{- define "clew.put" }}
  {{- $target := index . 0 }}
  {{- range $key, $value := index . 1 }}
    {{- if $value }}{{ $_ := set $target $key $value }}{{ end }}
  {{- end }}
{{- end }}

{{/* A scalar as a string. It takes no list. toString would write a million as 1e+06. */}}
{{- define "clew.text" }}
  {{- if kindIs "string" . }}{{ . }}{{ else }}{{ toJson . }}{{ end }}
{{- end }}

{{/* target field layers...: sets a field to a map of strings, in which later layers win. */}}
{{- define "clew.texts" }}
  {{- $all := dict }}
  {{- range slice . 2 }}
    {{- range $key, $value := . | default dict }}
      {{- if not (kindIs "invalid" $value) }}{{ $_ := set $all $key (include "clew.text" $value) }}{{ end }}
    {{- end }}
  {{- end }}
  {{- include "clew.put" (list (index . 0) (dict (index . 1) $all)) }}
{{- end }}

{{/* values... prints the first that is set, as JSON. Unlike coalesce, it takes false and 0 as set. */}}
{{- define "clew.first" }}
  {{- $first := "null" }}
  {{- range reverse . }}{{ if not (kindIs "invalid" .) }}{{ $first = toJson . }}{{ end }}{{ end }}
  {{- $first }}
{{- end }}

{{/* One of Kubernetes' quantities as a plain number. It takes no list. */}}
{{- define "clew.amount" }}
  {{- $text := include "clew.text" . }}
  {{- $unit := regexFind "[a-zA-Z]+$" $text }}
  {{- $units := dict "" 1 "n" 1e-9 "u" 1e-6 "m" 1e-3 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
  {{- if not (and (hasKey $units $unit) (regexMatch "^[0-9.]+(e[0-9]+)?$" (trimSuffix $unit $text))) }}
    {{- fail (printf "%q is not a quantity such as 100m or 64Mi" $text) }}
  {{- end }}
  {{- mulf (trimSuffix $unit $text) (get $units $unit) }}
{{- end }}
