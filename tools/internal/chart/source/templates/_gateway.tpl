{{/* A gateway's pod is complete, so that it starts before the webhook does. These make up for the injector. */}}

{{/* settings template values */}}
{{- define "clew.gatewayProxy" }}
  {{- $values := (index . 0).values }}
  {{- $template := index . 1 }}
  {{- $annotations := (index . 2).podAnnotations | default dict }}
  {{- range $name, $_ := $annotations }}
    {{- if regexMatch "^(sidecar.istio.io/(proxy|userVolume)|readiness.status.sidecar.istio.io/|proxy.istio.io/overrides)" $name }}
      {{- fail (printf "podAnnotations: only clew install acts on a gateway's %s; the chart has values for its resources" $name) }}
    {{- end }}
  {{- end }}
  {{- $mesh := $values.meshConfig | default dict }}
  {{- $config := dict }}
  {{- include "clew.merge" (list $config $mesh.defaultConfig) }}
  {{- include "clew.merge" (list $config (get $annotations "proxy.istio.io/config" | fromYaml)) }}
  {{- $container := first $template.spec.containers }}
  {{- include "clew.bootstrap" (list $container (dict
    "logLevel" (include "clew.logLevel" (get $annotations "sidecar.istio.io/logLevel" | default $values.global.proxy.logLevel))
    "concurrency" $config.concurrency
    "drain" $config.terminationDrainDuration)) }}
  {{- include "clew.environment" (list $container $config.proxyMetadata) }}
  {{- if eq (toJson $mesh.enablePrometheusMerge) "false" }}
    {{- $_ := set $template.metadata "annotations" (omit $template.metadata.annotations "prometheus.io/path" "prometheus.io/port" "prometheus.io/scrape") }}
  {{- end }}
  {{- with $values.global.imagePullSecrets }}
    {{- $status := set (get $template.metadata.annotations "sidecar.istio.io/status" | fromJson) "imagePullSecrets" . }}
    {{- $_ := set $template.metadata.annotations "sidecar.istio.io/status" (toJson $status) }}
  {{- end }}
{{- end }}

{{/* objects values */}}
{{- define "clew.gatewayLabels" }}
  {{- $objects := index . 0 }}
  {{- $own := (index . 1).labels | default dict }}
  {{- $pod := $objects.Deployment.spec.template.metadata }}
  {{- /* Of Clew's labels, only these two are the user's to change. */}}
  {{- range $objects }}
    {{- include "clew.texts" (list .metadata "labels" $own .metadata.labels (pick $own "app" "istio")) }}
  {{- end }}
  {{- include "clew.texts" (list $pod "labels" $own $pod.labels (pick $own "app" "istio") (dict
    "service.istio.io/canonical-name" (coalesce (get $own "service.istio.io/canonical-name") (get $own "app.kubernetes.io/name") $own.app)
    "service.istio.io/canonical-revision" (coalesce (get $own "service.istio.io/canonical-revision") (get $own "app.kubernetes.io/version") $own.version))) }}
{{- end }}

{{/* objects values */}}
{{- define "clew.gatewayPorts" }}
  {{- $objects := index . 0 }}
  {{- with (index . 1).ports }}
    {{- $container := first $objects.Deployment.spec.template.spec.containers }}
    {{- $metrics := first $container.ports }}
    {{- $targets := list $metrics }}
    {{- range . }}
      {{- include "clew.put" (list . (dict "protocol" (.protocol | default "TCP") "targetPort" (.targetPort | default .port))) }}
      {{- if not (or (kindIs "string" .targetPort) (eq (toJson .targetPort) (toJson $metrics.containerPort))) }}
        {{- $targets = append $targets (dict "containerPort" .targetPort "protocol" .protocol) }}
      {{- end }}
    {{- end }}
    {{- $_ := set $objects.Service.spec "ports" . }}
    {{- $_ = set $container "ports" (uniq $targets) }}
  {{- end }}
{{- end }}
