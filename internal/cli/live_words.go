package cli

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/live"
)

func partyName(p live.Party) string {
	if p.Name == "" {
		return ""
	}
	return p.Namespace + "/" + p.Name
}

// shortHost leaves out what all of Kubernetes' hosts end in.
func shortHost(host string) string { return strings.TrimSuffix(host, config.ServiceSuffix) }

// formatMillis keeps two or three digits.
func formatMillis(millis float64) string {
	switch {
	case millis < 1:
		return fmt.Sprintf("%.2fms", millis)
	case millis < 100:
		return fmt.Sprintf("%.1fms", millis)
	case millis < 1000:
		return fmt.Sprintf("%.0fms", millis)
	}
	return fmt.Sprintf("%.1fs", millis/1000)
}

func countProxies(n int) string {
	if n == 1 {
		return "1 proxy"
	}
	return strconv.Itoa(n) + " proxies"
}

func unheardNote(replicas []string) string {
	return "Some proxies are missing, since the control plane does not answer at " + strings.Join(replicas, ", ") + "."
}
