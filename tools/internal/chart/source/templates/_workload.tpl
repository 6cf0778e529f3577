{{/* Helpers that lay a component's values over its objects, as the installer does. Each takes a list of arguments. */}}

{{/* settings values Istio's Clew's: prints the image that a component's hub, image and tag name. */}}
{{- define "clew.image" }}
  {{- $s := index . 0 }}
  {{- $own := index . 1 }}
  {{- $name := $own.image | default (index . 3) }}
  {{- if regexMatch (printf "(^|/)%s([:@][^/]*)?$" (index . 2)) $name }}{{ $name = index . 3 }}{{ end }}
  {{- if contains "/" $name }}{{ $name }}{{ else }}{{ $own.hub | default $s.hub }}/{{ $name }}:{{ $own.tag | default $s.tag }}{{ end }}
{{- end }}

{{/* resources patch: where that would put a request above its limit, the one that the patch does not set gives way. */}}
{{- define "clew.resize" }}
  {{- $resources := index . 0 }}
  {{- $patch := index . 1 | default dict }}
  {{- include "clew.merge" (list $resources $patch) }}
  {{- range $name, $request := $resources.requests | default dict }}
    {{- $limit := get ($resources.limits | default dict) $name }}
    {{- if and $limit (gt (include "clew.amount" $request | float64) (include "clew.amount" ($limit | default 0) | float64)) }}
      {{- if not (hasKey ($patch.requests | default dict) $name) }}
        {{- $_ := set $resources.requests $name $limit }}
      {{- else if not (hasKey ($patch.limits | default dict) $name) }}
        {{- $_ := set $resources.limits $name $request }}
      {{- else }}
        {{- fail (printf "resources.requests.%s: %v is more than the limit of %v" $name $request $limit) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}

{{/* container variables: sets each, in its place or at the end. */}}
{{- define "clew.environment" }}
  {{- $container := index . 0 }}
  {{- range $name, $value := index . 1 | default dict }}
    {{- if not (kindIs "invalid" $value) }}
      {{- $variable := dict "name" $name }}
      {{- $isNew := true }}
      {{- range $container.env }}
        {{- if eq .name $name }}{{ $variable = unset . "valueFrom" }}{{ $isNew = false }}{{ end }}
      {{- end }}
      {{- $_ := set $variable "value" (include "clew.text" $value) }}
      {{- if $isNew }}{{ $_ = set $container "env" (append $container.env $variable) }}{{ end }}
    {{- end }}
  {{- end }}
{{- end }}

{{/* container changes: merges them into the settings with which a proxy starts. */}}
{{- define "clew.bootstrap" }}
  {{- $changes := index . 1 }}
  {{- range (index . 0).env }}
    {{- if eq .name "CLEW_PROXY" }}
      {{- $settings := fromJson .value }}
      {{- include "clew.put" (list $settings $changes) }}
      {{- $_ := set . "value" (toJson $settings) }}
    {{- end }}
  {{- end }}
{{- end }}

{{/* One of Istio's log levels as a proxy's, or nothing for the default. It takes no list. */}}
{{- define "clew.logLevel" }}
  {{- $levels := dict "trace" "DEBUG" "debug" "DEBUG" "" "" "info" "" "warning" "WARN" "warn" "WARN" "error" "ERROR" "critical" "ERROR" "off" "ERROR" }}
  {{- $level := . | default "" | toString | splitList "," | first | trim | lower }}
  {{- if not (hasKey $levels $level) }}{{ fail (printf "logLevel: %q must be trace, debug, info, warning, error, critical or off" $level) }}{{ end }}
  {{- get $levels $level }}
{{- end }}

{{/* settings workload values image: what Deployments and DaemonSets have in common. */}}
{{- define "clew.pod" }}
  {{- $global := (index . 0).values.global }}
  {{- $template := (index . 1).spec.template }}
  {{- $own := index . 2 }}
  {{- $container := first $template.spec.containers }}
  {{- include "clew.texts" (list $template.metadata "labels" $own.podLabels $template.metadata.labels) }}
  {{- include "clew.texts" (list $template.metadata "annotations" $template.metadata.annotations $own.podAnnotations) }}
  {{- include "clew.texts" (list $template.spec "nodeSelector" $template.spec.nodeSelector $own.nodeSelector) }}
  {{- $secrets := list }}
  {{- range concat ($global.imagePullSecrets | default list) ($own.imagePullSecrets | default list) | uniq }}
    {{- $secrets = append $secrets (dict "name" .) }}
  {{- end }}
  {{- include "clew.put" (list $template.spec (dict "affinity" $own.affinity "topologySpreadConstraints" $own.topologySpreadConstraints "imagePullSecrets" $secrets)) }}
  {{- if hasKey $own "tolerations" }}{{ $_ := set $template.spec "tolerations" $own.tolerations }}{{ end }}
  {{- include "clew.put" (list $container (dict "image" (index . 3) "imagePullPolicy" (coalesce $own.imagePullPolicy $own.pullPolicy $global.imagePullPolicy))) }}
  {{- include "clew.environment" (list $container $own.env) }}
  {{- include "clew.resize" (list $container.resources $own.resources) }}
{{- end }}

{{/* settings objects values image: a Deployment with its Service, autoscaler and budget. */}}
{{- define "clew.deployment" }}
  {{- $global := (index . 0).values.global }}
  {{- $objects := index . 1 }}
  {{- $own := index . 2 }}
  {{- $spec := $objects.Deployment.spec }}
  {{- include "clew.put" (list $spec.template.spec (dict "priorityClassName" $global.priorityClassName "tolerations" $global.defaultTolerations)) }}
  {{- include "clew.texts" (list $spec.template.spec "nodeSelector" $global.defaultNodeSelector) }}
  {{- include "clew.pod" (list (index . 0) $objects.Deployment $own (index . 3)) }}

  {{- $rolling := $spec.strategy.rollingUpdate }}
  {{- if hasKey $own "rollingMaxSurge" }}{{ $_ := set $rolling "maxSurge" $own.rollingMaxSurge }}{{ end }}
  {{- if hasKey $own "rollingMaxUnavailable" }}{{ $_ := set $rolling "maxUnavailable" $own.rollingMaxUnavailable }}{{ end }}
  {{- if regexMatch "^0%? 0%?$" (printf "%v %v" $rolling.maxSurge $rolling.maxUnavailable) }}{{ $_ := set $rolling "maxUnavailable" "25%" }}{{ end }}

  {{- include "clew.texts" (list $objects.Service.metadata "annotations" $own.serviceAnnotations) }}
  {{- include "clew.put" (list $objects.Service.spec (pick $own "ipFamilies" "ipFamilyPolicy")) }}

  {{- $replicas := include "clew.first" (list $own.replicaCount 1) | int }}
  {{- if and $replicas (ne (toJson $own.autoscaleEnabled) "false") }}
    {{- include "clew.autoscale" (list $objects.HorizontalPodAutoscaler.spec $own $replicas) }}
  {{- else }}
    {{- $_ := unset $objects "HorizontalPodAutoscaler" }}
    {{- if hasKey $own "replicaCount" }}{{ $_ = set $spec "replicas" $replicas }}{{ end }}
  {{- end }}
  {{- if eq (toJson $global.defaultPodDisruptionBudget.enabled) "false" }}{{ $_ := unset $objects "PodDisruptionBudget" }}{{ end }}
{{- end }}

{{/* spec values replicas */}}
{{- define "clew.autoscale" }}
  {{- $spec := index . 0 }}
  {{- $own := index . 1 }}
  {{- $fewest := $own.autoscaleMin | default (index . 2) | int }}
  {{- $most := $own.autoscaleMax | default (max $fewest $spec.maxReplicas) | int }}
  {{- if lt $most $fewest }}{{ fail (printf "autoscaleMax: %d is fewer than the minimum of %d replicas" $most $fewest) }}{{ end }}
  {{- include "clew.put" (list $spec (dict "minReplicas" $fewest "maxReplicas" $most "behavior" $own.autoscaleBehavior)) }}
  {{- $cpu := first $spec.metrics }}
  {{- include "clew.put" (list $cpu.resource.target (dict "averageUtilization" $own.cpu.targetAverageUtilization)) }}
  {{- with $own.memory.targetAverageUtilization }}
    {{- $memory := deepCopy $cpu }}
    {{- include "clew.merge" (list $memory.resource (dict "name" "memory" "target" (dict "averageUtilization" .))) }}
    {{- $_ := set $spec "metrics" (list $cpu $memory) }}
  {{- end }}
{{- end }}
