package sidecar

import (
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"

	"github.com/clewmesh/clew/internal/agent"
	"github.com/clewmesh/clew/internal/bootstrap"
	"github.com/clewmesh/clew/internal/plan"
)

// Role is what a proxy is to its pod, by the word that Istio has for it.
type Role string

// The roles.
const (
	Sidecar Role = "sidecar"
	Gateway Role = "router"
	// Node is for the proxy of a node's ambient pods, which package ambient runs.
	Node Role = "node"
)

// Config is all that a proxy knows when it starts.
type Config struct {
	bootstrap.Proxy
	Role     Role
	Workload plan.WorkloadID
	// Addresses are the pod's, the primary one first.
	Addresses []netip.Addr

	// serverName is the host in ControlPlane.
	serverName string
}

// Environment looks up a variable, as [os.Getenv] does.
type Environment func(name string) string

// ReadConfig reads what the injector has told a proxy.
func ReadConfig(role Role, env Environment) (Config, error) {
	c := Config{Role: role, Workload: plan.NewWorkloadID(env(bootstrap.PodNamespaceVariable), env(bootstrap.PodNameVariable))}
	err := env.decode(bootstrap.ProxyVariable, &c.Proxy)
	if err != nil {
		return Config{}, err
	}
	if c.serverName, _, err = net.SplitHostPort(c.ControlPlane); err != nil || c.serverName == "" {
		return Config{}, fmt.Errorf("%s: controlPlane is %q, not HOST:PORT", bootstrap.ProxyVariable, c.ControlPlane)
	}
	if err := env.require(bootstrap.PodNamespaceVariable, bootstrap.PodNameVariable, bootstrap.PodIPsVariable); err != nil {
		return Config{}, err
	}
	for text := range strings.SplitSeq(env(bootstrap.PodIPsVariable), ",") {
		ip, err := netip.ParseAddr(strings.TrimSpace(text))
		if err != nil {
			return Config{}, fmt.Errorf("%s: %q is not an IP address", bootstrap.PodIPsVariable, text)
		}
		c.Addresses = append(c.Addresses, ip.Unmap())
	}
	return c, nil
}

// Agent returns how the proxy reaches the control plane, with the credentials that its pod has mounted.
func (c Config) Agent(report func(error)) agent.Config {
	return agent.Config{Address: c.ControlPlane, ServerName: c.serverName, Roots: readRoots, Token: readToken, Report: report}
}

// ReadCapture reads what the injector has told the capture step.
func ReadCapture(env Environment) (settings bootstrap.Capture, err error) {
	if err = env.decode(bootstrap.CaptureVariable, &settings); err == nil && settings.DNS {
		settings.NameServers, err = readNameServers()
	}
	return settings, err
}

func (env Environment) require(names ...string) error {
	for _, name := range names {
		if env(name) == "" {
			return fmt.Errorf("%s is not set; injection sets it", name)
		}
	}
	return nil
}

// decode passes over fields that it does not know, which a newer injector may have written.
func (env Environment) decode(name string, into any) error {
	if err := env.require(name); err != nil {
		return err
	}
	if err := json.Unmarshal([]byte(env(name)), into); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func readToken() (string, error) {
	token, err := os.ReadFile(bootstrap.TokenFile)
	return strings.TrimSpace(string(token)), err
}

func readRoots() (*x509.CertPool, error) {
	text, err := os.ReadFile(bootstrap.RootsFile)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no certificate", bootstrap.RootsFile)
	}
	return roots, nil
}
