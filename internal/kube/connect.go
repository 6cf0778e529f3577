package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"time"

	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // kubeconfigs that kubectl takes
	"k8s.io/client-go/rest"

	"github.com/clewmesh/clew/internal/version"
)

// reachTimeout is how long a cluster may take to answer at all.
const reachTimeout = 5 * time.Second

// Cluster is a connection to an API server that has answered. It is safe for concurrent use.
type Cluster struct {
	kubernetes.Interface
	Dynamic dynamic.Interface
	Config  *rest.Config
	Version apiversion.Info
}

// Configure returns a copy of a client's settings, as one of Clew's programs uses them.
func Configure(config *rest.Config, program string) *rest.Config {
	config = rest.CopyConfig(config)
	// The API server's own priority and fairness is a better brake than a fixed rate.
	config.QPS, config.UserAgent = -1, program+"/"+version.Get().Version
	return config
}

// Connect returns the clients of a cluster, or says within seconds why it cannot be reached.
func Connect(ctx context.Context, config *rest.Config) (*Cluster, error) {
	config = Configure(config, "clew")
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig cannot be used: %w", err)
	}
	typed, err := kubernetes.NewForConfigAndClient(config, client)
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig cannot be used: %w", err)
	}
	cluster := &Cluster{Interface: typed, Config: config}
	if cluster.Dynamic, err = dynamic.NewForConfigAndClient(config, client); err != nil {
		return nil, fmt.Errorf("the kubeconfig cannot be used: %w", err)
	}
	if err := cluster.readVersion(ctx); err != nil {
		return nil, fmt.Errorf("cannot reach the cluster at %s: %w", config.Host, err)
	}
	return cluster, nil
}

func (c *Cluster) readVersion(ctx context.Context) error {
	timeout := reachTimeout
	if c.Config.ExecProvider != nil {
		timeout = time.Minute // its plugin may be waiting for the user to sign in
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	body, err := c.Discovery().RESTClient().Get().AbsPath("/version").MaxRetries(0).DoRaw(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer within %s", timeout)
	} else if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	} else if err != nil {
		return err
	}
	if json.Unmarshal(body, &c.Version) != nil || c.Version.GitVersion == "" {
		return errors.New("it does not answer as a Kubernetes API server")
	}
	return nil
}
