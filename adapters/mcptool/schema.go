package mcptool

import (
	"bytes"
	"encoding/json"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// schemas keeps each tool's latest input schema, resolved, by the tool's name.
type schemas struct{ byName sync.Map }

type schema struct {
	of   *mcp.Tool
	text []byte
	// resolved is nil for a schema that the validator cannot read.
	resolved *jsonschema.Resolved
}

// check validates arguments as the SDK does for a typed handler. Where the
// schema cannot be read, the tool is left to judge them.
func (s *schemas) check(t *mcp.Tool, arguments json.RawMessage) error {
	if t == nil {
		return nil
	}
	resolved := s.resolve(t)
	if resolved == nil {
		return nil
	}
	var members map[string]any
	if err := json.Unmarshal(arguments, &members); err != nil {
		return err
	}
	if err := resolved.ApplyDefaults(&members); err != nil {
		return err
	}
	return resolved.Validate(members)
}

func (s *schemas) resolve(t *mcp.Tool) *jsonschema.Resolved {
	value, _ := s.byName.Load(t.Name)
	last, _ := value.(schema)
	if last.of == t {
		return last.resolved
	}
	next := schema{of: t}
	next.text, _ = json.Marshal(t.InputSchema) // empty text does not decode
	var parsed jsonschema.Schema
	if bytes.Equal(next.text, last.text) {
		next.resolved = last.resolved
	} else if json.Unmarshal(next.text, &parsed) == nil && readable(parsed.Schema) {
		next.resolved, _ = parsed.Resolve(&jsonschema.ResolveOptions{ValidateDefaults: true})
	}
	s.byName.Store(t.Name, next)
	return next.resolved
}

// readable reports a dialect that the validator knows: under any other it
// resolves a schema, and then fails every value.
func readable(dialect string) bool {
	anything, err := (&jsonschema.Schema{Schema: dialect}).Resolve(nil)
	return err == nil && anything.Validate(true) == nil
}
