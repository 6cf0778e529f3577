package largemesh

import (
	"crypto/sha256"
	"fmt"
	"testing"
)

// Figures can be compared only for as long as the mesh stays the same.
func TestTheGeneratedMeshDoesNotChange(t *testing.T) {
	for live, want := range map[bool]string{
		false: "2aac6dde11dd315883eaf1bd2cf3cb8de93bb74317b5b85a5184b17a69d2f7d0",
		true:  "1311b0c8ed83ebb86eee8799f08ccff6bf4ac3bec0f35b12d5a796278c408203",
	} {
		mesh, err := Generate(0, 45, live)
		if got := fmt.Sprintf("%x", sha256.Sum256(mesh)); err != nil || got != want {
			t.Errorf("with live %v, its hash is %s (%v)", live, got, err)
		}
	}
}
