package k8sprofile

import (
	"cmp"
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	"github.com/effect-ledger/effect/etp"
	"github.com/effect-ledger/effect/etp/internal/profile"
	"github.com/effect-ledger/effect/internal/canon"
)

// Marker is the annotation in which a patch leaves its grant's ID. It is how a
// patch whose answer was lost is told from another's change.
const Marker = "effect-grant-id"

const (
	annotationsPath = "/metadata/annotations"
	markerPath      = annotationsPath + "/" + Marker
)

// A Patch is what the agent wants changed in one existing object.
type Patch struct {
	// Key is the [etp.Action]'s.
	Key string
	// Path is the object's, such as /apis/apps/v1/namespaces/shop/deployments/api.
	Path       string
	Operations []Operation
	// UID and ResourceVersion, if set, are those of the object that the patch was
	// based on. Otherwise they are read when it is proposed.
	UID, ResourceVersion string
	// Expect maps JSON Pointers to the values that they must have afterwards, with
	// nil for none. By default a scalar that the patch writes must be there as
	// written, so set Expect where the server rewrites one, as it does 1000m to 1.
	Expect map[string]any
}

// An Operation is one of RFC 6902: add, remove, replace or test.
type Operation struct {
	Op   string `json:"op"`
	Path string `json:"path"`
	// Value must suit [etp.Canonical], so it holds no fraction.
	Value any `json:"value"`
}

func (op Operation) members() map[string]any {
	m := map[string]any{"op": op.Op, "path": op.Path}
	if op.Op != "remove" {
		m["value"] = op.Value
	}
	return m
}

// complete puts the tests before the operations, and the marker after them. A
// subresource takes no marker, since the server drops changes to its metadata.
func (patch Patch) complete(t target, o *object, grantID string) []Operation {
	ops := []Operation{{"test", uidPath, o.uid}, {"test", versionPath, o.version}}
	if t.subresource {
		return append(ops, patch.Operations...)
	}
	empty := Operation{"add", annotationsPath, map[string]any{}}
	if _, exists := o.at(annotationsPath); !exists {
		ops = append(ops, empty)
	}
	gone := false
	for _, op := range patch.Operations {
		if ops = append(ops, op); op.Path == annotationsPath && op.Op != "test" {
			gone = op.Op == "remove" || op.Value == nil
		}
	}
	if gone {
		ops = append(ops, empty)
	}
	return append(ops, Operation{"add", markerPath, grantID})
}

// reach is the part of the object that a write can change: all of an array, if it
// may move the array's items.
func (op Operation) reach() string {
	i := strings.LastIndexByte(op.Path, '/')
	if i > 0 && op.Op != "replace" && strings.Trim(op.Path[i+1:], "-0123456789") == "" {
		return op.Path[:i]
	}
	return op.Path
}

// postcondition is what a write leaves for certain, or nil. The server fills in
// defaults, also for what is removed, and drops most values that are zero or empty.
func (op Operation) postcondition() map[string]any {
	data, _ := etp.Canonical(op.Value) // the patch's own encoding has the error
	switch text := string(data); {
	case op.reach() != op.Path, op.Op == "remove", slices.Contains([]string{"", "null", "false", "0", `""`, "[]", "{}"}, text):
		return nil
	case text[0] == '{' || text[0] == '[':
		return p.Expect(op.Path, "present", "")
	}
	return p.Expect(op.Path, "equals", canon.Digest(data))
}

func (patch Patch) postconditions(ops []Operation) []any {
	want := map[string]any{uidPath: p.Expect(uidPath, "equals", valueDigest(ops[0].Value))}
	for _, op := range ops {
		if op.Op == "test" || patch.Expect != nil {
			continue
		}
		maps.DeleteFunc(want, func(path string, _ any) bool { return within(path, op.reach()) || within(op.Path, path) })
		if c := op.postcondition(); c != nil && len(want) < 128 {
			want[op.Path] = c
		}
	}
	for path, value := range patch.Expect {
		if want[path] = p.Expect(path, "absent", ""); value != nil {
			want[path] = p.Expect(path, "equals", valueDigest(value))
		}
	}
	var sorted []any
	for _, path := range slices.Sorted(maps.Keys(want)) {
		sorted = append(sorted, want[path])
	}
	return sorted
}

// effect writes the documents of a patch to o.
func (patch Patch) effect(t target, o *object, grantID string) (etp.Effect, error) {
	var list []any
	written := map[string]bool{}
	ops := patch.complete(t, o, grantID)
	for _, op := range ops {
		if list = append(list, op.members()); op.Op != "test" {
			written[op.Path] = true
		}
	}
	data, err := etp.Canonical(list)
	for path := range patch.Expect {
		err = cmp.Or(err, p.Require(isPointer(path), "JSON_POINTER", "a key of Patch.Expect is not a JSON Pointer"))
	}
	t.uid = o.uid
	return etp.Effect{
		GrantID: grantID, Operation: "patch", Target: t.String(), PreState: preState(t, o),
		Arguments: p.Write("arguments", profile.Doc{
			"media_type": mediaType, "patch_utf8_base64url": base64.RawURLEncoding.EncodeToString(data), "patch_sha256": canon.Digest(data), "operations": list,
		}),
		ResourceClaim: p.Write("resource_claim", profile.Doc{
			"cluster_trust_domain": t.domain, "api_path": t.path, "uid": t.uid, "write_set": slices.Sorted(maps.Keys(written)),
		}),
		ExpectedEffect: p.Write("expected_effect", profile.Doc{"postconditions": patch.postconditions(ops)}),
	}, err
}

func preState(t target, o *object) []byte {
	return p.Write("pre_state", o.describe(profile.Doc{"cluster_trust_domain": t.domain, "api_path": t.path}))
}
