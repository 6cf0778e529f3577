{{- $s := include "clew.settings" . | fromJson }}
{{- $objects := include "clew.objects" (list . $s "control" (print $s.naming "-" $s.capture)) | fromJson }}
{{- $pilot := $s.values.pilot }}
{{- if lt (include "clew.first" (list $pilot.replicaCount 1) | int) 1 }}{{ fail "pilot.replicaCount: must be at least 1" }}{{ end }}
{{- include "clew.deployment" (list $s $objects $pilot (include "clew.image" (list $s $pilot "pilot" "clew"))) }}
{{- include "clew.texts" (list $objects.Deployment.metadata "labels" $pilot.deploymentLabels $objects.Deployment.metadata.labels) }}
{{- include "clew.texts" (list $objects.ServiceAccount.metadata "annotations" $pilot.serviceAccountAnnotations) }}

{{- $mesh := dict }}
{{- include "clew.merge" (list $mesh $s.values.meshConfig) }}
{{- if and (not $mesh.rootNamespace) (ne $s.namespace "istio-system") }}{{ $_ := set $mesh "rootNamespace" $s.namespace }}{{ end }}
{{- $_ := set (get $objects "ConfigMap/istio").data "mesh" (print (toYaml $mesh) "\n") }}

{{- /* What the control plane injects. */}}
{{- $stored := (get $objects "ConfigMap/clew").data }}
{{- $injection := fromJson $stored.injection }}
{{- $proxy := $s.values.global.proxy }}
{{- $webhook := $s.values.sidecarInjectorWebhook }}
{{- include "clew.put" (list $injection (dict
  "image" (include "clew.image" (list $s $proxy "proxyv2" "clew-proxy"))
  "debugImage" (include "clew.image" (list $s dict "proxyv2" "clew-debug"))
  "imagePullPolicy" $s.values.global.imagePullPolicy
  "imagePullSecrets" $s.values.global.imagePullSecrets
  "optInOnly" (eq ($proxy.autoInject | default "") "disabled")
  "never" $webhook.neverInjectSelector
  "always" $webhook.alwaysInjectSelector)) }}
{{- include "clew.resize" (list $injection.resources $proxy.resources) }}
{{- include "clew.texts" (list $injection "annotations" $webhook.injectedAnnotations) }}
{{- include "clew.texts" (list $injection "defaults" (dict
  "sidecar.istio.io/logLevel" $proxy.logLevel
  "sidecar.istio.io/rewriteAppHTTPProbers" $webhook.rewriteAppHTTPProbe
  "traffic.sidecar.istio.io/includeOutboundIPRanges" $proxy.includeIPRanges
  "traffic.sidecar.istio.io/excludeOutboundIPRanges" $proxy.excludeIPRanges
  "traffic.sidecar.istio.io/includeInboundPorts" $proxy.includeInboundPorts
  "traffic.sidecar.istio.io/excludeInboundPorts" $proxy.excludeInboundPorts
  "traffic.sidecar.istio.io/includeOutboundPorts" $proxy.includeOutboundPorts
  "traffic.sidecar.istio.io/excludeOutboundPorts" $proxy.excludeOutboundPorts)) }}
{{- $_ = set $stored "injection" (print (toPrettyJson $injection) "\n") }}

{{- /* The same installation as an IstioOperator, for clew doctor and for clew install -f. */}}
{{- $values := deepCopy $s.values }}
{{- include "clew.put" (list $values.global (dict "hub" $s.hub "tag" $s.tag "istioNamespace" $s.namespace "platform" (ne $s.platform "any" | ternary $s.platform ""))) }}
{{- $components := dict }}
{{- range list "ingress" "egress" }}
  {{- $gateway := get $values.gateways (printf "istio-%sgateway" .) }}
  {{- $_ = set $components (print . "Gateways") (list (dict "enabled" (eq (toJson $gateway.enabled) "true"))) }}
  {{- $_ = unset $gateway "enabled" }}
{{- end }}
{{- $_ = set $stored "install" (print (set (fromYaml $stored.install) "spec" (dict "components" $components "values" $values) | toYaml) "\n") }}
{{- include "clew.print" $objects }}
