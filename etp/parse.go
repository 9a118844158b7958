package etp

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// MaxSize is the protocol's limit on one JSON text, in bytes.
const MaxSize = 1 << 20

const (
	maxDepth  = 64
	maxValues = 100_000
	maxInt    = 1<<53 - 1
)

// ParseJSON reads the protocol's strict JSON: at most [MaxSize] bytes, 64 levels
// and 100,000 values, with no repeated key and no number but a safe integer. The
// result is made of map[string]any, []any, string, int64, bool and nil.
func ParseJSON(data []byte) (any, error) {
	if len(data) > MaxSize {
		return nil, invalid("transport_limit", "the input is larger than %d bytes", MaxSize)
	}
	if !utf8.Valid(data) {
		return nil, invalid("invalid_utf8", "the input is not UTF-8")
	}
	p := parser{text: string(data)}
	v := p.value(1)
	if p.peek(); p.at < len(p.text) {
		p.fail("invalid_json", "data after the value")
	}
	if p.err != nil {
		return nil, p.err
	}
	return v, nil
}

// A parser keeps its first error, and from then on is at the end of the text.
type parser struct {
	text       string
	at, values int
	err        error
}

func (p *parser) fail(code, what string) {
	if p.err == nil {
		p.err = invalid(code, "%s at byte %d", what, p.at)
	}
	p.at = len(p.text)
}

// peek skips white space and returns the next byte, or 0 at the end.
func (p *parser) peek() byte {
	for ; p.at < len(p.text); p.at++ {
		if c := p.text[p.at]; c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

func (p *parser) take(c byte) bool {
	if p.peek() != c {
		return false
	}
	p.at++
	return true
}

func (p *parser) need(c byte) {
	if !p.take(c) {
		p.fail("invalid_json", "expected "+string(rune(c)))
	}
}

func (p *parser) literal(word string) bool {
	ok := strings.HasPrefix(p.text[p.at:], word)
	if ok {
		p.at += len(word)
	}
	return ok
}

func (p *parser) value(depth int) any {
	if p.values++; depth > maxDepth || p.values > maxValues {
		p.fail("transport_limit", "more than 64 levels or 100,000 values")
	}
	switch c := p.peek(); {
	case c == '"':
		return p.string()
	case c == '-' || '0' <= c && c <= '9':
		return p.integer()
	case p.take('{'):
		return p.object(depth)
	case p.take('['):
		return p.array(depth)
	case p.literal("true"):
		return true
	case p.literal("false"):
		return false
	case !p.literal("null"):
		p.fail("invalid_json", "expected a value")
	}
	return nil
}

func (p *parser) object(depth int) map[string]any {
	members := map[string]any{}
	if p.take('}') {
		return members
	}
	for more := true; more; more = p.take(',') {
		key := p.string()
		if _, repeated := members[key]; repeated {
			p.fail("duplicate_key", "a repeated key")
		}
		p.need(':')
		members[key] = p.value(depth + 1)
	}
	p.need('}')
	return members
}

func (p *parser) array(depth int) []any {
	items := []any{}
	if p.take(']') {
		return items
	}
	for more := true; more; more = p.take(',') {
		items = append(items, p.value(depth+1))
	}
	p.need(']')
	return items
}

func (p *parser) integer() int64 {
	start := p.at
	negative := p.literal("-")
	first := p.at
	for p.at < len(p.text) && '0' <= p.text[p.at] && p.text[p.at] <= '9' {
		p.at++
	}
	n, err := strconv.ParseInt(p.text[start:p.at], 10, 64)
	switch digits := p.text[first:p.at]; {
	case digits == "" || len(digits) > 1 && digits[0] == '0':
		p.fail("invalid_json", "a malformed number")
	case p.at < len(p.text) && strings.IndexByte(".eE", p.text[p.at]) >= 0:
		p.fail("invalid_number_syntax", "a number with a fraction or an exponent")
	case err != nil || n > maxInt || n < -maxInt || negative && n == 0:
		p.fail("invalid_number", "-0 or an integer beyond ±(2^53−1)")
	}
	return n
}

func (p *parser) string() string {
	p.need('"')
	var unescaped []byte
	for start := p.at; p.at < len(p.text); {
		switch c := p.text[p.at]; {
		case c == '"':
			rest := p.text[start:p.at]
			if p.at++; unescaped == nil {
				return rest
			}
			return string(append(unescaped, rest...))
		case c == '\\':
			unescaped = append(unescaped, p.text[start:p.at]...)
			unescaped = utf8.AppendRune(unescaped, p.escape())
			start = p.at
		case c < 0x20:
			p.fail("invalid_json", "a raw control character in a string")
		default:
			p.at++
		}
	}
	p.fail("invalid_json", "a string that does not end")
	return ""
}

func (p *parser) escape() rune {
	if p.at+1 < len(p.text) {
		if i := strings.IndexByte(`"\/bfnrt`, p.text[p.at+1]); i >= 0 {
			p.at += 2
			return rune("\"\\/\b\f\n\r\t"[i])
		}
	}
	r := p.codeUnit()
	if utf16.IsSurrogate(r) {
		if r = utf16.DecodeRune(r, p.codeUnit()); r == utf8.RuneError {
			p.fail("invalid_json", "a lone surrogate")
		}
	}
	return r
}

func (p *parser) codeUnit() rune {
	if p.literal(`\u`) && p.at+4 <= len(p.text) {
		if n, err := strconv.ParseUint(p.text[p.at:p.at+4], 16, 16); err == nil {
			p.at += 4
			return rune(n)
		}
	}
	p.fail("invalid_json", "a malformed escape or a lone surrogate")
	return 0
}
