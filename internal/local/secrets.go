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

	"github.com/clewmesh/clew/internal/config"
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
	lacked := findLackedSecrets(cluster)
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
