package decide

// Speech is what the first bytes of a connection look like.
type Speech uint8

// The kinds of speech.
const (
	// Other is anything else, or silence.
	Other Speech = iota
	HTTP
	// TLS is a client's own handshake.
	TLS
	// MeshTLS is the handshake of another of the mesh's proxies.
	MeshTLS
)

// Opening is how a connection begins.
type Opening struct {
	Speech Speech
	SNI    string
}

// Sniff says whether the first bytes of a connection must be seen before it can be decided.
type Sniff uint8

// The ways to sniff.
const (
	// NoSniff decides at once, since the server may be the first to speak.
	NoSniff Sniff = iota
	// SniffBriefly waits only as long as another proxy could take to start its handshake.
	SniffBriefly
	// SniffBounded waits for the mesh's sniff timeout, and then takes silence for TCP.
	SniffBounded
	// SniffHandshake is for ports that take only TLS. Silence ends the connection.
	SniffHandshake
	// SniffPatiently is for HTTP, whose clients may connect long before they have a request.
	SniffPatiently
)
