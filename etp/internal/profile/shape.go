package profile

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// A Shape tells whether a parsed value fits a schema.
type Shape func(v any) bool

// Members are an object's. A name that ends in ? may be missing.
type Members map[string]Shape

// Object takes these members and no others, if every rule holds too.
func Object(members Members, rules ...func(Doc) bool) Shape {
	return func(v any) bool {
		object, ok := v.(map[string]any)
		seen := 0
		for name, shape := range members {
			name, optional := strings.CutSuffix(name, "?")
			member, present := object[name]
			if present {
				seen++
			}
			ok = ok && (present && shape(member) || !present && optional)
		}
		return ok && seen == len(object) && !slices.ContainsFunc(rules, func(rule func(Doc) bool) bool { return !rule(object) })
	}
}

// Document is [Object] with the three members that every document has.
func (p *Profile) Document(documentType string, members Members, rules ...func(Doc) bool) Shape {
	all := Members{"profile": OneOf(p.Name), "document_type": OneOf(documentType), "version": OneOf(int64(1))}
	maps.Copy(all, members)
	return Object(all, rules...)
}

// Text counts characters, as JSON Schema does.
func Text(least, most int) Shape {
	return func(v any) bool {
		s, ok := v.(string)
		n := utf8.RuneCountInString(s)
		return ok && least <= n && n <= most
	}
}

// Matching is [Text] with a pattern, which is compiled when it is first used.
func Matching(least, most int, pattern string) Shape {
	text, re := Text(least, most), sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
	return func(v any) bool { return text(v) && re().MatchString(v.(string)) }
}

// Integer includes both ends.
func Integer(least, most int64) Shape {
	return func(v any) bool {
		n, ok := v.(int64)
		return ok && least <= n && n <= most
	}
}

// OneOf takes only the given values.
func OneOf[T comparable](values ...T) Shape {
	return func(v any) bool {
		t, ok := v.(T)
		return ok && slices.Contains(values, t)
	}
}

// OrNull also takes null.
func OrNull(shape Shape) Shape { return func(v any) bool { return v == nil || shape(v) } }

// List takes an array of such items.
func List(least, most int, item Shape) Shape {
	return func(v any) bool {
		items, ok := v.([]any)
		return ok && least <= len(items) && len(items) <= most && !slices.ContainsFunc(items, func(v any) bool { return !item(v) })
	}
}

// Set is [List] for scalars that do not repeat.
func Set(least, most int, item Shape) Shape {
	list := List(least, most, item)
	return func(v any) bool {
		if !list(v) {
			return false
		}
		distinct := map[any]bool{}
		for _, item := range v.([]any) {
			distinct[item] = true
		}
		return len(distinct) == len(v.([]any))
	}
}

// The shapes that both profiles use.
var (
	ID      = Text(1, 256)
	Time    = Integer(0, 1<<53-1)
	Boolean = OneOf(true, false)
	Digest  = Matching(71, 71, `^sha256:0*[1-9a-f][0-9a-f]*$`)
	// Transport is what became of the request.
	Transport = OneOf("response", "lost", "unverifiable")
)

// Expected is the shape of an expected effect's postconditions.
func (p *Profile) Expected(most int, subject Shape) Shape {
	return List(1, most, Object(Members{p.Subject: subject, "operator": OneOf("equals", "absent", "present"), "expected_sha256": OrNull(Digest)}))
}

// Observed is the shape of the postconditions in evidence.
func (p *Profile) Observed(most int, subject Shape) Shape {
	return List(0, most, Object(Members{p.Subject: subject, "established": Boolean, "observed_sha256": OrNull(Digest)}))
}

// Attribution is the shape of what ties a target's state to one attempt.
func Attribution(kinds ...string) Shape {
	return Object(Members{"kind": OneOf(append(kinds, "none")...), "value": OrNull(Text(0, 512))})
}

// ResponseHas is the rule that evidence of a response has these members.
func ResponseHas(names ...string) func(Doc) bool {
	return func(d Doc) bool {
		return d.Text("transport_outcome") != "response" || !slices.ContainsFunc(names, func(name string) bool { return !d.Has(name) })
	}
}
