{{- $s := include "clew.settings" . | fromJson }}
{{- $injector := $s.values.sidecarInjectorWebhook }}
{{- $namespaces := $injector.enableNamespacesByDefault | default false | ternary "all" "labelled" }}
{{- $objects := include "clew.objects" (list . $s "webhooks" (print $s.naming "-" $namespaces)) | fromJson }}
{{- range $objects.MutatingWebhookConfiguration.webhooks }}
  {{- include "clew.put" (list . (pick $injector "reinvocationPolicy")) }}
{{- end }}
{{- range $objects.ValidatingWebhookConfiguration.webhooks }}
  {{- include "clew.put" (list . (dict "failurePolicy" $s.values.base.validationFailurePolicy)) }}
{{- end }}
{{- if eq (toJson $s.values.global.configValidation) "false" }}{{ $_ := unset $objects "ValidatingWebhookConfiguration" }}{{ end }}
{{- include "clew.print" $objects }}
