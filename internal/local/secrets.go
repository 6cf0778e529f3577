package local

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	networking "istio.io/api/networking/v1alpha3"

	"github.com/clewmesh/clew/internal/compile"
	"github.com/clewmesh/clew/internal/config"
	"github.com/clewmesh/clew/internal/config/validate"
	"github.com/clewmesh/clew/internal/hostname"
	"github.com/clewmesh/clew/internal/identity"
	"github.com/clewmesh/clew/internal/plan"
	"github.com/clewmesh/clew/internal/virtual"
)

// MadeCertificates says how to trust the certificates that stand in for missing Secrets.
type MadeCertificates struct {
	// CA is the file of their root. Client is that of a certificate and key that it has signed.
	CA      string       `json:"ca"`
	Client  string       `json:"client"`
	Servers []MadeServer `json:"servers"`
}

// MadeServer is a server of a gateway that uses such a certificate.
type MadeServer struct {
	Gateway plan.WorkloadID `json:"gateway"`
	Port    uint32          `json:"port"`
	Secret  string          `json:"secret"`
	// Host is one of the names that it can be called by.
	Host string `json:"host"`
	// Mutual is set if it demands a certificate of its clients.
	Mutual bool `json:"mutual"`
}

// madeSecrets stands in for those that the files lack. Its authority is not the mesh's, and lasts for one run.
type madeSecrets struct {
	ca      *identity.CA
	folder  string
	servers []MadeServer
	secrets map[config.Ref]madeSecret
}

type madeSecret struct {
	*config.Secret
	names []string
}

// withMadeSecrets returns the cluster's objects, and a Secret for each that a Gateway or an Ingress names in vain.
func (m *Mesh) withMadeSecrets(cluster *virtual.Cluster) (config.Set, error) {
	if !m.options.MakeSecrets {
		return cluster.Objects, nil
	}
	made, objects := &m.secrets, maps.Clone(cluster.Objects)
	lacked := lackedSecrets{names: map[config.Ref][]string{}}
	lacked.addServers(cluster)
	lacked.addListeners(cluster)
	kept := map[config.Ref]madeSecret{}
	for ref, names := range lacked.names {
		slices.Sort(names)
		secret := made.secrets[ref]
		if names = slices.Compact(names); !slices.Equal(names, secret.names) {
			spec, err := made.issue(names)
			if err != nil {
				return nil, err
			}
			secret = madeSecret{&config.Secret{Meta: config.Meta{Ref: ref}, Spec: spec}, names}
			m.log.say("%s is missing, so a certificate was made for %s; a cluster would refuse the handshake", ref, strings.Join(names, ", "))
		}
		kept[ref], objects[ref] = secret, secret.Secret
	}
	made.servers, made.secrets = lacked.servers, kept
	return objects, nil
}

// lackedSecrets has the servers that lack a Secret, and the names that each of those must have.
type lackedSecrets struct {
	servers []MadeServer
	names   map[config.Ref][]string
}

func (l *lackedSecrets) add(server MadeServer, secret config.Ref, names []string) {
	server.Secret, server.Host = secret.Namespace+"/"+secret.Name, strings.Replace(names[0], "*", "www", 1)
	l.servers, l.names[secret] = append(l.servers, server), append(l.names[secret], names...)
}

// addServers adds those of Istio's Gateways.
func (l *lackedSecrets) addServers(cluster *virtual.Cluster) {
	for _, gateway := range config.All[*config.Gateway](cluster.Objects) {
		for _, w := range cluster.Pods() {
			if w.Spec.Proxy != config.GatewayProxy || !plan.Selects(gateway.Spec.Selector, w.Spec.Labels) || len(validate.Flaws(gateway)) > 0 {
				continue
			}
			for _, server := range gateway.Spec.Servers {
				for _, name := range secretNames(server.Tls) {
					ref := config.Ref{Kind: config.KindSecret, Namespace: w.Namespace, Name: name}
					if cluster.Objects[ref] != nil {
						continue
					}
					made := MadeServer{Gateway: compile.PodID(w), Port: server.Port.Number, Mutual: server.Tls.Mode == networking.ServerTLSSettings_MUTUAL}
					l.add(made, ref, servedNames(server, cluster.Objects))
				}
			}
		}
	}
}

func secretNames(tls *networking.ServerTLSSettings) []string {
	switch mode := tls.GetMode(); {
	case mode == networking.ServerTLSSettings_PASSTHROUGH || mode == networking.ServerTLSSettings_AUTO_PASSTHROUGH:
		return nil
	case tls.CredentialName != "":
		return []string{tls.CredentialName}
	}
	return tls.CredentialNames
}

// servedNames returns those of a server's names that routes have, then its own, then localhost.
func servedNames(server *networking.Server, objects config.Set) []string {
	var own, routed []hostname.Name
	for _, host := range server.Hosts {
		own = append(own, hostname.Name(strings.ToLower(host[strings.IndexByte(host, '/')+1:])))
	}
	for _, vs := range config.All[*config.VirtualService](objects) {
		for _, host := range vs.Spec.Hosts {
			name := hostname.Name(strings.ToLower(host))
			if len(vs.Spec.Gateways) > 0 && len(validate.Flaws(vs)) == 0 && slices.ContainsFunc(own, func(host hostname.Name) bool { return host.Covers(name) }) {
				routed = append(routed, name)
			}
		}
	}
	return certifiable(append(routed, own...))
}

// certifiable returns those of some names that a certificate and a command can have, and then localhost.
func certifiable(all []hostname.Name) (names []string) {
	for _, name := range all {
		if plain := strings.TrimSuffix(strings.TrimPrefix(string(name), "*."), "."); plain != "" && shellSafe.MatchString(plain) {
			names = append(names, strings.TrimSuffix(string(name), "."))
		}
	}
	return append(names, "localhost")
}

func (s *madeSecrets) issue(names []string) (*config.SecretSpec, error) {
	if s.ca == nil {
		if err := s.start(); err != nil {
			return nil, err
		}
	}
	return issueSecret(s.ca, names...)
}

// start makes the authority, and writes what clients need to a folder that only this user can read.
func (s *madeSecrets) start() error {
	ca, err := identity.NewCA()
	if err != nil {
		return err
	}
	client, err := issueSecret(ca, "client.localhost")
	if err != nil {
		return err
	}
	s.close()
	if s.folder, err = os.MkdirTemp("", "clew-"); err != nil {
		return err
	}
	if err = cmp.Or(os.WriteFile(s.caFile(), client.Roots, 0o600), os.WriteFile(s.clientFile(), slices.Concat(client.Certificate, client.Key), 0o600)); err == nil {
		s.ca = ca
	}
	return err
}

func issueSecret(ca *identity.CA, names ...string) (*config.SecretSpec, error) {
	issued, err := ca.ServerCertificate(names...)
	if err != nil {
		return nil, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(issued.PrivateKey)
	encode := func(kind string, der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}) }
	return &config.SecretSpec{Certificate: encode("CERTIFICATE", issued.Leaf.Raw), Key: encode("PRIVATE KEY", key), Roots: encode("CERTIFICATE", ca.Root().Raw)}, err
}

func (s *madeSecrets) caFile() string { return filepath.Join(s.folder, "ca.pem") }

func (s *madeSecrets) clientFile() string { return filepath.Join(s.folder, "client.pem") }

func (s *madeSecrets) describe() *MadeCertificates {
	if len(s.servers) == 0 {
		return nil
	}
	return &MadeCertificates{CA: s.caFile(), Client: s.clientFile(), Servers: s.servers}
}

func (s *madeSecrets) close() {
	if s.folder != "" {
		_ = os.RemoveAll(s.folder) // what stays is worth nothing without this process
	}
}
