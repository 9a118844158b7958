package k8sprofile

import (
	"cmp"
	"encoding/base64"
	"reflect"
	"slices"
	"strings"

	"github.com/effect-ledger/effect/etp"
	"github.com/effect-ledger/effect/etp/internal/profile"
	"github.com/effect-ledger/effect/internal/canon"
)

// Name is the profile's.
const Name = "effect-transaction/kubernetes-json-patch/0.1"

const (
	mediaType   = "application/json-patch+json"
	uidPath     = "/metadata/uid"
	versionPath = "/metadata/resourceVersion"
)

var p = &profile.Profile{
	Name: Name, Prefix: "K8S_", Subject: "path", FirstByte: "first_patch_byte_at_ms", ResponseMembers: []string{"http_status", "object_sha256"},
}

var (
	isOp          = profile.OneOf("add", "remove", "replace", "test")
	isPointer     = profile.Matching(1, 4096, `^(/([^~/]|~[01])*)+$`)
	pathText      = profile.Text(1, 4096)
	targetText    = profile.Text(10, 4096)
	uidText       = profile.Text(8, 128)
	isAttribution = profile.Attribution("audit_event_id", "mutation_marker")

	shapes = [7]profile.Shape{
		p.Document("arguments", profile.Members{
			"media_type": profile.OneOf(mediaType), "patch_utf8_base64url": profile.Text(3, 1398102), "patch_sha256": profile.Digest,
			"operations": profile.List(3, 256, profile.Object(profile.Members{"op": isOp, "path": pathText, "value?": func(any) bool { return true }},
				func(op profile.Doc) bool { return op.Has("value") != (op.Text("op") == "remove") })),
		}),
		p.Document("pre_state", profile.Members{
			"cluster_trust_domain": profile.Text(1, 253), "api_path": pathText, "uid": uidText, "resource_version": profile.ID, "object_sha256": profile.Digest,
		}),
		p.Document("resource_claim", profile.Members{
			"cluster_trust_domain": profile.Text(1, 253), "api_path": pathText, "uid": uidText, "write_set": profile.Set(1, 254, pathText),
		}),
		p.Document("expected_effect", profile.Members{"postconditions": p.Expected(128, pathText)}),
		p.Document("dispatch_evidence", profile.Members{
			"attempt_id": profile.ID, "grant_id": profile.ID, "target": targetText, "api_server_identity": profile.Text(1, 512),
			"patch_sha256": profile.Digest, "journaled_at_ms": profile.Time, p.FirstByte: profile.Time,
		}),
		p.Document("observation_evidence", profile.Members{
			"attempt_id": profile.ID, "target": targetText, "observed_at_ms": profile.Time, "transport_outcome": profile.Transport,
			"http_status?": profile.Integer(100, 599), "uid?": uidText, "resource_version?": profile.ID, "object_sha256?": profile.Digest,
			"attribution?": isAttribution, "postconditions": p.Observed(128, pathText),
		}, profile.ResponseHas("http_status", "uid", "resource_version", "object_sha256")),
		p.Document("reconciliation_evidence", profile.Members{
			"attempt_id": profile.ID, "target": targetText, "observed_at_ms": profile.Time, "uid": uidText, "resource_version": profile.ID,
			"object_sha256": profile.Digest, "attribution": isAttribution, "postconditions": p.Observed(128, pathText),
		}),
	}
)

// Validate checks an effect's documents, and whatever evidence there is of its
// success. It does no I/O. [etp.Code] of the error is the profile's code.
func Validate(e etp.Effect, ev etp.Evidence) error {
	d, err := profile.Parse(e, ev)
	if err != nil {
		return err
	}
	t, err := parseTarget(e.Target)
	seen := d.Observation
	return cmp.Or(err,
		p.Require(profile.Agree("cluster_trust_domain", t.domain, d.PreState, d.Claim), "CLUSTER_MISMATCH", "a document names another cluster"),
		p.Require(profile.Agree("api_path", t.path, d.PreState, d.Claim), "API_PATH_MISMATCH", "a document names another path"),
		p.Require(profile.Agree("uid", t.uid, d.PreState, d.Claim), "TARGET_UID_MISMATCH", "a document names another uid"),
		p.Require(profile.Agree("target", e.Target, d.Dispatch, seen, d.Reconciliation), "TARGET_MISMATCH", "a document names another target"),
		p.Require(profile.Agree("grant_id", e.GrantID, d.Dispatch), "GRANT_MISMATCH", "the dispatch is of another grant"),
		checkBytes(d.Arguments), checkOperations(d),
		p.Require(profile.Agree("patch_sha256", d.Arguments.Text("patch_sha256"), d.Dispatch), "DISPATCH_PATCH_MISMATCH", "another patch was sent"),
		p.CheckEvidence(d, cmp.Or(
			p.Require(seen.Int("http_status")/100 == 2, "RESPONSE_STATUS", "the server did not answer with success"),
			p.Require(seen.Text("uid") == t.uid, "OBSERVED_UID_MISMATCH", "the response is another object"),
			p.Require(seen.Text("resource_version") != "", "OBSERVED_RV", "the response has no resourceVersion"))),
		d.Fit(shapes))
}

// patchBytes returns what is sent.
func patchBytes(arguments profile.Doc) ([]byte, error) {
	text := arguments.Text("patch_utf8_base64url")
	patch, err := base64.RawURLEncoding.Strict().DecodeString(text)
	return patch, p.Require(err == nil && !strings.ContainsAny(text, "\r\n"), "PATCH_ENCODING", "the patch is not canonical base64url")
}

func checkBytes(arguments profile.Doc) error {
	patch, err := patchBytes(arguments)
	if err = cmp.Or(err, p.Require(canon.Digest(patch) == arguments.Text("patch_sha256"), "PATCH_DIGEST", "the patch does not have its digest")); err != nil {
		return err
	}
	parsed, err := etp.ParseJSON(patch)
	if etp.Code(err) == "duplicate_key" {
		return profile.Invalid("PROFILE_DUPLICATE_KEY", "the patch repeats a key")
	}
	n := len(arguments.List("operations"))
	return cmp.Or(
		p.Require(err == nil, "PATCH_JSON", "the patch is not JSON, or has a number that is not a safe integer"),
		p.Require(reflect.DeepEqual(parsed, arguments["operations"]), "PATCH_BYTES_MISMATCH", "the patch is not the listed operations"),
		p.Require(3 <= n && n <= 256, "PATCH_SHAPE", "a patch has its two tests, and then 1 to 254 operations"))
}

func isTest(op profile.Doc, path, value string) bool {
	return op.Text("op") == "test" && op.Text("path") == path && op["value"] == any(value)
}

// within reports that a pointer is parent, or is below it.
func within(pointer, parent string) bool { return strings.HasPrefix(pointer+"/", parent+"/") }

func checkOperations(d *profile.Documents) error {
	ops := d.Arguments.Docs("operations")
	if len(ops) < 3 || len(ops) > 256 {
		return nil // checkBytes has the error
	}
	const pointerRule = "a path is not a JSON Pointer"
	err := cmp.Or(
		p.Require(isTest(ops[0], uidPath, d.PreState.Text("uid")), "PATCH_UID_TEST", "the first operation must test the uid"),
		p.Require(isTest(ops[1], versionPath, d.PreState.Text("resource_version")), "PATCH_RV_TEST", "the second operation must test the resourceVersion"))
	var claimed []string
	for _, item := range d.Claim.List("write_set") {
		path, _ := item.(string)
		err, claimed = cmp.Or(err, p.Require(isPointer(path), "JSON_POINTER", pointerRule)), append(claimed, path)
	}
	err = cmp.Or(err, p.Require(slices.IsSorted(claimed) && len(slices.Compact(slices.Clone(claimed))) == len(claimed), "WRITE_SET_CANONICAL", "the write set must be sorted, with no repeat"))
	written := map[string]bool{}
	for _, op := range ops[2:] {
		path := op.Text("path")
		err = cmp.Or(err, p.Require(isOp(op["op"]), "PATCH_OPERATION", "an operation must be add, remove, replace or test"), p.Require(isPointer(path), "JSON_POINTER", pointerRule))
		if op.Text("op") != "test" {
			written[path] = true
			err = cmp.Or(err,
				p.Require(path != "/metadata" && !within(path, uidPath) && !within(path, versionPath), "PATCH_IMMUTABLE_METADATA", "a patch cannot write the uid, the resourceVersion or all of the metadata"),
				p.Require(slices.Contains(claimed, path), "PATCH_WRITE_SET", "the patch writes a path that is not claimed"))
		}
	}
	return cmp.Or(err, p.Require(len(written) == len(claimed), "PATCH_WRITE_SET_MISMATCH", "a claimed path is not written"))
}
