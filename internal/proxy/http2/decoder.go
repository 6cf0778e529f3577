package http2

import (
	"bytes"
	"errors"
	"strings"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/http2/hpack"

	"github.com/clewmesh/clew/internal/message"
)

// The first bits of a coded field say what kind it is. Those after them begin a number.
const (
	indexedBit  = 0x80 // a place in the table
	enteringBit = 0x40 // a literal that enters the table
	resizingBit = 0x20 // no field, but a new size for the table
	neverBit    = 0x10 // a literal that nobody may enter into a table
	// huffmanBit is in the first byte of a text.
	huffmanBit = 0x80
	// entryOverhead is what RFC 7541 counts for each field in a table, beside its texts.
	entryOverhead = 32
)

var (
	errUndecodable = errors.New("a header block cannot be decoded")
	errControl     = errors.New("a header's value holds a control character")
	errName        = errors.New("a header has no valid name")
	errPerHop      = errors.New("a header is specific to a connection")
)

// decoder reads HPACK. Unlike that of package hpack, it keeps what it has found out about a field with
// the field, so that one which comes again is neither decoded nor checked again.
type decoder struct {
	// table has the newest last. Those before oldest have been evicted.
	table       []checkedField
	oldest      int
	size, limit int
	// recent is nil while the connection rests.
	recent *recentTexts
}

// checkedField has no space around its value.
type checkedField struct {
	message.Field
	// size is that of the name and the value as they were sent.
	size int
	// flaw is why it cannot be passed on, or nil.
	flaw    error
	badName bool
}

var staticTable = func() (table [61]checkedField) {
	for i := range table {
		fields, _ := hpack.NewDecoder(0, nil).DecodeFull([]byte{indexedBit | byte(i+1)}) // the RFC has them all
		table[i].Name = fields[0].Name
		table[i].setValue(text{value: fields[0].Value})
	}
	return table
}()

func (f *checkedField) setValue(t text) {
	f.Value, f.size, f.flaw = t.value, len(f.Name)+len(t.value), nil
	switch {
	case t.hasControl:
		f.flaw = errControl
	case f.badName:
		f.flaw = errName
	case isPerHop(f.Name, f.Value):
		f.flaw = errPerHop
	case f.Name[0] != ':':
		f.Value = message.TrimSpace(f.Value)
	}
}

// decode hands each field of a whole block to into.
func (d *decoder) decode(coded []byte, into *block) error {
	for begun := false; len(coded) > 0; {
		var n int
		switch first := coded[0]; {
		case first&indexedBit != 0:
			n, coded = number(coded, indexedBit-1)
			field := d.at(n)
			if field == nil {
				return errUndecodable
			}
			into.add(field)
		case first&(enteringBit|resizingBit) == resizingBit:
			if n, coded = number(coded, resizingBit-1); begun || n < 0 || n > initialTableSize {
				return errUndecodable
			}
			d.limit = n
			d.evict()
			continue
		default:
			var field checkedField
			var ok bool
			if coded, ok = d.literal(coded, &field); !ok {
				return errUndecodable
			}
			if into.add(&field); first&enteringBit != 0 {
				d.enter(&field)
			}
		}
		begun = true
	}
	return nil
}

// at returns nil for a place that neither table has.
func (d *decoder) at(place int) *checkedField {
	if place >= 1 && place <= len(staticTable) {
		return &staticTable[place-1]
	}
	if i := len(d.table) + len(staticTable) - place; place > 0 && i >= d.oldest {
		return &d.table[i]
	}
	return nil
}

func (d *decoder) literal(coded []byte, field *checkedField) (rest []byte, ok bool) {
	mask, unique := byte(enteringBit-1), false
	if coded[0]&enteringBit == 0 {
		mask, unique = neverBit-1, coded[0]&neverBit != 0
	}
	if d.recent == nil {
		d.recent = new(recentTexts)
	}
	var t text
	place, rest := number(coded, mask)
	if named := d.at(place); named != nil {
		field.Name, field.badName = named.Name, named.badName
	} else if t, rest, ok = d.recent.read(rest, false); ok && place == 0 {
		field.Name, field.badName = t.value, !t.isName
	} else {
		return nil, false
	}
	if t, rest, ok = d.recent.read(rest, unique); ok {
		field.setValue(t)
	}
	return rest, ok
}

func (d *decoder) enter(field *checkedField) {
	if len(d.table) == cap(d.table) && d.oldest > len(d.table)/2 {
		kept := copy(d.table, d.table[d.oldest:])
		clear(d.table[kept:])
		d.table, d.oldest = d.table[:kept], 0
	}
	d.table, d.size = append(d.table, *field), d.size+field.size+entryOverhead
	d.evict()
}

func (d *decoder) evict() {
	for ; d.size > d.limit; d.oldest++ {
		d.size -= d.table[d.oldest].size + entryOverhead
		d.table[d.oldest] = checkedField{}
	}
}

// number reads an integer as RFC 7541 codes it. It is negative if that is cut short, or is larger than any block.
func number(coded []byte, mask byte) (n int, rest []byte) {
	const largest, longest = 1 << 28, 10
	if n = int(coded[0] & mask); n < int(mask) {
		return n, coded[1:]
	}
	for i, sum := 1, uint64(n); i < min(len(coded), longest); i++ {
		if sum += uint64(coded[i]&0x7f) << (7 * (i - 1)); sum > largest {
			break
		} else if coded[i]&0x80 == 0 {
			return int(sum), coded[i+1:]
		}
	}
	return -1, nil
}

// text is a name or a value, decoded.
type text struct {
	value              string
	hasControl, isName bool
}

// recentTexts holds short texts by their code. Many servers spell out the same fields in every response.
type recentTexts struct {
	slots [64]struct {
		code string
		text
	}
	scratch bytes.Buffer
}

// read takes the text that coded begins with. One that is unique is not kept.
func (r *recentTexts) read(coded []byte, unique bool) (_ text, rest []byte, ok bool) {
	const longestKept = 128
	if len(coded) == 0 {
		return text{}, nil, false
	}
	length, rest := number(coded, huffmanBit-1)
	if length < 0 || length > len(rest) {
		return text{}, nil, false
	}
	code, body, rest := coded[:len(coded)-len(rest)+length], rest[:length], rest[length:]
	slot := &r.slots[(int(code[0])*31+int(code[len(code)/2])*7+int(code[len(code)-1]))%len(r.slots)]
	if slot.code == string(code) {
		return slot.text, rest, true
	}
	var t text
	var err error
	switch keeps := !unique && length <= longestKept; {
	case code[0]&huffmanBit == 0 && keeps:
		slot.code = string(code)
		t.value = slot.code[len(code)-length:]
	case code[0]&huffmanBit == 0:
		t.value, slot = string(body), nil
	case keeps:
		r.scratch.Reset()
		r.scratch.Write(code)
		if _, err = hpack.HuffmanDecode(&r.scratch, body); err == nil {
			both := r.scratch.String()
			slot.code, t.value = both[:len(code)], both[len(code):]
		}
	default:
		t.value, err = hpack.HuffmanDecodeToString(body)
		slot = nil
	}
	if err != nil {
		return text{}, nil, false
	}
	t.hasControl = message.HasControl(t.value)
	if t.isName = !unique && (strings.HasPrefix(t.value, ":") || httpguts.ValidHeaderFieldName(t.value) && !hasUpper(t.value)); slot != nil {
		slot.text = t
	}
	return t, rest, true
}
