package config

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// LabelValue returns an object's name as a label can hold it.
func LabelValue(name string) string {
	if len(name) <= validation.LabelValueMaxLength {
		return name
	}
	return withDigest(name, name)
}

// ServiceName returns an object's name as a Service can bear it: short, with no dots, and with a letter first.
func ServiceName(name string) string {
	if len(validation.IsDNS1035Label(name)) == 0 {
		return name
	}
	fit := strings.ReplaceAll(name, ".", "-")
	if fit == "" || fit[0] < 'a' {
		fit = "x" + fit
	}
	return withDigest(fit, name)
}

// withDigest keeps apart the names that are cut or changed to the same.
func withDigest(fit, original string) string {
	digest := sha256.Sum256([]byte(original))
	suffix := fmt.Sprintf("-%x", digest[:4])
	return strings.TrimRight(fit[:min(len(fit), validation.DNS1035LabelMaxLength-len(suffix))], "-.") + suffix
}
