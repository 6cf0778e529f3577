{{- $s := include "clew.settings" . | fromJson }}
{{- if ne $s.capture "init" }}
  {{- $objects := include "clew.objects" (list . $s "agent" (join "-" (list $s.naming $s.capture $s.platform))) | fromJson }}
  {{- $cni := $s.values.cni }}
  {{- $set := $objects.DaemonSet }}
  {{- include "clew.pod" (list $s $set $cni (include "clew.image" (list $s $cni "install-cni" "clew-node"))) }}
  {{- include "clew.texts" (list $set.metadata "labels" $cni.daemonSetLabels $set.metadata.labels) }}
  {{- include "clew.put" (list $set.spec.updateStrategy.rollingUpdate (dict "maxUnavailable" $cni.rollingMaxUnavailable)) }}
  {{- $folders := dict "cni-bin-dir" $cni.cniBinDir "cni-net-dir" $cni.cniConfDir }}
  {{- range $set.spec.template.spec.volumes }}
    {{- include "clew.put" (list .hostPath (dict "path" (get $folders .name))) }}
  {{- end }}
  {{- if hasKey $cni "excludeNamespaces" }}
    {{- $container := first $set.spec.template.spec.containers }}
    {{- $args := list }}
    {{- range $container.args }}
      {{- $args = append $args (hasPrefix "--exclude-namespaces=" . | ternary (print "--exclude-namespaces=" (compact $cni.excludeNamespaces | join ",")) .) }}
    {{- end }}
    {{- $_ := set $container "args" $args }}
  {{- end }}
  {{- include "clew.print" $objects }}
{{- end }}
