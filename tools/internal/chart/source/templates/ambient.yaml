{{- $s := include "clew.settings" . | fromJson }}
{{- $objects := include "clew.objects" (list . $s "proxy" (print $s.naming "-ambient-" $s.platform)) | fromJson }}
{{- $set := $objects.DaemonSet }}
{{- if eq $s.capture "ambient" }}
  {{- $own := $s.values.ztunnel }}
  {{- $pod := $set.spec.template.spec }}
  {{- $container := first $pod.containers }}
  {{- include "clew.pod" (list $s $set $own (include "clew.image" (list $s $own "ztunnel" "clew-proxy"))) }}
  {{- range $objects }}
    {{- include "clew.texts" (list .metadata "labels" $own.labels .metadata.labels) }}
    {{- include "clew.texts" (list .metadata "annotations" $own.annotations) }}
  {{- end }}
  {{- include "clew.merge" (list $set.spec.updateStrategy $own.updateStrategy) }}
  {{- if eq $set.spec.updateStrategy.type "OnDelete" }}{{ $_ := unset $set.spec.updateStrategy "rollingUpdate" }}{{ end }}
  {{- include "clew.put" (list $pod (dict "volumes" (concat $pod.volumes ($own.volumes | default list)) "terminationGracePeriodSeconds" $own.terminationGracePeriodSeconds)) }}
  {{- $_ := set $container "volumeMounts" (concat $container.volumeMounts ($own.volumeMounts | default list)) }}
  {{- include "clew.bootstrap" (list $container (dict
    "logLevel" (include "clew.logLevel" $own.logLevel)
    "concurrency" (get ($own.env | default dict) "ZTUNNEL_WORKER_THREADS" | int)
    "grace" (and $own.terminationGracePeriodSeconds (int $own.terminationGracePeriodSeconds | printf "%d" | duration)))) }}
  {{- include "clew.print" $objects }}
{{- else if lookup $set.apiVersion $set.kind $set.metadata.namespace $set.metadata.name }}
  {{- /* Helm cannot release the pods first, as clew upgrade does, and with no node proxy their traffic is refused. */}}
  {{- range (lookup "v1" "Pod" "" "").items }}
    {{- if and (dig "metadata" "annotations" "clew/ambient" "" .) (not .metadata.deletionTimestamp) }}
      {{- fail (printf "pod %s/%s is still in ambient mode; take the label istio.io/dataplane-mode off every namespace and pod first" .metadata.namespace .metadata.name) }}
    {{- end }}
  {{- end }}
{{- end }}
