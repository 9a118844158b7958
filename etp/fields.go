package etp

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/effect-ledger/effect/internal/canon"
)

// A record is a flat JSON object of version 1. Its table of fields is all that
// decoding, checking and encoding know of it.
type record interface {
	// kind is the record's name in its hash domain.
	kind() string
	fields() []field
	// rules checks what concerns more than one field.
	rules() error
}

type field struct {
	name string
	// Exactly one of these points into the record.
	text    *string
	integer *int64
	maybe   **int64
	list    *[]string

	rule     *textRule // of text, or of each item of list
	nullable bool      // text: "" is null
	most     int       // list: the greatest length
}

// A textRule is a kind of string.
type textRule struct {
	most  int // bytes; zero for a rule that only match decides
	match func(string) bool
	code  string
	wants string
}

var (
	idText     = &textRule{most: 256}
	nameText   = &textRule{most: 512}
	targetText = &textRule{most: 4096}
	keyText    = &textRule{most: 1024}
	digestText = &textRule{0, isDigest, "digest", "sha256: and 64 lowercase hex digits, not all zero"}
	nonceText  = &textRule{128, isNonce, "nonce", "22 to 128 characters of base64url"}
	tokenText  = tokenRule("operation")
	reasonText = tokenRule("reason_code")
)

func tokenRule(code string) *textRule {
	return &textRule{256, func(s string) bool {
		return 'a' <= s[0] && s[0] <= 'z' && strings.Trim(s, "abcdefghijklmnopqrstuvwxyz0123456789._:/-") == ""
	}, code, "a lowercase letter and then only a-z 0-9 . _ : / -"}
}

func enum[S ~string](values ...S) *textRule {
	wants := "one of"
	for _, v := range values {
		wants += " " + string(v)
	}
	return &textRule{0, func(s string) bool { return slices.Contains(values, S(s)) }, "enum", wants}
}

func isDigest(s string) bool {
	hex, ok := strings.CutPrefix(s, "sha256:")
	return ok && len(hex) == 64 && strings.TrimLeft(hex, "0123456789abcdef") == "" && strings.TrimLeft(hex, "0") != ""
}

func isNonce(s string) bool {
	return len(s) >= 22 && strings.Trim(s, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-") == ""
}

// Upstream's two verifiers differ on U+FEFF. A record is valid only if both agree.
func isSpace(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' }

func (r *textRule) check(name, s string) error {
	switch {
	case r.most == 0:
	case s == "" || strings.TrimFunc(s, isSpace) != s || !utf8.ValidString(s):
		return invalid("string", "%s must be text that is not empty and has no white space at either end", name)
	case len(s) > r.most:
		return invalid("string_length", "%s is longer than %d bytes", name, r.most)
	case strings.ContainsFunc(s, unicode.IsControl):
		return invalid("control_character", "%s holds a control character", name)
	}
	if r.match != nil && !r.match(s) {
		return invalid(r.code, "%s must be %s", name, r.wants)
	}
	return nil
}

func text(name string, p *string, rule *textRule) field {
	return field{name: name, text: p, rule: rule}
}

func digest(name string, p *string) field { return text(name, p, digestText) }

func integer(name string, p *int64) field { return field{name: name, integer: p} }

func checkInteger(name string, n int64) error {
	if n < 0 || n > maxInt {
		return invalid("integer", "%s must be an integer from 0 to 2^53−1", name)
	}
	return nil
}

// set stores a parsed value. One of the wrong JSON type becomes a value that
// check refuses with the field's code.
func (f *field) set(v any) {
	n, ok := v.(int64)
	if !ok {
		n = -1
	}
	switch {
	case f.text != nil:
		if *f.text, _ = v.(string); f.nullable && v != nil && *f.text == "" {
			*f.text = "?"
		}
	case f.integer != nil:
		*f.integer = n
	case f.maybe != nil && v != nil:
		*f.maybe = new(n)
	case f.list != nil:
		items, _ := v.([]any)
		*f.list = make([]string, len(items))
		for i, item := range items {
			(*f.list)[i], _ = item.(string)
		}
	}
}

func (f *field) check() error {
	switch {
	case f.text != nil && (*f.text != "" || !f.nullable):
		return f.rule.check(f.name, *f.text)
	case f.integer != nil:
		return checkInteger(f.name, *f.integer)
	case f.maybe != nil && *f.maybe != nil:
		return checkInteger(f.name, **f.maybe)
	case f.list != nil:
		return f.checkList(*f.list)
	}
	return nil
}

func (f *field) checkList(items []string) error {
	if len(items) > f.most {
		return invalid("array_length", "%s has more than %d items", f.name, f.most)
	}
	for i, item := range items {
		switch err := f.rule.check(f.name, item); {
		case err != nil:
			return err
		case i > 0 && item == items[i-1]:
			return invalid("duplicate_item", "%s repeats an item", f.name)
		case i > 0 && item < items[i-1]:
			return invalid("unsorted_array", "%s is not in ascending order", f.name)
		}
	}
	return nil
}

func (f *field) appendValue(b []byte) []byte {
	switch {
	case f.text != nil && (*f.text != "" || !f.nullable):
		return canon.AppendString(b, *f.text)
	case f.integer != nil:
		return strconv.AppendInt(b, *f.integer, 10)
	case f.maybe != nil && *f.maybe != nil:
		return strconv.AppendInt(b, **f.maybe, 10)
	case f.list != nil:
		return appendArray(b, *f.list, canon.AppendString)
	}
	return append(b, "null"...)
}

func appendArray[T any](b []byte, items []T, appendItem func([]byte, T) []byte) []byte {
	b = append(b, '[')
	for i, item := range items {
		if i > 0 {
			b = append(b, ',')
		}
		b = appendItem(b, item)
	}
	return append(b, ']')
}

// decode fills r from a parsed value, and validates it.
func decode(r record, v any) error {
	members, ok := v.(map[string]any)
	if !ok {
		return invalid("record_type", "the %s must be an object", r.kind())
	}
	fields := r.fields()
	version, ok := members["version"]
	if !ok {
		return invalid("missing_field", "the %s has no version", r.kind())
	}
	for i := range fields {
		v, ok := members[fields[i].name]
		if !ok {
			return invalid("missing_field", "the %s has no %s", r.kind(), fields[i].name)
		}
		fields[i].set(v)
	}
	switch {
	case len(members) > len(fields)+1:
		return invalid("unknown_field", "the %s has a field that the protocol does not define", r.kind())
	case version != int64(1):
		return invalid("version", "the %s is not of version 1", r.kind())
	}
	for i := range fields {
		if f := &fields[i]; f.list != nil {
			if _, ok := members[f.name].([]any); !ok {
				return invalid("array", "%s must be an array", f.name)
			}
		}
	}
	return checkFields(r, fields)
}

func validate(r record) error { return checkFields(r, r.fields()) }

func checkFields(r record, fields []field) error {
	for i := range fields {
		if err := fields[i].check(); err != nil {
			return invalid(Code(err), "in the %s, %s", r.kind(), err.(*Error).Message) //nolint:errorlint // check returns only these
		}
	}
	return r.rules()
}

// appendRecord appends the canonical form. No field's name sorts after version.
func appendRecord(b []byte, r record) []byte {
	fields := r.fields()
	order := make([]*field, len(fields), 16)
	for i := range fields {
		order[i] = &fields[i]
	}
	slices.SortFunc(order, func(a, b *field) int { return cmp.Compare(a.name, b.name) })
	b = append(b, '{')
	for _, f := range order {
		b = append(append(append(b, '"'), f.name...), '"', ':')
		b = append(f.appendValue(b), ',')
	}
	return append(b, `"version":1}`...)
}

func hashRecord(r record) string {
	b := append(make([]byte, 0, 1024), "effect-transaction/0.1/"...)
	return canon.Digest(appendRecord(append(append(b, r.kind()...), 0), r))
}
