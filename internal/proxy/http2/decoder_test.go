package http2

import (
	"bytes"
	"cmp"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http2/hpack"

	"github.com/clewmesh/clew/internal/message"
)

// twins decode the same blocks: one with Clew's decoder, and one with that of package hpack.
type twins struct {
	own   block
	plain *hpack.Decoder
}

func newTwins() *twins {
	t := &twins{plain: hpack.NewDecoder(initialTableSize, nil)}
	t.own.init(MaxHead)
	return t
}

// decode fails the test if the two differ, and reports whether the connection would go on.
func (w *twins) decode(t *testing.T, coded []byte) bool {
	t.Helper()
	w.own.start(1, true)
	fields, want := w.plain.DecodeFull(coded)
	got := cmp.Or(w.own.decode(coded[:len(coded)/2], false), w.own.decode(coded[len(coded)/2:], true))
	if got != nil || want != nil {
		// hpack overlooks a late change of size while its table is empty, and otherwise refuses a second in a row.
		resizes := slices.ContainsFunc(coded, func(b byte) bool { return b&(indexedBit|enteringBit|resizingBit) == resizingBit })
		if (got == nil) != (want == nil) && !resizes && len(coded) <= 2*MaxHead {
			t.Fatalf("% x gives %v, and with hpack %v", coded, got, want)
		}
		return false
	}
	var sound message.Header
	for _, f := range fields {
		named := f.IsPseudo() || httpguts.ValidHeaderFieldName(f.Name) && f.Name == strings.ToLower(f.Name)
		if !named || !httpguts.ValidHeaderFieldValue(f.Value) || isPerHop(f.Name, f.Value) {
			break
		}
		if !f.IsPseudo() {
			f.Value = strings.Trim(f.Value, " \t")
		}
		sound.Add(f.Name, f.Value)
	}
	// The block may stop sooner, for the number or the order of its fields.
	kept := w.own.fields
	if len(kept) > len(sound) || !slices.Equal(kept, sound[:len(kept)]) || w.own.err == nil && len(kept) != len(fields) ||
		len(kept) < len(sound) && !errors.Is(w.own.err, errTooLarge) && sound[len(kept)].Name[0] != ':' {
		t.Fatalf("% x is %q (%v), and with hpack %v", coded, kept, w.own.err, fields)
	}
	return true
}

func TestDecodedFieldsAreThoseThatWereSent(t *testing.T) {
	var coded bytes.Buffer
	encoder, w, random := hpack.NewEncoder(&coded), newTwins(), rand.New(rand.NewPCG(3, 4))
	names := []string{"accept", "x-one", "x-two", "Bad", ":path", strings.Repeat("n", 200)}
	for range 5000 {
		if coded.Reset(); random.IntN(300) == 0 {
			encoder.SetMaxDynamicTableSize(random.Uint32N(initialTableSize))
		}
		for range 1 + random.IntN(4) {
			value := strconv.Itoa(random.IntN(2))
			if random.IntN(40) == 0 {
				value = strings.Repeat("v", random.IntN(300)) + " "
			}
			_ = encoder.WriteField(hpack.HeaderField{Name: names[random.IntN(len(names))], Value: value, Sensitive: random.IntN(4) == 0})
		}
		if !w.decode(t, coded.Bytes()) {
			t.Fatalf("% x is refused", coded.Bytes())
		}
	}
}

func TestANumberThatIsPaddedHidesNoField(t *testing.T) {
	// This is accept-charset, by its place in the table, with zeros after the number.
	const padded = "\x0f\x80\x80\x80\x80\x00\x01v"
	w := newTwins()
	for _, coded := range []string{"\x40\x01a\x01b", "\xbe", padded + "\x40\x01c\x01d", "\xbe", padded + "\x90", padded + "\x90"} {
		if !w.decode(t, []byte(coded)) {
			t.Fatalf("% x is refused", coded)
		}
	}
}

func FuzzDecoder(f *testing.F) {
	f.Add([]byte("\x82\x40\x01a\x01b"), []byte("\xbe\x10\x01c\x01d"), []byte("\x40\x01e\x01f\xbe"))
	f.Add([]byte("\x40\x01a\x01b"), []byte("\xbe"), []byte("\x20"))
	f.Add([]byte("\x82"), []byte("\x82\x3f\xe1\x1f"), []byte("\x0f\xff\xff\xff\xff\x7f\x01"))
	f.Fuzz(func(t *testing.T, first, second, third []byte) {
		w := newTwins()
		for _, coded := range [][]byte{first, second, second, third, second, first} {
			if !w.decode(t, coded) {
				return
			}
		}
	})
}
