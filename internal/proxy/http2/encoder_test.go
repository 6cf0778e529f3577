package http2

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/net/http2/hpack"

	"github.com/clewmesh/clew/internal/message"
)

func TestBlocksDecodeAsTheyWereMeantWhileTheTableChanges(t *testing.T) {
	var e encoder
	e.init()
	decoder, random := hpack.NewDecoder(initialTableSize, nil), rand.New(rand.NewPCG(1, 2))
	for i := range 5000 {
		if random.IntN(200) == 0 {
			e.limitTable(random.Uint32N(initialTableSize))
		}
		want := []hpack.HeaderField{{Name: ":status", Value: "200"}, {Name: "server", Value: "app"}, {Name: "cookie", Value: "a", Sensitive: true}}
		want = append(want, hpack.HeaderField{Name: "date", Value: strconv.Itoa(i / 7)}, hpack.HeaderField{Name: "a", Value: strconv.Itoa(random.IntN(3))})
		// It comes first or last, and on both sides of the length that takes a second byte.
		id := hpack.HeaderField{Name: message.RequestIDHeader, Value: strings.Repeat("f", 120+i%16), Sensitive: true}
		want = slices.Insert(want, i%2*len(want), id)
		for _, field := range want {
			e.field(field.Name, field.Value)
		}
		if got, err := decoder.DecodeFull(e.finish()); !slices.Equal(got, want) {
			t.Fatalf("block %d is %v (%v), want %v", i, got, err, want)
		}
	}
}
