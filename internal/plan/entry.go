package plan

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	planv1 "github.com/clewmesh/clew/api/plan/v1"
)

// Version is a hash of a resource's name and content, so that all replicas agree on it.
type Version uint64

// Entry is one resource, kept encoded until it is used. It is safe for concurrent use.
type Entry struct {
	Name    Name
	Version Version
	Encoded []byte

	prepared atomic.Value
	// view is kept for a workload, since each report on the proxies asks for it.
	view    atomic.Pointer[[]Layer]
	wrapped atomic.Pointer[[]byte]
}

// NewEntry wraps a resource that is already encoded.
func NewEntry(name Name, encoded []byte) *Entry {
	hash := sha256.New()
	hash.Write([]byte(name.String() + "\x00"))
	hash.Write(encoded)
	return &Entry{Name: name, Version: Version(binary.BigEndian.Uint64(hash.Sum(nil))), Encoded: encoded}
}

// Marshal encodes a resource. Equal resources give equal bytes.
func Marshal(resource *planv1.Resource) ([]byte, error) {
	return proto.MarshalOptions{Deterministic: true}.Marshal(resource)
}

// Decode returns the resource.
func (e *Entry) Decode() (*planv1.Resource, error) {
	resource := new(planv1.Resource)
	if err := proto.Unmarshal(e.Encoded, resource); err != nil {
		return nil, fmt.Errorf("decoding %s: %w", e.Name, err)
	}
	return resource, nil
}

// Wrapped is [Set.Encoded] for one entry.
func (e *Entry) Wrapped(encode func([]*Entry) []byte) []byte {
	if e.wrapped.Load() == nil {
		e.wrapped.CompareAndSwap(nil, new(encode([]*Entry{e})))
	}
	return *e.wrapped.Load()
}

// Prepare returns the entry in the form that its user needs, calling build on first use. An entry
// has one such form. The result is nil for a nil entry and for one that cannot be decoded.
func Prepare[T any](e *Entry, build func(*planv1.Resource) *T) *T {
	if e == nil {
		return nil
	}
	if prepared, ok := e.prepared.Load().(*T); ok {
		return prepared
	}
	var prepared *T
	if resource, err := e.Decode(); err == nil {
		prepared = build(resource)
	}
	if !e.prepared.CompareAndSwap(nil, prepared) {
		return Prepare(e, build)
	}
	return prepared
}
