package decide

import "iter"

// Flags are Envoy's response flags, by which logs and metrics say what befell a request. Each has the bit
// that Envoy gives it in the attribute response.flags.
type Flags uint32

// The flags that Clew sets.
const (
	NoEndpoint        Flags = 1 << 1
	TimedOut          Flags = 1 << 2
	ConnectFailure    Flags = 1 << 5
	Terminated        Flags = 1 << 6
	Overflow          Flags = 1 << 7
	NoRoute           Flags = 1 << 8
	Delayed           Flags = 1 << 9
	Aborted           Flags = 1 << 10
	RateLimited       Flags = 1 << 11
	AuthorizerRefused Flags = 1 << 12
	ClientGone        Flags = 1 << 14
	RetriesExhausted  Flags = 1 << 15
	BadRequest        Flags = 1 << 18
	BadResponse       Flags = 1 << 23
	NoCluster         Flags = 1 << 24
)

// flagLetters is in the order in which things can happen to one request.
var flagLetters = [...]struct {
	flag    Flags
	letters string
}{
	{Delayed, "DI"}, {BadRequest, "DPE"}, {RateLimited, "RL"}, {AuthorizerRefused, "UAEX"}, {NoRoute, "NR"}, {Aborted, "FI"}, {NoCluster, "NC"},
	{NoEndpoint, "UH"}, {Overflow, "UO"}, {ConnectFailure, "UF"}, {Terminated, "UC"}, {BadResponse, "UPE"}, {TimedOut, "UT"},
	{ClientGone, "DC"}, {RetriesExhausted, "URX"},
}

// Has reports whether a flag is among them.
func (f Flags) Has(flag Flags) bool { return f&flag != 0 }

// All yields each flag by itself, in the order of events.
func (f Flags) All() iter.Seq[Flags] {
	return func(yield func(Flags) bool) {
		for _, each := range flagLetters {
			if f.Has(each.flag) && !yield(each.flag) {
				return
			}
		}
	}
}

// Append adds Envoy's letters, such as "UF,URX", to a text.
func (f Flags) Append(text []byte) []byte {
	for _, each := range flagLetters {
		if f.Has(each.flag) {
			if text, f = append(text, each.letters...), f&^each.flag; f != 0 {
				text = append(text, ',')
			}
		}
	}
	return text
}

// String returns "" for none.
func (f Flags) String() string { return string(f.Append(nil)) }
