package etp

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/effect-ledger/effect/internal/canon"
)

// Canonical returns the protocol's canonical JSON of v. It is not RFC 8785: keys
// sort by code point, and every number is a safe integer. A type that
// [ParseJSON] does not return is first encoded by [json.Marshal].
func Canonical(v any) ([]byte, error) {
	var e encoder
	if err := e.value(v, 1); err != nil {
		return nil, err
	}
	return e.out, nil
}

type encoder struct {
	out    []byte
	values int
}

func (e *encoder) value(v any, depth int) error {
	if e.values++; depth > maxDepth || e.values > maxValues {
		return invalid("resource_limit", "the value has more than 64 levels or 100,000 parts")
	}
	switch v := v.(type) {
	case nil:
		e.out = append(e.out, "null"...)
	case bool:
		e.out = strconv.AppendBool(e.out, v)
	case string:
		return e.string(v)
	case int:
		return e.integer(int64(v))
	case int64:
		return e.integer(v)
	case []any:
		return e.list('[', ']', len(v), func(i int) error { return e.value(v[i], depth+1) })
	case map[string]any:
		keys := slices.Sorted(maps.Keys(v))
		return e.list('{', '}', len(keys), func(i int) error {
			if err := e.string(keys[i]); err != nil {
				return err
			}
			e.out = append(e.out, ':')
			return e.value(v[keys[i]], depth+1)
		})
	default:
		data, err := json.Marshal(v)
		if err != nil {
			return invalid("invalid_json", "a value of type %T cannot be written as JSON", v)
		}
		if v, err = ParseJSON(data); err != nil {
			return err
		}
		e.values--
		return e.value(v, depth)
	}
	return nil
}

func (e *encoder) string(s string) error {
	if !utf8.ValidString(s) {
		return invalid("invalid_utf8", "a string is not UTF-8")
	}
	e.out = canon.AppendString(e.out, s)
	return nil
}

func (e *encoder) integer(n int64) error {
	if n > maxInt || n < -maxInt {
		return invalid("invalid_number", "an integer is beyond ±(2^53−1)")
	}
	e.out = strconv.AppendInt(e.out, n, 10)
	return nil
}

func (e *encoder) list(start, end byte, n int, item func(int) error) error {
	e.out = append(e.out, start)
	for i := range n {
		if i > 0 {
			e.out = append(e.out, ',')
		}
		if err := item(i); err != nil {
			return err
		}
	}
	e.out = append(e.out, end)
	return nil
}
