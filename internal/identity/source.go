package identity

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/x509"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/spiffe/go-spiffe/v2/bundle/x509bundle"
	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"github.com/spiffe/go-spiffe/v2/svid/x509svid"

	cav1 "github.com/clewmesh/clew/api/ca/v1"
	"github.com/clewmesh/clew/internal/plan"
)

const (
	signTimeout = 10 * time.Second
	// checkInterval bounds a sleep, since timers stand still while a machine is suspended.
	checkInterval = time.Minute
	retryInterval = time.Second
)

var errNoCertificate = errors.New("the workload has no certificate yet")

// Source holds one workload's certificate and key. The key never leaves the process. It is safe for
// concurrent use.
type Source struct {
	authority cav1.AuthorityClient
	workload  plan.WorkloadID
	renewed   func(expiry time.Time)
	renewing  sync.Mutex
	current   atomic.Pointer[credential]
}

type credential struct {
	svid    *x509svid.SVID
	roots   *x509bundle.Bundle
	renewAt time.Time
}

// NewSource returns a source that is empty until its first renewal. It tells renewed of each certificate.
func NewSource(authority cav1.AuthorityClient, workload plan.WorkloadID, renewed func(expiry time.Time)) *Source {
	return &Source{authority: authority, workload: workload, renewed: renewed}
}

// Identity returns the SPIFFE ID of the current certificate, or "".
func (s *Source) Identity() string {
	if current := s.current.Load(); current != nil {
		return current.svid.ID.String()
	}
	return ""
}

// GetX509SVID returns the current certificate.
func (s *Source) GetX509SVID() (*x509svid.SVID, error) {
	if current := s.current.Load(); current != nil {
		return current.svid, nil
	}
	return nil, errNoCertificate
}

// GetX509BundleForTrustDomain returns the roots, for the workload's own trust domain only.
func (s *Source) GetX509BundleForTrustDomain(domain spiffeid.TrustDomain) (*x509bundle.Bundle, error) {
	if current := s.current.Load(); current != nil {
		return current.roots.GetX509BundleForTrustDomain(domain)
	}
	return nil, errNoCertificate
}

// Renew gets a certificate for a new key. If that fails, the last one stays in use.
func (s *Source) Renew(ctx context.Context) error {
	s.renewing.Lock()
	defer s.renewing.Unlock()
	ctx, cancel := context.WithTimeout(ctx, signTimeout)
	defer cancel()
	next, err := s.request(ctx)
	if err != nil {
		return fmt.Errorf("getting a certificate for %s: %w", s.workload, err)
	}
	s.current.Store(next)
	s.renewed(next.svid.Certificates[0].NotAfter)
	return nil
}

func (s *Source) request(ctx context.Context) (*credential, error) {
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	csr, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{}, key)
	if err != nil {
		return nil, err
	}
	response, err := s.authority.Sign(ctx, &cav1.SignRequest{Workload: string(s.workload), Csr: csr})
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	svid, err := x509svid.ParseRaw(bytes.Join(response.Chain, nil), keyDER)
	if err != nil {
		return nil, err
	}
	roots, err := x509bundle.ParseRaw(svid.ID.TrustDomain(), bytes.Join(response.Roots, nil))
	if err != nil {
		return nil, err
	}
	// About halfway, and not all workloads at once. Round(0) goes by the wall clock, as expiry does.
	share := 0.45 + 0.1*mathrand.Float64()
	renewAt := time.Now().Add(time.Duration(share * float64(time.Until(svid.Certificates[0].NotAfter)))).Round(0)
	return &credential{svid, roots, renewAt}, nil
}

// Rotate renews the certificate in good time until ctx ends. It reports each failure, and tries again.
func (s *Source) Rotate(ctx context.Context, report func(error)) {
	for failures := 0; ; {
		wait := retryInterval << min(failures, 6)
		current := s.current.Load()
		if current != nil && failures == 0 {
			wait = max(time.Until(current.renewAt), retryInterval/10)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(wait, checkInterval)):
		}
		if current = s.current.Load(); current == nil || time.Now().Before(current.renewAt) {
			continue
		}
		if err := s.Renew(ctx); err == nil {
			failures = 0
		} else if failures++; ctx.Err() == nil {
			report(err)
		}
	}
}
