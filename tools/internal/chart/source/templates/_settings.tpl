{{/*
The settings, as JSON: "values" are the user's over their profile, with every group present, "ignored"
names those that have no effect, and the rest says which variant of the objects they call for.
*/}}
{{- define "clew.settings" }}
  {{- $own := toJson .Values | fromJson }}
  {{- $effective := .Files.Get "effective.json" | fromJson }}
  {{- $values := .Files.Get (printf "profiles/%s.json" ($own.profile | default "default")) | fromJson }}
  {{- include "clew.merge" (list $values (dict "global" (pick $own "hub" "tag")) true) }}
  {{- range $key, $value := omit $own "hub" "tag" }}
    {{- if and (hasKey $effective.pilot $key) (not (hasKey $effective $key)) }}
      {{- include "clew.merge" (list $values (dict "pilot" (dict $key $value)) true) }}
      {{- $_ := unset $own $key }}
    {{- end }}
  {{- end }}
  {{- include "clew.merge" (list $values (omit $own "hub" "tag" "profile") true) }}
  {{- $s := dict "values" $values "ignored" list "namespace" .Release.Namespace }}
  {{- include "clew.sift" (list $s $values $effective "") }}

  {{- $_ := set $s "revision" ($values.revision | default "default") }}
  {{- $_ = set $s "naming" (eq $s.revision "default" | ternary "default" "named") }}
  {{- $_ = set $s "hub" ($values.global.hub | default (index .Chart.Annotations "clew/hub")) }}
  {{- $_ = set $s "tag" ($values.global.tag | default .Chart.AppVersion) }}
  {{- $ambient := eq "true" (include "clew.first" (list $values.cni.ambient.enabled (eq ($values.profile | default "") "ambient"))) }}
  {{- $implied := or $ambient (eq "true" (include "clew.first" (list $values.pilot.cni.enabled $values.istio_cni.enabled))) }}
  {{- $agent := eq "true" (include "clew.first" (list $values.cni.enabled $implied)) }}
  {{- $_ = set $s "capture" ($ambient | ternary "ambient" ($agent | ternary "agent" "init")) }}
  {{- $platform := $values.global.platform | default (contains "-gke" .Capabilities.KubeVersion.Version | ternary "gke" "") }}
  {{- $_ = set $s "platform" (has $platform (list "gke" "k3d" "k3s" "microk8s") | ternary $platform "any") }}

  {{- if and $ambient (not $agent) }}{{ fail "cni.enabled: ambient mode needs the node agent" }}{{ end }}
  {{- if and $agent (or (eq $platform "openshift") (eq (toJson $values.cni.chained) "false")) }}
    {{- fail "cni.enabled: Clew's plugin can only be chained to the node's own, which OpenShift and cni.chained=false rule out" }}
  {{- end }}
  {{- include "clew.judge" $s }}
  {{- toJson $s }}
{{- end }}

{{/* settings group effective prefix: moves what has no effect out of a group, and adds the groups that it lacks. */}}
{{- define "clew.sift" }}
  {{- $s := index . 0 }}
  {{- $group := index . 1 }}
  {{- $effective := index . 2 }}
  {{- $prefix := index . 3 }}
  {{- range $key, $value := $group }}
    {{- if or (not (hasKey $effective $key)) (kindIs "invalid" $value) }}
      {{- if $value }}{{ $_ := set $s "ignored" (append $s.ignored (print $prefix $key)) }}{{ end }}
      {{- $_ := unset $group $key }}
    {{- end }}
  {{- end }}
  {{- range $key, $inner := $effective }}
    {{- if kindIs "map" $inner }}
      {{- if not (hasKey $group $key) }}{{ $_ := set $group $key dict }}{{ end }}
      {{- include "clew.sift" (list $s (get $group $key) $inner (print $prefix $key ".")) }}
    {{- end }}
  {{- end }}
{{- end }}

{{/* Refuses what the schema cannot. It takes the settings. */}}
{{- define "clew.judge" }}
  {{- if not (regexMatch "^[a-z0-9]([a-z0-9-]{0,48}[a-z0-9])?$" .revision) }}
    {{- fail (printf "revision: %q must be at most 50 lower-case letters, digits and dashes, with no dash at either end" .revision) }}
  {{- end }}
  {{- if ne (.values.global.istioNamespace | default .namespace) .namespace }}
    {{- fail (printf "global.istioNamespace: the chart installs in the release's namespace; use --namespace %s" .values.global.istioNamespace) }}
  {{- end }}
  {{- if eq (toJson .values.pilot.enabled) "false" }}{{ fail "pilot.enabled: every installation has its control plane" }}{{ end }}
  {{- /* The injector would refuse every pod for one of these. */}}
  {{- $_ := include "clew.logLevel" .values.global.proxy.logLevel }}
  {{- range $name, $value := .values.global.proxy }}
    {{- if and (hasSuffix "IPRanges" $name) (not (regexMatch "^ *(\\*|([0-9a-fA-F:.]+/[0-9]+[, ]*)*) *$" (toString $value))) }}
      {{- fail (printf "global.proxy.%s: %q must be * or ranges such as 10.0.0.0/8, with commas between" $name (toString $value)) }}
    {{- else if and (hasSuffix "boundPorts" $name) (not (regexMatch "^ *(\\*|[0-9, ]*) *$" (toString $value))) }}
      {{- fail (printf "global.proxy.%s: %q must be * or ports, with commas between" $name (toString $value)) }}
    {{- end }}
  {{- end }}
  {{- range $name, $_ := .values.pilot.env | default dict }}
    {{- if has $name (list "EXTERNAL_CA" "PILOT_ENABLE_GATEWAY_API_DEPLOYMENT_CONTROLLER") }}
      {{- fail (printf "pilot.env.%s: this changes the control plane's rights, which only clew install can do" $name) }}
    {{- else if regexMatch "^(PILOT|ISTIO|CITADEL|ENABLE)_" $name }}
      {{- $_ := set $ "ignored" (append $.ignored (print "pilot.env." $name)) }}
    {{- end }}
  {{- end }}
{{- end }}

{{/* root settings part variant [gateway]: prints, as JSON, the stored objects with the user's names. */}}
{{- define "clew.objects" }}
  {{- $s := index . 1 }}
  {{- $text := (index . 0).Files.Get (printf "objects/%s/%s.json" (index . 2) (index . 3)) }}
  {{- /* In two steps, since a user's name may hold one of the stand-ins. */}}
  {{- $text = regexReplaceAll "the-(namespace|revision|gateway)" $text "<${1}>" }}
  {{- $text | replace "<namespace>" $s.namespace | replace "<revision>" $s.revision | replace "<gateway>" (last .) }}
{{- end }}

{{/* Prints a map of objects. */}}
{{- define "clew.print" }}
  {{- range . }}
    {{- $_ := set .metadata.labels "app.kubernetes.io/managed-by" "Helm" }}
---
{{ toYaml . }}
  {{- end }}
{{- end }}
