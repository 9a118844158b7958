package etptest

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/effect-ledger/effect/etp"
	"github.com/effect-ledger/effect/internal/canon"
)

// A Validator is a profile's Validate.
type Validator func(etp.Effect, etp.Evidence) error

type vectors struct {
	Positive    []map[string]any
	Adversarial []struct {
		Name, Base string
		Code       string `json:"expect_code"`
		Mutations  []struct {
			Op    string
			Path  []any
			Value any
		}
	}
}

func object(v any, name string) map[string]any { return v.(map[string]any)[name].(map[string]any) }

func (validate Validator) entry(entry map[string]any) error {
	document := func(name string) json.RawMessage {
		if d, ok := object(entry, "documents")[name]; ok {
			return Must(json.Marshal(d))
		}
		return nil
	}
	context := object(entry, "context")
	return validate(etp.Effect{
		GrantID: context["grant_id"].(string), Target: context["target"].(string),
		Arguments: document("arguments"), PreState: document("pre_state"), ResourceClaim: document("resource_claim"), ExpectedEffect: document("expected_effect"),
	}, etp.Evidence{Dispatch: document("dispatch_evidence"), Observation: document("observation_evidence"), Reconciliation: document("reconciliation_evidence")})
}

// Vectors runs a profile's upstream vectors, of which there must be count.
func Vectors(t *testing.T, profile string, count int, validate Validator) {
	var all vectors
	Load(t, "vectors/profiles/"+profile+".json", &all)
	if n := len(all.Positive) + len(all.Adversarial); n != count {
		t.Fatalf("%d vectors, want %d", n, count)
	}
	bases := map[any]map[string]any{}
	for _, entry := range all.Positive {
		bases[entry["name"]] = entry
		OK(t, validate.entry(entry))
	}
	for _, v := range all.Adversarial {
		entry := Clone(bases[v.Base])
		documents := object(entry, "documents")
		for _, m := range v.Mutations {
			switch m.Op {
			case "set":
				var path []string
				for _, step := range m.Path {
					path = append(path, fmt.Sprint(step))
				}
				Set(entry, path, m.Value)
			case "set_target_everywhere":
				object(entry, "context")["target"] = m.Value
				for name := range documents {
					if d := object(documents, name); d["target"] != nil {
						d["target"] = m.Value
					}
				}
			case "rewrite_patch", "rewrite_patch_raw":
				patch := Must(json.Marshal(m.Value))
				if raw, ok := m.Value.(string); ok {
					patch = []byte(raw)
				}
				var operations any
				OK(t, json.Unmarshal(patch, &operations))
				maps.Copy(object(documents, "arguments"), map[string]any{
					"operations": operations, "patch_utf8_base64url": base64.RawURLEncoding.EncodeToString(patch), "patch_sha256": canon.Digest(patch),
				})
			default:
				t.Fatalf("%s: unknown mutation %s", v.Name, m.Op)
			}
		}
		if err := validate.entry(entry); etp.Code(err) != v.Code {
			t.Errorf("%s: got %v, want %s", v.Name, err, v.Code)
		}
	}
}

// A pattern stands in for the one lookahead of the profiles' schemas.
type pattern struct {
	*regexp.Regexp
	nonzero bool
}

func (p pattern) MatchString(s string) bool {
	return p.Regexp.MatchString(s) && (!p.nonzero || !strings.HasSuffix(s, strings.Repeat("0", 64)))
}

type schemaLoader struct{ tb testing.TB }

func (l schemaLoader) Load(url string) (any, error) {
	return jsonschema.UnmarshalJSON(bytes.NewReader(Must(os.ReadFile(Path(l.tb, strings.TrimPrefix(url, "https://billmedj.github.io/etp/"))))))
}

// Schema returns upstream's schema for one type of a profile's documents.
func Schema(tb testing.TB, profile, documentType string) *jsonschema.Schema {
	c := jsonschema.NewCompiler()
	c.UseLoader(schemaLoader{tb})
	c.UseRegexpEngine(func(s string) (jsonschema.Regexp, error) {
		plain := strings.Replace(s, "(?!0{64}$)", "", 1)
		re, err := regexp.Compile(plain)
		return pattern{re, plain != s}, err
	})
	return Must(c.Compile("https://billmedj.github.io/etp/profiles/" + profile + "." + strings.ReplaceAll(documentType, "_", "-") + ".schema.json"))
}

// RefusesWhatSchemasRefuse spoils every member of the positive vectors in turn.
func RefusesWhatSchemasRefuse(t *testing.T, profile string, validate Validator) {
	var all vectors
	Load(t, "vectors/profiles/"+profile+".json", &all)
	refused := 0
	for _, entry := range all.Positive {
		for name, document := range object(entry, "documents") {
			schema := Schema(t, profile, name)
			spoil(document, func() {
				if schema.Validate(document) != nil {
					if refused++; validate.entry(entry) == nil {
						t.Errorf("took a %s that the schema refuses: %.2000s", name, Must(json.Marshal(document)))
					}
				}
			})
		}
	}
	if refused < 500 {
		t.Errorf("only %d documents were spoiled", refused)
	}
}

func spoil(v any, try func()) {
	switch v := v.(type) {
	case []any:
		for _, item := range v {
			spoil(item, try)
		}
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(v)) {
			kept := v[name]
			for _, v[name] = range []any{nil, "", -1.0, []any{}, strings.Repeat("x", 4097)} {
				try()
			}
			delete(v, name)
			try()
			v[name] = kept
			spoil(kept, try)
		}
		v["extra"] = true
		try()
		delete(v, "extra")
	}
}

// FitsSchemas holds every profile document of a transaction to upstream's schemas,
// and returns how many there were.
func FitsSchemas(t *testing.T, profile string, tx etp.Transaction) int {
	t.Helper()
	e := tx.Effect
	documents := []json.RawMessage{e.Arguments, e.PreState, e.ResourceClaim, e.ExpectedEffect}
	for _, text := range tx.Evidence {
		var ev etp.Evidence
		OK(t, json.Unmarshal([]byte(text), &ev))
		documents = append(documents, ev.Dispatch, ev.Observation, ev.Reconciliation)
	}
	documents = slices.DeleteFunc(documents, func(d json.RawMessage) bool { return d == nil })
	for _, data := range documents {
		document := Must(jsonschema.UnmarshalJSON(bytes.NewReader(data)))
		OK(t, Schema(t, profile, document.(map[string]any)["document_type"].(string)).Validate(document))
	}
	return len(documents)
}
