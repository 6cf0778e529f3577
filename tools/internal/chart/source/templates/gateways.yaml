{{- $s := include "clew.settings" . | fromJson }}
{{- range $direction := list "ingress" "egress" }}
  {{- $key := printf "istio-%sgateway" $direction }}
  {{- $own := get $s.values.gateways $key }}
  {{- if $own.enabled }}
    {{- $name := $own.name | default $key }}
    {{- if not (regexMatch "^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$" $name) }}
      {{- fail (printf "gateways.%s.name: %q must be at most 63 lower-case letters, digits and dashes, and start with a letter" $key $name) }}
    {{- end }}
    {{- $objects := include "clew.objects" (list $ $s "gateway" (print $s.naming "-" $direction) $name) | fromJson }}
    {{- include "clew.gatewayProxy" (list $s $objects.Deployment.spec.template $own) }}
    {{- include "clew.gatewayLabels" (list $objects $own) }}
    {{- include "clew.gatewayPorts" (list $objects $own) }}
    {{- include "clew.deployment" (list $s $objects $own (include "clew.image" (list $s $s.values.global.proxy "proxyv2" "clew-proxy"))) }}
    {{- include "clew.texts" (list $objects.ServiceAccount.metadata "annotations" $own.serviceAccount.annotations) }}
    {{- include "clew.put" (list $objects.Service.spec (pick $own "type" "loadBalancerIP" "loadBalancerSourceRanges" "externalTrafficPolicy")) }}
    {{- if $own.customService }}{{ $_ := unset $objects "Service" }}{{ end }}
    {{- include "clew.print" $objects }}
  {{- end }}
{{- end }}
