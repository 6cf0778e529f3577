package local

import (
	"sync"

	"github.com/clewmesh/clew/internal/local/loopback"
)

// portBook remembers the local ports given to commands, which may not be listening yet. The zero
// value is ready to use.
type portBook struct {
	given sync.Map
}

// reserve returns the port that the pod declares if that is free here, so that an app which ignores
// $PORT is found too, and any free port otherwise.
func (b *portBook) reserve(declared uint16) (uint16, error) {
	for want := declared; ; want = 0 {
		listener, err := loopback.Listen(want)
		if err != nil && want == 0 {
			return 0, err
		}
		if err == nil {
			port := loopback.Address(listener).Port()
			listener.Close()
			if _, taken := b.given.LoadOrStore(port, true); !taken {
				return port, nil
			}
		}
	}
}

func (b *portBook) release(ports map[uint16]uint16) {
	for _, port := range ports {
		b.given.Delete(port)
	}
}
