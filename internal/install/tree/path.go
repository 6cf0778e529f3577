package tree

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// maxSteps bounds a path, and so the depth of what it creates.
const maxSteps = 64

// Path leads into a tree, in the syntax of istioctl's --set and of overlays:
//
//	a.b          an entry of a map; write a dot in a key as \. or the key as ["x.y"]
//	a[0]         an item of a list; the index just past the end, or -1, is a new last item
//	a[name:x]    the first item whose entry "name" is x
//	a[x]         the first item that is x, or else the first that the regular expression x matches
//
// A dot may come before a bracket.
type Path []step

type stepKind uint8

const (
	byKey stepKind = iota
	byIndex
	byEntry
	byValue
)

type step struct {
	kind       stepKind
	key, value string
	index      int
}

// ParsePath reads a path.
func ParsePath(text string) (Path, error) {
	var path Path
	for rest := strings.TrimPrefix(text, "."); ; rest = strings.TrimPrefix(rest, ".") {
		cut := cutKey
		if strings.HasPrefix(rest, "[") {
			cut = cutBrackets
		}
		next, after, err := cut(rest)
		if err != nil {
			return nil, err
		}
		switch path, rest = append(path, next), after; {
		case len(path) > maxSteps:
			return nil, fmt.Errorf("the path is longer than the limit of %d steps", maxSteps)
		case rest == "":
			return path, nil
		case rest[0] != '.' && rest[0] != '[':
			return nil, fmt.Errorf("a dot is missing before %q", rest)
		}
	}
}

func cutKey(text string) (step, string, error) {
	end := 0
	for end < len(text) && text[end] != '.' && text[end] != '[' {
		if strings.HasPrefix(text[end:], `\.`) {
			end++
		}
		end++
	}
	if end == 0 {
		return step{}, "", errors.New("the path has an empty step")
	}
	return step{key: strings.ReplaceAll(text[:end], `\.`, ".")}, text[end:], nil
}

func cutBrackets(text string) (step, string, error) {
	if quoted, err := strconv.QuotedPrefix(text[1:]); err == nil && strings.HasPrefix(text[1+len(quoted):], "]") {
		key, err := strconv.Unquote(quoted)
		return step{key: key}, text[len(quoted)+2:], err
	}
	depth := 0
	for i := range len(text) {
		switch text[i] {
		case '[':
			depth++
		case ']':
			if depth--; depth == 0 {
				selector, err := parseSelector(strings.ReplaceAll(text[1:i], `\.`, "."))
				return selector, text[i+1:], err
			}
		}
	}
	return step{}, "", errors.New("a [ is not closed")
}

func parseSelector(text string) (step, error) {
	if index, err := strconv.Atoi(text); err == nil {
		if index < -1 {
			return step{}, fmt.Errorf("[%d] is no index; -1 adds an item", index)
		}
		return step{kind: byIndex, index: index}, nil
	}
	if text == "" {
		return step{}, errors.New("[] selects nothing; write an index, or key:value")
	}
	unescaped := strings.ReplaceAll(text, `\:`, ":")
	if key, value, ok := strings.Cut(unescaped, ":"); ok && key != "" && !strings.HasPrefix(text, key+`\:`) {
		return step{kind: byEntry, key: key, value: value}, nil
	}
	return step{kind: byValue, value: strings.TrimPrefix(unescaped, ":")}, nil
}

// ParseAssignment splits path=value at the first = that is not between brackets.
func ParseAssignment(text string) (Path, string, error) {
	depth := 0
	for i := range len(text) {
		switch {
		case text[i] == '[':
			depth++
		case text[i] == ']':
			depth--
		case text[i] == '=' && depth <= 0:
			path, err := ParsePath(strings.TrimSpace(text[:i]))
			return path, strings.TrimSpace(text[i+1:]), err
		}
	}
	if depth > 0 {
		return nil, "", errors.New("a [ is not closed")
	}
	return nil, "", errors.New("write it as path=value")
}

// Without returns p less a first step that is the given key.
func (p Path) Without(key string) Path {
	if len(p) > 1 && p[0] == (step{key: key}) {
		return p[1:]
	}
	return p
}

func (s step) String() string {
	switch s.kind {
	case byIndex:
		return fmt.Sprintf("[%d]", s.index)
	case byEntry:
		return "[" + s.key + ":" + s.value + "]"
	case byValue:
		return "[" + s.value + "]"
	default:
		return strconv.Quote(s.key)
	}
}
