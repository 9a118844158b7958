package tool

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/internal/canon"
	"github.com/effect-ledger/effect/internal/credential"
)

// Whatever this file puts in a context is part of an effect ID. Changing it makes
// calls that a ledger already holds run again.

// maxArguments is the limit on a call's arguments, as canonical JSON.
const maxArguments = 16 << 20

type keyField struct {
	name     string
	readable bool
}

// Key names the top-level JSON arguments that say which thing a call is about,
// such as an order number. A second call with the same key and other arguments
// is a [Conflict], so a model cannot repeat an effect by rewording it. A call
// that lacks one of them, or has "" for them all, is [Invalid]. Only their digest
// is recorded.
//
// With no Key, all the arguments are the key.
func Key(fields ...string) Option { return addKey(fields, false) }

// ReadableKey is [Key] for arguments that verifiers and auditors may read, as
// the context member arg_<field>. An integer, a boolean, or up to 64 characters
// of A-Z a-z 0-9 . _ : / - is recorded as it is, unless it looks like a
// credential. Any other value is recorded as its digest.
func ReadableKey(fields ...string) Option { return addKey(fields, true) }

func addKey(fields []string, readable bool) Option {
	return func(c *config) {
		for _, name := range fields {
			c.key = append(c.key, keyField{name, readable})
		}
		slices.SortStableFunc(c.key, func(a, b keyField) int { return strings.Compare(a.name, b.name) })
		c.key = slices.Compact(c.key)
	}
}

// identify fills in the arguments and the rest of the spec.
func (r *request) identify(args any, key []keyField) (err error) {
	if r.arguments, err = effect.CanonicalJSON(args); err != nil {
		return err
	}
	if len(r.arguments) > maxArguments {
		return invalid("the arguments are %d bytes as JSON, and the limit is %d", len(r.arguments), maxArguments)
	}
	r.spec.PayloadDigest = canon.Digest(r.arguments)
	r.spec.Context = map[string]any{"operation": reference(r.operation), "principalDigest": canon.Digest([]byte(r.principal))}
	if r.repeat != 0 {
		r.spec.Context["repeat"] = r.repeat
	}
	if r.callID != "" {
		r.spec.Links.ToolCallID = reference(r.callID)
	}
	if len(key) == 0 {
		r.spec.Context["keyDigest"] = r.spec.PayloadDigest
		return nil
	}
	var hidden []byte
	// A string that the model left out reaches a typed tool as "".
	blank := true
	for i, field := range key {
		name := canon.AppendString(nil, field.name)
		value := member(r.arguments, name)
		switch blank = blank && string(value) == `""`; {
		case value == nil || string(value) == "null" || blank && i == len(key)-1:
			return invalid("the argument %q is required, since it identifies the call", field.name)
		case field.readable:
			r.spec.Context["arg_"+field.name] = readable(value)
		default:
			hidden = fmt.Appendf(hidden, "%s:%s,", name, value)
		}
	}
	if hidden != nil {
		r.spec.Context["keyDigest"] = canon.Digest(hidden)
	}
	return nil
}

// member returns a top-level member of canonical JSON, or nil. name is quoted.
// Decoding instead would cost a large share of a call with long arguments.
func member(object, name []byte) []byte {
	if object[0] != '{' {
		return nil
	}
	depth, start := 0, 1
	for i := 0; i < len(object); i++ {
		c := object[i]
		if depth == 1 && (c == ',' || c == '}') {
			if rest, ok := bytes.CutPrefix(object[start:i], name); ok {
				return rest[len(":"):]
			}
			start = i + 1
		}
		switch c {
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case '"':
			i = stringEnd(object, i)
		}
	}
	return nil
}

// stringEnd returns the index of the quote that closes the one at i.
func stringEnd(data []byte, i int) int {
	for {
		i += 1 + bytes.IndexByte(data[i+1:], '"')
		escapes := 0
		for data[i-1-escapes] == '\\' {
			escapes++
		}
		if escapes%2 == 0 {
			return i
		}
	}
}

// readable returns a canonical JSON value as a context member.
func readable(value []byte) any {
	text := string(value)
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n
	}
	if text == "true" || text == "false" {
		return text == "true"
	}
	if text[0] == '"' && plain(text[1:len(text)-1]) {
		return text[1 : len(text)-1]
	}
	return canon.Digest(value)
}

// reference returns s in a form that fits any field of a record. A digest is too
// long to be plain, so no two texts have the same form.
func reference(s string) string {
	if plain(s) {
		return s
	}
	return canon.Digest([]byte(s))
}

func plain(s string) bool {
	if s == "" || len(s) > 64 {
		return false
	}
	for i, c := range []byte(s) {
		alphanumeric := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
		if !alphanumeric && (i == 0 || strings.IndexByte("._:/-", c) < 0) {
			return false
		}
	}
	return !credential.In(s)
}

// invisible reports a struct that has fields, and yet is always {} as JSON.
func invisible(t reflect.Type) bool {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	p := reflect.PointerTo(t)
	if t.Kind() != reflect.Struct || p.Implements(reflect.TypeFor[json.Marshaler]()) || p.Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
		return false
	}
	fields := slices.DeleteFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return f.Anonymous && !f.IsExported() })
	return len(fields) > 0 && !slices.ContainsFunc(fields, func(f reflect.StructField) bool { return f.IsExported() && f.Tag.Get("json") != "-" })
}
