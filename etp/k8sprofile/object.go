package k8sprofile

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"github.com/effect-ledger/effect/etp"
	"github.com/effect-ledger/effect/etp/internal/profile"
	"github.com/effect-ledger/effect/internal/canon"
)

// An object is what the API server returned. It may hold any JSON number, so it is
// not read by the protocol's parser.
type object struct {
	root                 map[string]any
	uid, version, digest string
}

func parseObject(data []byte) (*object, error) {
	o := &object{}
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	err := d.Decode(&o.root)
	metadata := profile.Doc(o.root).Doc("metadata")
	if o.uid, o.version = metadata.Text("uid"), metadata.Text("resourceVersion"); err != nil || o.uid == "" || o.version == "" {
		return nil, errors.New("k8sprofile: the response is not an object with a uid and a resourceVersion")
	}
	sorted, err := json.Marshal(o.root)
	o.digest = canon.Digest(sorted)
	return o, err
}

// describe adds the members that name this version of the object.
func (o *object) describe(d profile.Doc) profile.Doc {
	d["uid"], d["resource_version"], d["object_sha256"] = o.uid, o.version, o.digest
	return d
}

var unescape = strings.NewReplacer("~1", "/", "~0", "~")

// at follows a JSON Pointer.
func (o *object) at(pointer string) (v any, exists bool) {
	v = o.root
	for _, token := range strings.Split(pointer, "/")[1:] {
		switch parent := v.(type) {
		case map[string]any:
			if v, exists = parent[unescape.Replace(token)]; !exists {
				return nil, false
			}
		case []any:
			i, err := strconv.Atoi(token)
			if err != nil || i < 0 || i >= len(parent) {
				return nil, false
			}
			v = parent[i]
		default:
			return nil, false
		}
	}
	return v, true
}

func (o *object) look(pointer string) (exists bool, digest string) {
	v, exists := o.at(pointer)
	return exists, valueDigest(v)
}

// valueDigest is empty for a value that no patch could have held.
func valueDigest(v any) string {
	data, err := etp.Canonical(v)
	if err != nil {
		return ""
	}
	return canon.Digest(data)
}

// attribution ties the object to a grant if it carries that grant's marker.
func (o *object) attribution(grantID string) map[string]any {
	if marker, _ := o.at(markerPath); marker != any(grantID) {
		grantID = ""
	}
	return profile.Attribute("mutation_marker", grantID)
}
