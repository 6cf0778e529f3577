package files

import (
	"fmt"
	"io"

	"google.golang.org/protobuf/proto"

	"github.com/clewmesh/clew/internal/config"
)

// Plain is a document that is no part of a mesh's configuration, read by the same rules and limits.
type Plain struct {
	config.Source
	JSON []byte
	// Repeats are the keys that overwrote others.
	Repeats []config.Flaw
}

// ReadPlain returns the documents of a file or of StandardInput, but for empty ones. One of over
// limit bytes is refused before it is parsed.
func ReadPlain(name string, stdin io.Reader, limit int) (all []Plain, err error) {
	err = NewLoader(Input{Stdin: stdin}).content(name, func(name string, data []byte) error {
		if len(data) > limit {
			return &Error{config.Position{File: name}, fmt.Sprintf("larger than the limit of %d KiB", limit>>10)}
		}
		return parse(name, data, collectPlain(&all))
	})
	return all, err
}

// ParsePlain is [ReadPlain] for text that is at hand.
func ParsePlain(name string, text []byte) (all []Plain, err error) {
	err = parse(name, text, collectPlain(&all))
	return all, err
}

func collectPlain(all *[]Plain) func(document) error {
	return func(doc document) error {
		if doc.root.kind != nullNode {
			*all = append(*all, Plain{doc, doc.root.appendJSON(nil), doc.root.repeatedKeys("")})
		}
		return nil
	}
}

// DecodeSettings fills a message from JSON as mesh settings are read, and returns what is wrong with it.
func DecodeSettings(json []byte, message proto.Message) []config.Flaw {
	roots, failure := parseJSON(json, 0)
	if failure != nil {
		return []config.Flaw{{Message: failure.cause}}
	}
	decoder := specDecoder{lenient: true}
	for _, root := range roots {
		decoder.message(root, message.ProtoReflect(), "")
	}
	return decoder.flaws
}
