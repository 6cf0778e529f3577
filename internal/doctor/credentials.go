package doctor

import (
	"context"
	"crypto/x509"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/identity"
	"github.com/clewmesh/clew/internal/kube"
)

// gateway is what a Gateway says of the Secrets that it needs.
type gateway struct {
	Spec struct {
		Selector map[string]string `json:"selector"`
		Servers  []struct {
			TLS struct {
				CredentialName  string   `json:"credentialName"`
				CredentialNames []string `json:"credentialNames"`
			} `json:"tls"`
		} `json:"servers"`
	} `json:"spec"`
}

// judgeCredentials looks at the certificates that gateways serve. One that is missing or cannot be read
// is left to clew check, and to the Gateway's conditions.
func (e *exam) judgeCredentials(ctx context.Context, c *Check) error {
	names, err := e.credentialNames(ctx)
	if err != nil {
		return err
	}
	secrets, errs := make([]*corev1.Secret, len(names)), make([]error, len(names))
	inParallel(len(names), func(i int) {
		namespace, name, _ := strings.Cut(names[i], "/")
		secrets[i], errs[i] = e.cluster.CoreV1().Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
	})
	for i, secret := range secrets {
		if errs[i] != nil {
			if !apierrors.IsNotFound(errs[i]) {
				err = errs[i]
			}
			continue
		}
		if chain, err := identity.ParsePEM(config.NewSecretSpec(secret).Certificate); err == nil {
			files := []string{corev1.TLSCertKey, corev1.TLSPrivateKeyKey}
			if _, generic := secret.Data["cert"]; generic {
				files = []string{"cert", "key"}
			}
			first := slices.MinFunc(chain, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) })
			c.judgeExpiry(first, "a gateway's certificate in the Secret "+names[i], e.renew(secret, files...))
		}
	}
	return err
}

// credentialNames returns the Secrets that running gateways are told to serve, as namespace/name.
func (e *exam) credentialNames(ctx context.Context) ([]string, error) {
	pods, err := e.pods()
	if pods = where(pods, func(p pod) bool { return p.gatewayLabels != nil }); err != nil || len(pods) == 0 {
		return nil, err
	}
	names := map[string]bool{}
	gateways := schema.GroupVersionResource{Group: config.NetworkingGroup, Version: "v1alpha3", Resource: "gateways"}
	err = kube.Each(ctx, e.cluster.Dynamic.Resource(gateways).List, metav1.ListOptions{}, func(item *unstructured.Unstructured) {
		var g gateway
		if runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &g) != nil {
			return
		}
		selector := labels.SelectorFromSet(g.Spec.Selector)
		for _, p := range where(pods, func(p pod) bool { return selector.Matches(p.gatewayLabels) }) {
			for _, server := range g.Spec.Servers {
				for _, name := range append(server.TLS.CredentialNames, server.TLS.CredentialName) {
					if len(validation.IsDNS1123Subdomain(name)) == 0 {
						names[p.owner.namespace+"/"+name] = true
					}
				}
			}
		}
	})
	return slices.Sorted(maps.Keys(names)), err
}
