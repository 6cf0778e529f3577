//go:build e2e

package e2e

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
	"sigs.k8s.io/gateway-api/conformance"
	reportv1 "sigs.k8s.io/gateway-api/conformance/apis/v1"
	"sigs.k8s.io/gateway-api/conformance/tests"
	"sigs.k8s.io/gateway-api/conformance/utils/suite"

	"github.com/clewmesh/clew/internal/compile/gatewayapi"
)

// The stand-in for a load balancer grants the first of these, and no other. No test sends to either.
const usableAddress, unusableAddress = "10.96.255.1", "10.96.255.2"

// The suite labels all of its namespaces alike, and only the pods of its mesh tests are to have sidecars.
const conformanceInstallation = `apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
spec:
  profile: minimal
  values:
    sidecarInjectorWebhook:
      neverInjectSelector: [{matchExpressions: [{key: app, operator: NotIn, values: [echo]}]}]
`

// TestGatewayAPIConformance runs Gateway API's own suite, unchanged. With -short, it runs only a part.
// docs/conformance.md says what stands in for what the cluster lacks.
func TestGatewayAPIConformance(t *testing.T) {
	install(t, "-f", writeFile(t, "mesh.yaml", conformanceInstallation))
	installGatewayAPI(t)
	loadConformanceImages(t)
	namespaces := []string{suite.InfrastructureNamespace, suite.AppBackendNamespace, suite.WebBackendNamespace, suite.MeshNamespace, suite.MeshConsumerNamespace}
	remove := func() {
		kubectl(t, append([]string{"delete", "namespace", "--ignore-not-found", timeout}, namespaces...)...)
	}
	remove()
	t.Cleanup(remove) // it waits, so that these many pods slow no later test

	options := conformance.DefaultOptions(t)
	options.GatewayClassName = "clew"
	options.NamespaceLabels = map[string]string{"istio-injection": "enabled"}
	options.CleanupBaseResources = false
	options.SupportedFeatures = gatewayapi.Features()
	options.ConformanceProfiles = []suite.ConformanceProfileName{
		suite.GatewayHTTPConformanceProfileName, suite.GatewayGRPCConformanceProfileName, suite.GatewayTLSConformanceProfileName,
		suite.GatewayTCPConformanceProfileName, suite.MeshHTTPConformanceProfileName, suite.MeshGRPCConformanceProfileName,
	}
	options.UsableNetworkAddresses = []gatewayv1.GatewaySpecAddress{{Type: new(gatewayv1.IPAddressType), Value: usableAddress}}
	options.UnusableNetworkAddresses = []gatewayv1.GatewaySpecAddress{{Type: new(gatewayv1.IPAddressType), Value: unusableAddress}}
	// At the default of ten polls a second, the waiting would starve what is waited for.
	options.TimeoutConfig.DefaultPollInterval = 250 * time.Millisecond
	const home = "https://github.com/clewmesh/clew"
	options.Implementation = reportv1.Implementation{Organization: "clewmesh", Project: "clew", URL: home, Version: "unreleased", Contact: []string{home}}
	if testing.Short() {
		shorten(&options)
	} else {
		options.ReportOutputPath = filepath.Join(programs(), "conformance-report.yaml")
	}
	balanceLoad(t, options.Clientset)
	conformance.RunConformanceWithOptions(t, options)
}

// shorten leaves out the tests that rest on chance or on timing, and all but a few of those that wait for a
// Gateway of their own. The rest get time enough for a slow machine.
func shorten(options *suite.ConformanceOptions) {
	chancy, gateway := regexp.MustCompile(`Weight|Split|Percentage|Timeout`), regexp.MustCompile(`(?m)^kind: Gateway$`)
	kept := []string{"GatewayModifyListeners", "ListenerSetHTTPRouting", "TCPRouteReferenceGrant", "TLSRouteSimpleSameNamespace", "BackendTLSPolicySANValidation"}
	for _, test := range tests.ConformanceTests {
		deploys := slices.ContainsFunc(test.Manifests, func(name string) bool { return gateway.Match(must(conformance.Manifests.ReadFile(name))) })
		if chancy.MatchString(test.ShortName) || deploys && !slices.Contains(kept, test.ShortName) {
			options.SkipTests = append(options.SkipTests, test.ShortName)
		}
	}
	limits := &options.TimeoutConfig
	limits.MaxTimeToConsistency, limits.GetTimeout, limits.DeleteTimeout, limits.DefaultTestTimeout = patience, patience, patience, patience
}

// programs returns the folder into which test/e2e/run has built the backends.
func programs() string { return filepath.Join(filepath.Dir(os.Getenv("CLEW")), "e2e") }

// installGatewayAPI gives the cluster the CRDs of the experimental channel while a test runs.
func installGatewayAPI(t *testing.T) {
	t.Helper()
	module := strings.TrimSpace(try("", "go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/gateway-api").must(t))
	definitions := filepath.Join(module, "config", "crd", "experimental")
	t.Cleanup(func() { kubectl(t, "delete", "-k", definitions, "--ignore-not-found", timeout) })
	kubectl(t, "apply", "--server-side", "-k", definitions)
	eventually(t, func() error { return try("", "kubectl", "get", "gatewayclass", "clew", "istio").err })
}

// loadConformanceImages makes an image for each name in the suite's manifests, since the cluster pulls none.
func loadConformanceImages(t *testing.T) {
	t.Helper()
	var images []string
	for _, manifest := range slices.Concat(must(fs.Glob(conformance.Manifests, "*/*.yaml")), must(fs.Glob(conformance.Manifests, "*/*/*.yaml"))) {
		for _, match := range regexp.MustCompile(`(?m)^[\s-]*image: *(\S+)`).FindAllSubmatch(must(conformance.Manifests.ReadFile(manifest)), -1) {
			images = append(images, string(match[1]))
		}
	}
	slices.Sort(images)
	for _, image := range slices.Compact(images) {
		// meshecho also stands in, idly, for the DNS server that only the tests of UDPRoute call.
		files := []string{filepath.Join(programs(), "meshecho"), filepath.Join(programs(), "meshecho") + "=/bin/client"}
		if strings.HasPrefix(path.Base(image), "echo-basic:") {
			files = []string{filepath.Join(programs(), "echo-basic")}
		}
		try("", "../cluster/cluster", append([]string{"image", image}, files...)...).must(t)
	}
}

// balanceLoad stands in for the load balancer that the cluster lacks, while a test runs. It gives each
// Service that asks for one its own cluster address.
func balanceLoad(t *testing.T, cluster kubernetes.Interface) {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for ctx := t.Context(); ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
			services, err := cluster.CoreV1().Services("").List(ctx, metav1.ListOptions{FieldSelector: "spec.type=LoadBalancer"})
			for i := 0; err == nil && i < len(services.Items); i++ {
				service := &services.Items[i]
				address, stored := cmp.Or(service.Spec.LoadBalancerIP, service.Spec.ClusterIP), service.Status.LoadBalancer.Ingress
				if address != unusableAddress && (len(stored) == 0 || stored[0].IP != address) {
					service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: address}}
					_, err = cluster.CoreV1().Services(service.Namespace).UpdateStatus(ctx, service, metav1.UpdateOptions{})
				}
			}
		}
	})
}
