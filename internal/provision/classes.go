package provision

import (
	"context"
	"log/slog"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/kube"
)

// classInterval is how often the classes, and with them their CRD, are looked for.
const classInterval = 10 * time.Second

// KeepClasses creates each of Clew's GatewayClasses whenever there is none of its name, until ctx ends.
func KeepClasses(ctx context.Context, cluster dynamic.Interface, log *slog.Logger) {
	classes := cluster.Resource(schema.GroupVersion(gatewayv1.GroupVersion).WithResource("gatewayclasses"))
	for {
		if err := createClasses(ctx, classes); err != nil && !apierrors.IsNotFound(err) && ctx.Err() == nil {
			log.Warn("cannot create a GatewayClass", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(classInterval):
		}
	}
}

func createClasses(ctx context.Context, classes dynamic.ResourceInterface) error {
	stored, err := classes.List(ctx, metav1.ListOptions{ResourceVersion: "0"}) // the API server's cache will do
	if err != nil {
		return err
	}
	for name, controller := range config.BuiltinClasses() {
		if slices.ContainsFunc(stored.Items, func(class unstructured.Unstructured) bool { return class.GetName() == string(name) }) {
			continue
		}
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&gatewayv1.GatewayClass{
			TypeMeta:   metav1.TypeMeta{APIVersion: gatewayv1.GroupVersion.String(), Kind: string(config.KindGatewayClass)},
			ObjectMeta: metav1.ObjectMeta{Name: string(name), Labels: map[string]string{kube.ManagerLabel: kube.Manager}},
			Spec:       gatewayv1.GatewayClassSpec{ControllerName: controller, Description: new("Gateways that Clew deploys")},
		})
		if err != nil {
			return err
		}
		delete(fields, "status")
		if _, err := classes.Create(ctx, &unstructured.Unstructured{Object: fields}, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	return nil
}
