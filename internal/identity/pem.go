package identity

// PEM is a workload's key and certificates as files hold them.
type PEM struct {
	Key, Chain, Roots []byte
}

// PEM is for an app that does its own TLS. It returns nil before the first certificate, and a channel
// that is closed when there is another.
func (s *Source) PEM() (_ *PEM, renewed <-chan struct{}, err error) {
	// In this order, no renewal goes unnoticed.
	renewed = *s.next.Load()
	current := s.current.Load()
	if current == nil {
		return nil, renewed, nil
	}
	files := new(PEM)
	if files.Chain, files.Key, err = current.svid.Marshal(); err == nil {
		files.Roots, err = current.roots.Marshal()
	}
	return files, renewed, err
}
