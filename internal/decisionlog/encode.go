package decisionlog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gowebpki/jcs"
)

const (
	maxDepth = 32
	space    = " \t\r\n"
)

// An encoder writes the form that a decision's hash covers. It is RFC 8785 but
// for the order of names, which is that of JavaScript's localeCompare. Its input
// has passed [json.Valid].
type encoder struct{ rest []byte }

// A member's name and value are already encoded. An array's have no name.
type member struct {
	name, value, key []byte
}

func join(open byte, members []member, end byte) []byte {
	size := 2
	for _, m := range members {
		size += len(m.name) + len(m.value) + 2
	}
	b := append(make([]byte, 0, size), open)
	for i, m := range members {
		if i > 0 {
			b = append(b, ',')
		}
		if m.name != nil {
			b = append(append(b, m.name...), ':')
		}
		b = append(b, m.value...)
	}
	return append(b, end)
}

// unquote returns "" for anything but a string.
func unquote(value []byte) (s string) {
	if len(value) > 0 && value[0] == '"' && bytes.IndexByte(value, '\\') < 0 {
		return string(value[1 : len(value)-1])
	}
	_ = json.Unmarshal(value, &s)
	return s
}

// alphabet is printable ASCII in the order of Unicode's root collation.
const alphabet = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$0123456789abcdefghijklmnopqrstuvwxyz"

// sortKey orders names by alphabet, and on a tie puts lower case first. It is
// nil for a name with any other character.
func sortKey(name string) []byte {
	key := make([]byte, 2*len(name)+1)
	for i, c := range []byte(name) {
		if 'A' <= c && c <= 'Z' {
			c, key[len(name)+1+i] = c-'A'+'a', 1
		}
		if key[i] = byte(strings.IndexByte(alphabet, c) + 1); key[i] == 0 {
			return nil
		}
	}
	return key
}

// peek skips to the next value or closing bracket.
func (e *encoder) peek() byte {
	for strings.IndexByte(space+",:", e.rest[0]) >= 0 {
		e.rest = e.rest[1:]
	}
	return e.rest[0]
}

// members reads an object or an array, in the order to hash it.
func (e *encoder) members(depth int) ([]member, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("is nested more than %d deep", maxDepth)
	}
	named := e.rest[0] == '{'
	members := make([]member, 0, 16/depth)
	for e.rest = e.rest[1:]; e.peek() != '}' && e.peek() != ']'; {
		var m member
		var err error
		if named {
			m.name = e.scalar()
			if m.key = sortKey(unquote(m.name)); m.key == nil {
				return nil, errors.New("has a member name that is not printable ASCII, so its hash depends on its writer's locale")
			}
		}
		if m.value, err = e.value(depth); err != nil {
			return nil, err
		}
		members = append(members, m)
	}
	if e.rest = e.rest[1:]; !named {
		return members, nil
	}
	slices.SortFunc(members, func(a, b member) int { return bytes.Compare(a.key, b.key) })
	for i := 1; i < len(members); i++ {
		if bytes.Equal(members[i-1].key, members[i].key) {
			return nil, errors.New("has a member twice")
		}
	}
	return members, nil
}

func (e *encoder) value(depth int) ([]byte, error) {
	switch e.peek() {
	case '{':
		members, err := e.members(depth + 1)
		return join('{', members, '}'), err
	case '[':
		members, err := e.members(depth + 1)
		return join('[', members, ']'), err
	}
	return e.scalar(), nil
}

func (e *encoder) scalar() []byte {
	n, plain := 1, true
	if e.rest[0] == '"' {
		for ; e.rest[n] != '"'; n++ {
			if e.rest[n] == '\\' {
				n, plain = n+1, false
			}
		}
		n++
	} else {
		n, plain = bytes.IndexAny(e.rest, space+",]}"), e.rest[0] > '9'
	}
	text := e.rest[:n]
	if e.rest = e.rest[n:]; plain {
		return text
	}
	canonical, err := jcs.Transform(slices.Concat([]byte("["), text, []byte("]")))
	if err != nil {
		// Half a surrogate pair, as in a reason that was cut short. RFC 8785 has
		// no form for it, and JavaScript hashed the escape that it wrote.
		return text
	}
	return canonical[1 : len(canonical)-1]
}
