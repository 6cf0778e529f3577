package identity

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"math/rand/v2"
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
	// maxPause bounds the time for which a request that keeps failing is not sent again.
	maxPause = 8 * time.Second
	// spread is the time over which the workloads answer an announcement that they all hear at once.
	spread = time.Second
)

var errNoCertificate = errors.New("the workload has no certificate yet")

// Source holds one workload's certificate and key. The key leaves the process only through [Source.PEM].
// It is safe for concurrent use.
type Source struct {
	authority cav1.AuthorityClient
	workload  plan.WorkloadID
	renewed   func(Held)
	current   atomic.Pointer[credential]
	announced atomic.Pointer[announcement]
	// wake has Rotate look again.
	wake chan struct{}
	// next is closed, and replaced, by each renewal.
	next atomic.Pointer[chan struct{}]

	renewing sync.Mutex
	pending  *application
}

// Held describes a certificate, and the roots that came with it.
type Held struct {
	Expiry  time.Time
	Edition string
	// Root is the one of Trusted that the certificate leads to.
	Root    Fingerprint
	Trusted []Fingerprint
}

type credential struct {
	Held
	svid    *x509svid.SVID
	roots   *x509bundle.Bundle
	renewAt time.Time
	// answers is the last announcement before it was asked for.
	answers *announcement
}

type announcement struct {
	edition string
	renewAt time.Time
}

// application is a request that has not been granted yet. The same one is sent until it is, since an
// outside signer may take longer than any one call.
type application struct {
	id       string
	key, csr []byte

	failures int
	failure  error
	resumeAt time.Time
}

// NewSource returns a source that is empty until its first renewal. It tells renewed of each certificate.
func NewSource(authority cav1.AuthorityClient, workload plan.WorkloadID, renewed func(Held)) *Source {
	s := &Source{authority: authority, workload: workload, renewed: renewed, wake: make(chan struct{}, 1)}
	s.next.Store(new(make(chan struct{})))
	return s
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

// Renew gets a certificate with a new key, for the identity that the workload should have. If that
// fails, the last one stays in use.
func (s *Source) Renew(ctx context.Context, id string) error {
	s.renewing.Lock()
	defer s.renewing.Unlock()
	if s.pending == nil || s.pending.id != id {
		fresh, err := newApplication(id)
		if err != nil {
			return fmt.Errorf("making a key for %s: %w", s.workload, err)
		}
		s.pending = fresh
	}
	a := s.pending
	if time.Now().Before(a.resumeAt) {
		return a.failure
	}
	next, err := s.request(ctx, a)
	if err != nil {
		a.failure = fmt.Errorf("getting a certificate for %s: %w", s.workload, err)
		a.resumeAt = time.Now().Add(min(time.Duration(a.failures)*retryInterval, maxPause))
		a.failures++
		return a.failure
	}
	s.pending = nil
	s.current.Store(next)
	close(*s.next.Swap(new(make(chan struct{}))))
	s.renewed(next.Held)
	s.rouse()
	return nil
}

func newApplication(id string) (*application, error) {
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	a := &application{id: id}
	if a.key, err = x509.MarshalPKCS8PrivateKey(key); err == nil {
		a.csr, err = newCSR(id, key)
	}
	return a, err
}

func (s *Source) request(ctx context.Context, a *application) (*credential, error) {
	ctx, cancel := context.WithTimeout(ctx, signTimeout)
	defer cancel()
	c := &credential{answers: s.announced.Load()}
	response, err := s.authority.Sign(ctx, &cav1.SignRequest{Workload: string(s.workload), Csr: a.csr})
	if err != nil {
		return nil, err
	}
	if c.svid, err = x509svid.ParseRaw(bytes.Join(response.Chain, nil), a.key); err != nil {
		return nil, err
	}
	if c.roots, err = x509bundle.ParseRaw(c.svid.ID.TrustDomain(), bytes.Join(response.Roots, nil)); err != nil {
		return nil, err
	}
	chain := c.svid.Certificates
	c.Held = Held{Expiry: chain[0].NotAfter, Edition: response.Edition}
	for _, root := range c.roots.X509Authorities() {
		c.Trusted = append(c.Trusted, FingerprintOf(root))
		if c.Root == "" && chain[len(chain)-1].CheckSignatureFrom(root) == nil {
			c.Root = FingerprintOf(root)
		}
	}
	// About halfway, and not all workloads at once. Round(0) goes by the wall clock, as expiry does.
	share := 0.45 + 0.1*rand.Float64()
	c.renewAt = time.Now().Add(time.Duration(share * float64(time.Until(c.Expiry)))).Round(0)
	return c, nil
}

// Announce has Rotate renew the certificate now, unless it is of the given edition.
func (s *Source) Announce(edition string) {
	s.announced.Store(&announcement{edition, time.Now().Add(rand.N(spread))})
	s.rouse()
}

func (s *Source) rouse() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// untilDue returns how long the certificate can stay. One that was asked for after an announcement
// answers it, whatever its edition: it may be the announcement that is behind.
func (s *Source) untilDue() time.Duration {
	current, announced := s.current.Load(), s.announced.Load()
	switch {
	case current == nil:
		return checkInterval
	case announced != current.answers && announced.edition != current.Edition:
		return time.Until(announced.renewAt)
	default:
		return time.Until(current.renewAt)
	}
}

// Rotate renews the certificate in good time until ctx ends. It reports each failure, and tries again.
func (s *Source) Rotate(ctx context.Context, report func(error)) {
	for failures := 0; ; {
		wait := retryInterval << min(failures, 6)
		if failures == 0 {
			wait = max(s.untilDue(), retryInterval/10)
		}
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		case <-time.After(min(wait, checkInterval)):
		}
		if s.untilDue() > 0 {
			failures = 0
		} else if err := s.Renew(ctx, s.Identity()); err == nil {
			failures = 0
		} else if failures++; ctx.Err() == nil {
			report(err)
		}
	}
}
