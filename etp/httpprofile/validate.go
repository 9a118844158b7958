package httpprofile

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/effect-ledger/effect/etp"
	"github.com/effect-ledger/effect/etp/internal/profile"
)

// Name is the profile's.
const Name = "effect-transaction/http-conditional/0.1"

var p = &profile.Profile{
	Name: Name, Prefix: "HTTP_", Subject: "name", FirstByte: "first_request_byte_at_ms", ResponseMembers: []string{"status", "response_sha256"},
}

var (
	isMethod     = profile.OneOf(http.MethodPut, http.MethodPatch, http.MethodDelete)
	isTarget     = profile.Text(9, 4096)
	isStrongETag = profile.Matching(2, 1024, `^"[!#-~]*"$`)
	isHeaderName = profile.Matching(1, 128, "^[a-z0-9!#$%&'*+.^_`|~-]+$")

	shapes = [7]profile.Shape{
		p.Document("arguments", profile.Members{
			"method": isMethod, "media_type": profile.Matching(1, 256, `^[a-z0-9!#$&^_.+-]+/[a-z0-9!#$&^_.+-]+(;[ -~]+)?$`),
			"headers": isHeaders, "body_sha256": profile.Digest, "idempotency_key?": profile.ID,
		}),
		p.Document("pre_state", profile.Members{"target": isTarget, "exists": profile.Boolean, "strong_etag?": isStrongETag}),
		p.Document("resource_claim", profile.Members{"origin": profile.Text(9, 512), "target": isTarget, "method": isMethod}),
		p.Document("expected_effect", profile.Members{
			"allowed_status_classes": profile.Set(1, 3, profile.Integer(2, 4)), "response_body_sha256?": profile.Digest, "postconditions": p.Expected(64, profile.ID),
		}),
		p.Document("dispatch_evidence", profile.Members{
			"attempt_id": profile.ID, "grant_id": profile.ID, "target": isTarget, "method": isMethod, "body_sha256": profile.Digest,
			"condition":       profile.Object(profile.Members{"name": profile.OneOf("if-match", "if-none-match"), "value": profile.Text(1, 1024)}),
			"journaled_at_ms": profile.Time, p.FirstByte: profile.Time, "redirect_count": profile.Integer(0, 0),
		}),
		p.Document("observation_evidence", profile.Members{
			"attempt_id": profile.ID, "target": isTarget, "observed_at_ms": profile.Time, "transport_outcome": profile.Transport,
			"status?": profile.Integer(100, 599), "response_sha256?": profile.Digest, "application_transaction_id?": profile.Text(1, 512),
			"postconditions": p.Observed(64, profile.ID),
		}, profile.ResponseHas(p.ResponseMembers...)),
		p.Document("reconciliation_evidence", profile.Members{
			"attempt_id": profile.ID, "target": isTarget, "observed_at_ms": profile.Time,
			"attribution": profile.Attribution("application_idempotency_key", "target_transaction_id"), "postconditions": p.Observed(64, profile.ID),
		}),
	}
)

func isHeaders(v any) bool {
	headers, ok := v.(map[string]any)
	for name, value := range headers {
		ok = ok && isHeaderName(name) && profile.Text(0, 8192)(value)
	}
	return ok && len(headers) <= 64
}

var forbiddenHeaders = []string{
	"authorization", "connection", "cookie", "host", "if-match", "if-modified-since", "if-none-match", "if-unmodified-since",
	"keep-alive", "set-cookie", "te", "trailer", "transfer-encoding", "upgrade",
}

// condition is the header that makes the request depend on the pre-state.
func condition(preState profile.Doc) (name, value string) {
	if preState["exists"] == true {
		return "if-match", preState.Text("strong_etag")
	}
	return "if-none-match", "*"
}

// Validate checks an effect's documents, and whatever evidence there is of its
// success. It does no I/O. [etp.Code] of the error is the profile's code.
func Validate(e etp.Effect, ev etp.Evidence) error {
	_, err := validate(e, ev)
	return err
}

func validate(e etp.Effect, ev etp.Evidence) (*profile.Documents, error) {
	d, err := profile.Parse(e, ev)
	if err != nil {
		return nil, err
	}
	origin, err := parseTarget(e.Target)
	method, exists, allowed := d.Arguments.Text("method"), d.PreState["exists"] == true, true
	for name := range d.Arguments.Doc("headers") {
		allowed = allowed && name == strings.ToLower(name) && !strings.HasPrefix(name, "proxy-") && !slices.Contains(forbiddenHeaders, name)
	}
	name, value := condition(d.PreState)
	sent := d.Dispatch.Doc("condition")
	return d, cmp.Or(err,
		p.Require(profile.Agree("target", e.Target, d.PreState, d.Claim, d.Dispatch, d.Observation, d.Reconciliation), "TARGET_MISMATCH", "a document names another target"),
		p.Require(d.Claim.Text("origin") == origin, "ORIGIN_MISMATCH", "the resource claim names another origin"),
		p.Require(isMethod(method), "METHOD", "the method must be PUT, PATCH or DELETE"),
		p.Require(profile.Agree("method", method, d.Claim, d.Dispatch), "METHOD_MISMATCH", "a document names another method"),
		p.Require(allowed, "HEADER_FORBIDDEN", "a header is not lowercase, or is about credentials, conditions or the connection"),
		p.Require(!d.Arguments.Has("idempotency_key") || d.Arguments.Text("idempotency_key") == e.GrantID, "IDEMPOTENCY_MISMATCH", "the idempotency key is not the grant's ID"),
		p.Require(!exists || isStrongETag(value), "ETAG_WEAK", "the resource has no strong ETag, so no request can be conditional on it"),
		p.Require(exists || !d.PreState.Has("strong_etag"), "ETAG_CREATE", "a resource that does not exist has no ETag"),
		p.Require(exists || method == http.MethodPut, "CREATE_METHOD", "the resource does not exist, and only PUT can create it"),
		p.Require(d.Dispatch == nil || sent.Text("name") == name && sent.Text("value") == value, "CONDITION_MISMATCH", "the condition that was sent is not the pre-state's"),
		p.Require(profile.Agree("grant_id", e.GrantID, d.Dispatch), "GRANT_MISMATCH", "the dispatch is of another grant"),
		p.Require(profile.Agree("body_sha256", d.Arguments.Text("body_sha256"), d.Dispatch), "BODY_MISMATCH", "another body was sent"),
		p.Require(d.Dispatch.Int("redirect_count") == 0, "REDIRECT", "a redirect was followed"),
		p.CheckEvidence(d, cmp.Or(
			p.Require(slices.Contains(d.Expected.List("allowed_status_classes"), any(d.Observation.Int("status")/100)), "STATUS_UNCOMMITTED", "the status is not one that was expected"),
			p.Require(!d.Expected.Has("response_body_sha256") || d.Expected.Text("response_body_sha256") == d.Observation.Text("response_sha256"),
				"RESPONSE_MISMATCH", "the response is not the one that was expected"))),
		d.Fit(shapes))
}
