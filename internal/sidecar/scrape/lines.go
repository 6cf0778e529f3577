package scrape

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
)

const maxLine = 64 << 10

// copyMetrics passes on whole lines of metrics, each with its newline, so that more can follow them.
// It stops at the first line that is not one: a scraper would throw the whole page away for it, and
// what is not metrics has no place on a port that no policy guards.
func copyMetrics(w io.Writer, r io.Reader) error {
	in, out := bufio.NewReaderSize(r, maxLine), bufio.NewWriter(w)
	defer out.Flush() // a scraper that has gone shows at the next write
	for number := 1; ; number++ {
		line, err := in.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			return fmt.Errorf("line %d is over the limit of %d KiB", number, maxLine>>10)
		} else if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		line = bytes.TrimLeft(bytes.TrimRight(line, "\r\n"), " \t")
		switch {
		case len(line) == 0, string(bytes.TrimSpace(line)) == "# EOF":
		case line[0] == '#' || isSample(line):
			_, _ = out.Write(line) // the error stays for the next call
			if err := out.WriteByte('\n'); err != nil {
				return err
			}
		default:
			return fmt.Errorf("line %d is not a metric", number)
		}
		if err != nil {
			return nil
		}
	}
}

// isSample reports whether a line has a sample's outline: a name or labels or both, a value, and perhaps
// a time and an exemplar. Reading the labels is left to the scraper.
func isSample(line []byte) bool {
	rest := bytes.TrimLeftFunc(line, func(c rune) bool {
		return c == '_' || c == ':' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
	})
	named := len(rest) < len(line)
	switch labels := bytes.TrimLeft(rest, " \t"); {
	case named && line[0] <= '9':
		return false
	case bytes.HasPrefix(labels, []byte("{")):
		rest = afterLabels(labels)
	case !named || len(labels) == len(rest):
		return false
	}
	rest, _, _ = bytes.Cut(rest, []byte(" # "))
	numbers := 0
	for field := range bytes.FieldsSeq(rest) {
		if _, err := strconv.ParseFloat(string(field), 64); err != nil {
			return false
		}
		numbers++
	}
	return numbers == 1 || numbers == 2
}

// afterLabels returns what follows the closing brace, or nothing if there is none.
func afterLabels(text []byte) []byte {
	for i, quoted := 0, false; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && quoted:
			i++
		case c == '"':
			quoted = !quoted
		case c == '}' && !quoted:
			return text[i+1:]
		}
	}
	return nil
}
