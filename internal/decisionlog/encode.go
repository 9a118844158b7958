package decisionlog

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gowebpki/jcs"
	"golang.org/x/text/collate"
	"golang.org/x/text/language"
)

const (
	maxDepth = 32
	space    = " \t\r\n"
)

// An encoder writes the form that a decision's hash covers. It is RFC 8785 but
// for the order of names, which is that of JavaScript's localeCompare: the
// Unicode root collation. Its input has passed [json.Valid].
type encoder struct {
	order *collate.Collator
	keys  map[string]string // the collation keys of short names, by quoted name
	rest  []byte
}

func newEncoder() *encoder {
	return &encoder{order: collate.New(language.Und), keys: map[string]string{}}
}

// A member's name and value are already encoded. An array's have no name.
type member struct {
	name, value []byte
	key         string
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

func (e *encoder) key(name []byte) string {
	key, ok := e.keys[string(name)]
	if !ok {
		if key = string(e.order.KeyFromString(new(collate.Buffer), unquote(name))); len(e.keys) < 1000 && len(name) < 100 {
			e.keys[string(name)] = key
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
			m.key = e.key(m.name)
		}
		if m.value, err = e.value(depth); err != nil {
			return nil, err
		}
		members = append(members, m)
	}
	if e.rest = e.rest[1:]; !named {
		return members, nil
	}
	seen := make(map[string]bool, 8)
	slices.SortStableFunc(members, func(a, b member) int { return cmp.Compare(a.key, b.key) })
	for i, m := range members {
		// Only names that collate alike can be the same.
		if i > 0 && members[i-1].key == m.key {
			if seen[string(members[i-1].name)] = true; seen[string(m.name)] {
				return nil, errors.New("has a member twice")
			}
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
