package http2

// streamSet holds a connection's open streams by ID. Those mostly come in a row, and so need no hash
// to spread them. The zero value is empty.
type streamSet struct {
	// buckets has a length that is a power of two. Each is a chain through [stream.neighbour].
	buckets []*stream
	count   int
}

func (set *streamSet) bucket(id uint32) **stream {
	return &set.buckets[int(id/2)&(len(set.buckets)-1)]
}

// get returns nil for a stream that is not open.
func (set *streamSet) get(id uint32) (s *stream) {
	if set.count > 0 {
		for s = *set.bucket(id); s != nil && s.id != id; {
			s = s.neighbour
		}
	}
	return s
}

func (set *streamSet) add(s *stream) {
	if set.count == len(set.buckets) {
		all := set.all()
		*set = streamSet{buckets: make([]*stream, max(4, 2*len(all)))}
		for _, each := range all {
			set.add(each)
		}
	}
	bucket := set.bucket(s.id)
	s.neighbour, *bucket = *bucket, s
	set.count++
}

func (set *streamSet) remove(s *stream) {
	for link := set.bucket(s.id); *link != nil; link = &(*link).neighbour {
		if *link == s {
			*link, s.neighbour = s.neighbour, nil
			set.count--
			return
		}
	}
}

// all returns a list that later changes leave alone.
func (set *streamSet) all() (streams []*stream) {
	for _, s := range set.buckets {
		for ; s != nil; s = s.neighbour {
			streams = append(streams, s)
		}
	}
	return streams
}
