package decisionlog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/gowebpki/jcs"
	"golang.org/x/text/collate"
	"golang.org/x/text/language"

	"github.com/effect-ledger/effect/internal/canon"
)

const maxDepth = 32

// An encoder writes the form that a decision's hash covers. It is RFC 8785 but
// for the order of names, which is that of JavaScript's localeCompare: the
// Unicode root collation.
type encoder struct{ order *collate.Collator }

func newEncoder() *encoder { return &encoder{collate.New(language.Und)} }

// A member's value is already encoded.
type member struct {
	name  string
	value []byte
}

func object(members []member) []byte {
	b := []byte{'{'}
	for i, m := range members {
		if i > 0 {
			b = append(b, ',')
		}
		b = append(append(canon.AppendString(b, m.name), ':'), m.value...)
	}
	return append(b, '}')
}

// members returns those of a valid JSON object or array, in the order to hash them.
func (e *encoder) members(data []byte, depth int) ([]member, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("is nested more than %d deep", maxDepth)
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	if _, err := dec.Token(); err != nil {
		return nil, err
	}
	var members []member
	seen := map[string]bool{}
	for dec.More() {
		var m member
		if data[0] == '{' {
			name, err := dec.Token()
			if m.name, _ = name.(string); err != nil || seen[m.name] {
				return nil, errors.New("has a member twice")
			}
			seen[m.name] = true
		}
		var raw json.RawMessage
		err := dec.Decode(&raw)
		if err == nil {
			m.value, err = e.value(raw, depth)
		}
		if err != nil {
			return nil, err
		}
		members = append(members, m)
	}
	slices.SortStableFunc(members, func(a, b member) int { return e.order.CompareString(a.name, b.name) })
	return members, nil
}

func (e *encoder) value(data []byte, depth int) ([]byte, error) {
	switch data[0] {
	case '{':
		members, err := e.members(data, depth+1)
		return object(members), err
	case '[':
		elements, err := e.members(data, depth+1)
		values := make([][]byte, len(elements))
		for i, m := range elements {
			values[i] = m.value
		}
		return slices.Concat([]byte("["), bytes.Join(values, []byte(",")), []byte("]")), err
	}
	if data[0] == '"' && !bytes.Contains(data, []byte(`\`)) {
		return data, nil
	}
	canonical, err := jcs.Transform(slices.Concat([]byte("["), data, []byte("]")))
	if err != nil {
		// Half a surrogate pair, as in a reason that was cut short. RFC 8785 has
		// no form for it, and JavaScript hashed the escape that it wrote.
		return data, nil
	}
	return canonical[1 : len(canonical)-1], nil
}
