package identity

import (
	"context"
	"crypto/x509"
	"time"

	"github.com/spiffe/go-spiffe/v2/spiffeid"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	cav1 "github.com/clewmesh/clew/api/ca/v1"
	"github.com/clewmesh/clew/internal/plan"
)

// Service is a CA that proxies can ask.
type Service struct {
	cav1.UnimplementedAuthorityServer
	// CA returns the authority to sign with now.
	CA       func() *CA
	Lifetime time.Duration
	// Identify returns a workload's SPIFFE ID if the caller may act for it, and a gRPC status otherwise.
	Identify func(context.Context, plan.WorkloadID) (string, error)
}

// Sign implements the service. Whatever names the request asks for, it gets its workload's own.
func (s *Service) Sign(ctx context.Context, request *cav1.SignRequest) (*cav1.SignResponse, error) {
	name, err := s.Identify(ctx, plan.WorkloadID(request.Workload))
	if err != nil {
		return nil, err
	}
	id, err := spiffeid.FromString(name)
	if err != nil {
		return nil, status.Errorf(codes.FailedPrecondition, "%q is not a SPIFFE ID: %v", name, err)
	}
	csr, err := x509.ParseCertificateRequest(request.Csr)
	if err == nil {
		err = csr.CheckSignature()
	}
	if err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "bad certificate request: %v", err)
	}
	ca := s.CA()
	leaf, err := ca.Issue(id, csr.PublicKey, s.Lifetime)
	if err != nil {
		return nil, status.Error(codes.Internal, err.Error())
	}
	return &cav1.SignResponse{Chain: ca.withChain(leaf), Roots: raw(ca.roots...)}, nil
}
