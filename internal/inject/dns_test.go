package inject_test

import (
	"strings"
	"testing"

	"istio.io/api/annotation"
)

func TestDNSCaptureIsToldToBothContainers(t *testing.T) {
	for value, want := range map[string]bool{"true": true, "false": false} {
		result := mustInject(t, injector(), annotated(t, annotation.ProxyConfig.Name, `proxyMetadata: {ISTIO_META_DNS_CAPTURE: "`+value+`"}`))
		for _, name := range []string{"istio-init", "istio-proxy"} {
			told := false
			for _, variable := range container(t, result.Pod, name).Env {
				told = told || strings.Contains(variable.Value, `"dns":true`)
			}
			same(t, name, want, told)
		}
	}
}
