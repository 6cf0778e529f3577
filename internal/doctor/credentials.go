package doctor

import (
	"cmp"
	"context"
	"crypto/x509"
	"encoding/json"
	"slices"

	networking "istio.io/api/networking/v1alpha3"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/identity"
	"github.com/clewmesh/clew/internal/kube"
)

// judgeCredentials looks at the certificates that gateways serve. One that is missing or cannot be read
// is left to clew check, and to the Gateway's conditions.
func (e *exam) judgeCredentials(ctx context.Context, c *Check) error {
	ofServers, serversErr := e.serverSecrets(ctx)
	ofListeners, listenersErr := e.listenerSecrets(ctx)
	ofIngresses, ingressesErr := e.ingressSecrets(ctx)
	names, err := slices.Concat(ofServers, ofListeners, ofIngresses), cmp.Or(serversErr, listenersErr, ingressesErr)
	names = where(names, func(name types.NamespacedName) bool { return len(validation.IsDNS1123Subdomain(name.Name)) == 0 })
	slices.SortFunc(names, func(a, b types.NamespacedName) int { return cmp.Compare(a.String(), b.String()) })
	names = slices.Compact(names)
	secrets, errs := make([]*corev1.Secret, len(names)), make([]error, len(names))
	inParallel(len(names), func(i int) {
		secrets[i], errs[i] = e.cluster.CoreV1().Secrets(names[i].Namespace).Get(ctx, names[i].Name, metav1.GetOptions{})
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
			c.judgeExpiry(first, "a gateway's certificate in the Secret "+names[i].String(), e.renew(secret, files...))
		}
	}
	return err
}

// istioGateway is one of Istio's Gateways as the API server gives it.
type istioGateway struct{ Spec *networking.Gateway }

// serverSecrets returns those that Istio's Gateways tell running gateways to serve.
func (e *exam) serverSecrets(ctx context.Context) (names []types.NamespacedName, err error) {
	running, err := e.runningGateways()
	if len(running) == 0 {
		return nil, err
	}
	gateways, err := listCustom[istioGateway](ctx, e, schema.GroupVersionResource{Group: config.NetworkingGroup, Version: "v1alpha3", Resource: "gateways"}, "")
	for _, g := range gateways {
		for _, server := range g.Spec.GetServers() {
			for _, name := range append(server.GetTls().GetCredentialNames(), server.GetTls().GetCredentialName()) {
				names = append(names, besideSelected(running, g.Spec.GetSelector(), name)...)
			}
		}
	}
	return names, err
}

func (e *exam) runningGateways() ([]pod, error) {
	pods, err := e.pods()
	return where(pods, func(p pod) bool { return p.gatewayLabels != nil }), err
}

// besideSelected returns a Secret's name in the namespace of each gateway that a selector takes.
func besideSelected(gateways []pod, selector labels.Set, secret string) (names []types.NamespacedName) {
	for _, p := range gateways {
		if selector.AsSelectorPreValidated().Matches(p.gatewayLabels) {
			names = append(names, types.NamespacedName{Namespace: p.owner.namespace, Name: secret})
		}
	}
	return names
}

// listenerSecrets returns those of the Gateways of Gateway API's that are Clew's, and of their ListenerSets.
func (e *exam) listenerSecrets(ctx context.Context) (names []types.NamespacedName, err error) {
	api := schema.GroupVersion(gatewayv1.GroupVersion)
	gateways, err := listCustom[gatewayv1.Gateway](ctx, e, api.WithResource("gateways"), e.Namespace)
	if len(gateways) == 0 {
		return nil, err
	}
	stored, classesErr := listCustom[gatewayv1.GatewayClass](ctx, e, api.WithResource("gatewayclasses"), "")
	sets, setsErr := listCustom[gatewayv1.ListenerSet](ctx, e, api.WithResource("listenersets"), e.Namespace)
	classes := map[gatewayv1.ObjectName]*config.GatewayClass{}
	for _, class := range stored {
		classes[gatewayv1.ObjectName(class.Name)] = &config.GatewayClass{Spec: &class.Spec}
	}
	add := func(namespace string, tls *gatewayv1.ListenerTLSConfig) {
		for _, ref := range ptr.Deref(tls, gatewayv1.ListenerTLSConfig{}).CertificateRefs {
			names = append(names, referredTo(namespace, ref.Namespace, ref.Name))
		}
	}
	own := map[types.NamespacedName]bool{}
	for _, g := range gateways {
		if class := g.Spec.GatewayClassName; config.Controller(class, classes[class]) != "" {
			own[types.NamespacedName{Namespace: g.Namespace, Name: g.Name}] = true
			for _, listener := range g.Spec.Listeners {
				add(g.Namespace, listener.TLS)
			}
		}
	}
	for _, set := range sets {
		if parent := set.Spec.ParentRef; own[referredTo(set.Namespace, parent.Namespace, parent.Name)] {
			for _, listener := range set.Spec.Listeners {
				add(set.Namespace, listener.TLS)
			}
		}
	}
	return names, cmp.Or(err, classesErr, setsErr)
}

func referredTo(from string, namespace *gatewayv1.Namespace, name gatewayv1.ObjectName) types.NamespacedName {
	return types.NamespacedName{Namespace: string(ptr.Deref(namespace, gatewayv1.Namespace(from))), Name: string(name)}
}

// ingressSecrets returns those of the Ingresses that are Clew's.
func (e *exam) ingressSecrets(ctx context.Context) (names []types.NamespacedName, err error) {
	running, err := e.runningGateways()
	if len(running) == 0 {
		return nil, err
	}
	injector, _ := e.injector() // without it, no pod is known
	classes := map[string]*config.IngressClass{}
	if err := kube.Each(ctx, e.cluster.NetworkingV1().IngressClasses().List, metav1.ListOptions{}, func(class *networkingv1.IngressClass) {
		classes[class.Name] = &config.IngressClass{Spec: class.Spec.DeepCopy()}
	}); err != nil {
		return nil, err
	}
	err = kube.Each(ctx, e.cluster.NetworkingV1().Ingresses("").List, metav1.ListOptions{}, func(live *networkingv1.Ingress) {
		ingress := &config.Ingress{Meta: config.Meta{Annotations: live.Annotations}, Spec: &live.Spec}
		if config.TakesIngress(injector.Mesh, ingress, classes[config.IngressClassRef(ingress).Name]) {
			for _, tls := range live.Spec.TLS {
				names = append(names, besideSelected(running, config.IngressSelector(injector.Mesh), tls.SecretName)...)
			}
		}
	})
	return names, err
}

// listCustom returns the objects of a custom resource that can be read, and none if the cluster lacks its CRD.
func listCustom[T any](ctx context.Context, e *exam, resource schema.GroupVersionResource, namespace string) (all []*T, err error) {
	err = kube.Each(ctx, e.cluster.Dynamic.Resource(resource).Namespace(namespace).List, metav1.ListOptions{}, func(item *unstructured.Unstructured) {
		text, err := item.MarshalJSON()
		if object := new(T); err == nil && json.Unmarshal(text, object) == nil {
			all = append(all, object)
		}
	})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return all, err
}
