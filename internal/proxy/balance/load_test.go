package balance

import (
	"encoding/base64"
	"maps"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
	"github.com/clewmesh/clew/internal/message"
)

func reporting(value string) message.Header {
	return message.Header{{Name: "endpoint-load-metrics", Value: value}}
}

// sameReport has a rate of 2, and the named metric q at 0.5.
var sameReport = []string{
	"TEXT rps_fractional=2, named_metrics.q=0.5, eps=NaN, cpu_utilization=-1",
	`JSON {"rpsFractional": 2, "named_metrics": {"q": 0.5}}`,
	"BIN " + base64.StdEncoding.EncodeToString([]byte("\x31\x00\x00\x00\x00\x00\x00\x00\x40"+"\x42\x0c\x0a\x01q\x11\x00\x00\x00\x00\x00\x00\xe0\x3f")),
}

func TestEachFormOfAReport(t *testing.T) {
	for _, text := range sameReport {
		if got := parseReport(reporting(text)); !maps.Equal(got, report{"rps_fractional": 2, "named_metrics.q": 0.5}) {
			t.Errorf("%s: %v", text, got)
		}
	}
}

func FuzzReport(f *testing.F) {
	for _, seed := range append(sameReport, "TEXT rps_fractional=1e-320, cpu_utilization=1e308, eps=1e308", "BIN Qg") {
		f.Add(seed)
	}
	rule := &planv1.LoadReports{ErrorPenalty: 2, Metrics: []string{"named_metrics.q"}}
	f.Fuzz(func(t *testing.T, text string) {
		if weight := parseReport(reporting(text)).weight(rule); weight != 0 && !(weight >= minReportedWeight && weight <= maxReportedWeight) {
			t.Errorf("%q gave the weight %v", text, weight)
		}
	})
}

func TestReportsCountFromSettlingUntilExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := balancerOf(clusterOf(3, &planv1.PortPolicy{Balancing: &planv1.Balancing{Method: planv1.Balancing_UTILIZATION, LoadReports: &planv1.LoadReports{
			Settling: durationpb.New(10 * time.Second), Expiry: durationpb.New(time.Minute), Period: durationpb.New(time.Second), ErrorPenalty: 1,
		}}}))
		b.ReportLoad(b.hosts[0], reporting("TEXT rps_fractional=10, application_utilization=0.2, cpu_utilization=1"))
		b.ReportLoad(b.hosts[0], reporting("TEXT rps_fractional=1, cpu_utilization=1")) // within the period
		b.ReportLoad(b.hosts[1], reporting("TEXT rps_fractional=10, cpu_utilization=0.5, eps=5"))
		wantShare(t, b, 0, 1.0/3)
		time.Sleep(10 * time.Second)
		wantShare(t, b, 0, 50.0/(50+10+30))
		time.Sleep(time.Minute)
		wantShare(t, b, 0, 1.0/3)
	})
}
