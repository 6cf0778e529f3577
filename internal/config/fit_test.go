package config

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"
)

func TestNamesAreMadeFitOnlyIfTheyMustBeAndStayApart(t *testing.T) {
	if longest := strings.Repeat("a", 63); ServiceName(longest) != longest || LabelValue(longest) != longest || LabelValue("1.b") != "1.b" {
		t.Error("a name that was fit is changed")
	}
	services, values := map[string]bool{}, map[string]bool{}
	for _, name := range []string{"a-b", "a.b", "1a", "x1a", strings.Repeat("a", 64), strings.Repeat("a", 253), strings.Repeat("a.", 100) + "a"} {
		service, value := ServiceName(name), LabelValue(name)
		if flaws := append(validation.IsDNS1035Label(service), validation.IsValidLabelValue(value)...); len(flaws) > 0 || services[service] || values[value] {
			t.Errorf("%s becomes %s and %s: %v", name, service, value, flaws)
		}
		services[service], values[value] = true, true
	}
}
