// Package profile holds what the HTTP and Kubernetes effect profiles share: their
// documents, the checks on evidence, and sending a request once.
package profile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/etp"
)

// A Profile is the words in which the two profiles differ.
type Profile struct {
	Name string
	// Prefix starts each error code.
	Prefix string
	// Subject is the member that says what a postcondition is about, and FirstByte
	// the one with the time of sending.
	Subject, FirstByte string
	// ResponseMembers are those that only evidence of a response may have.
	ResponseMembers []string
}

// A Doc is a parsed object. A fault of meaning outranks a fault of shape, so it is
// read before its shape is known: a member of the wrong type reads as zero.
type Doc map[string]any

// Has reports whether the member is there, even as null.
func (d Doc) Has(name string) bool {
	_, ok := d[name]
	return ok
}

func member[T any](d Doc, name string) T {
	v, _ := d[name].(T)
	return v
}

// Text returns a string member.
func (d Doc) Text(name string) string { return member[string](d, name) }

// Int returns an integer member.
func (d Doc) Int(name string) int64 { return member[int64](d, name) }

// Doc returns an object member.
func (d Doc) Doc(name string) Doc { return member[map[string]any](d, name) }

// List returns an array member.
func (d Doc) List(name string) []any { return member[[]any](d, name) }

// Docs returns an array of objects.
func (d Doc) Docs(name string) []Doc {
	docs := make([]Doc, len(d.List(name)))
	for i, item := range d.List(name) {
		docs[i], _ = item.(map[string]any)
	}
	return docs
}

// Documents are one attempt's. The last three may be nil.
type Documents struct {
	Arguments, PreState, Claim, Expected  Doc
	Dispatch, Observation, Reconciliation Doc
}

func (d *Documents) all() []*Doc {
	return []*Doc{&d.Arguments, &d.PreState, &d.Claim, &d.Expected, &d.Dispatch, &d.Observation, &d.Reconciliation}
}

var documentTypes = []string{"arguments", "pre_state", "resource_claim", "expected_effect", "dispatch_evidence", "observation_evidence", "reconciliation_evidence"}

// Parse reads the documents. Each must be an object.
func Parse(e etp.Effect, ev etp.Evidence) (*Documents, error) {
	d := &Documents{}
	for i, data := range []json.RawMessage{e.Arguments, e.PreState, e.ResourceClaim, e.ExpectedEffect, ev.Dispatch, ev.Observation, ev.Reconciliation} {
		if i >= 4 && data == nil {
			continue
		}
		v, err := etp.ParseJSON(data)
		if err != nil {
			return nil, err
		}
		object, ok := v.(map[string]any)
		if *d.all()[i] = object; !ok {
			return nil, Invalid("PROFILE_SCHEMA", "the %s is not an object", documentTypes[i])
		}
	}
	return d, nil
}

// Fit checks each document against its shape, in the order of [Documents].
func (d *Documents) Fit(shapes [7]Shape) error {
	for i, doc := range d.all() {
		if *doc != nil && !shapes[i](map[string]any(*doc)) {
			return Invalid("PROFILE_SCHEMA", "the %s does not fit the profile's schema", documentTypes[i])
		}
	}
	return nil
}

// Agree reports that each document that is there has this text as its member.
func Agree(name, want string, docs ...Doc) bool {
	return !slices.ContainsFunc(docs, func(d Doc) bool { return d != nil && d.Text(name) != want })
}

// Invalid returns a refusal of input.
func Invalid(code, format string, args ...any) error {
	return &etp.Error{Code: code, Class: effect.ErrInvalid, Message: fmt.Sprintf(format, args...)}
}

// Require returns nil if met, and otherwise the profile's code. With [cmp.Or], the
// first requirement that fails gives the error.
func (p *Profile) Require(met bool, code, message string) error {
	if met {
		return nil
	}
	return Invalid(p.Prefix+code, "%s", message)
}

// Write returns a document in canonical form. One that has none, through text that
// is not UTF-8, is returned as null, which fits no schema.
func (p *Profile) Write(documentType string, members Doc) json.RawMessage {
	all := map[string]any{"profile": p.Name, "document_type": documentType, "version": 1}
	maps.Copy(all, members)
	data, err := etp.Canonical(all)
	if err != nil {
		return []byte("null")
	}
	return data
}

// CheckEvidence makes the checks that both profiles end with. response is the
// profile's own check of a response. They describe success, and nothing else.
func (p *Profile) CheckEvidence(d *Documents, response error) error {
	sent, seen, later := d.Dispatch, d.Observation, d.Reconciliation
	answered := seen.Text("transport_outcome") == "response"
	if !answered {
		response = p.Require(len(seen.List("postconditions")) == 0 && !slices.ContainsFunc(p.ResponseMembers, seen.Has),
			"AMBIGUOUS_EVIDENCE", "evidence of no response describes one")
	} else if response == nil {
		response = p.checkObserved(d.Expected, seen)
	}
	attempt := cmp.Or(sent.Text("attempt_id"), seen.Text("attempt_id"), later.Text("attempt_id"))
	if err := cmp.Or(
		p.Require(sent == nil || sent.Int("journaled_at_ms") < sent.Int(p.FirstByte), "DISPATCH_ORDER", "the first byte left before the marker"),
		p.Require(Agree("attempt_id", attempt, seen), "ATTEMPT_MISMATCH", "the observation is of another attempt"),
		p.Require(sent == nil || seen == nil || seen.Int("observed_at_ms") > sent.Int(p.FirstByte), "OBSERVATION_ORDER", "the observation is not after the first byte"),
		response,
	); err != nil || later == nil {
		return cmp.Or(err, p.checkExpected(d.Expected))
	}
	by := later.Doc("attribution")
	return cmp.Or(
		p.Require(Agree("attempt_id", attempt, later), "ATTEMPT_MISMATCH", "the reconciliation is of another attempt"),
		p.Require(later.Int("observed_at_ms") >= seen.Int("observed_at_ms"), "RECONCILIATION_ORDER", "the reconciliation is before the observation"),
		p.Require(later.Text("uid") == d.PreState.Text("uid"), "RECONCILIATION_UID", "the reconciliation is of another object"),
		p.Require(by.Text("kind") != "none" && by.Text("value") != "", "RECONCILIATION_UNATTRIBUTED", "nothing ties the target's state to this attempt"),
		p.checkObserved(d.Expected, later))
}

func (p *Profile) checkExpected(expected Doc) error {
	subjects := map[string]bool{}
	for _, want := range expected.Docs("postconditions") {
		if err := cmp.Or(
			p.Require(!subjects[want.Text(p.Subject)], "POSTCONDITION_DUPLICATE", "two postconditions are about the same thing"),
			p.Require((want.Text("operator") == "equals") == (want["expected_sha256"] != nil), "POSTCONDITION_COMMITMENT", "a postcondition has a digest exactly if it is equals"),
		); err != nil {
			return err
		}
		subjects[want.Text(p.Subject)] = true
	}
	return nil
}

func (p *Profile) checkObserved(expected, evidence Doc) error {
	err, observed := p.checkExpected(expected), map[string]Doc{}
	for _, got := range evidence.Docs("postconditions") {
		err = cmp.Or(err, p.Require(observed[got.Text(p.Subject)] == nil, "POSTCONDITION_DUPLICATE", "a postcondition is observed twice"))
		observed[got.Text(p.Subject)] = got
	}
	for _, want := range expected.Docs("postconditions") {
		got := observed[want.Text(p.Subject)]
		err = cmp.Or(err, p.Require(member[bool](got, "established") && got.Text("observed_sha256") == want.Text("expected_sha256"),
			"POSTCONDITION_MISMATCH", "a postcondition is not established"))
	}
	return err
}

// Expect returns one postcondition. digest is empty unless the operator is equals.
func (p *Profile) Expect(subject, operator, digest string) map[string]any {
	return map[string]any{p.Subject: subject, "operator": operator, "expected_sha256": orNull(digest)}
}

func orNull(s string) any {
	if s == "" {
		return nil
	}
	return s
}

// Observe judges each postcondition by what look finds of its subject.
func (p *Profile) Observe(expected Doc, look func(subject string) (exists bool, digest string)) []any {
	observed := []any{}
	for _, want := range expected.Docs("postconditions") {
		exists, digest := look(want.Text(p.Subject))
		established := exists == (want.Text("operator") != "absent")
		if want.Text("operator") == "equals" {
			established = established && digest == want.Text("expected_sha256")
		} else {
			digest = ""
		}
		observed = append(observed, map[string]any{p.Subject: want.Text(p.Subject), "established": established, "observed_sha256": orNull(digest)})
	}
	return observed
}

// Attribute returns an attribution, which is none if there is no value.
func Attribute(kind, value string) map[string]any {
	if value == "" {
		kind = "none"
	}
	return map[string]any{"kind": kind, "value": orNull(value)}
}

// Reconciled returns the report for reconciliation evidence, which validate judges
// together with what the receipt has.
func (p *Profile) Reconciled(a etp.Attempt, members Doc, validate func(etp.Effect, etp.Evidence) error) etp.Report {
	var ev etp.Evidence
	_ = json.Unmarshal(a.Observation, &ev) // a receipt that recovery wrote has none
	var seen struct {
		Transport string `json:"transport_outcome"`
		AtMS      int64  `json:"observed_at_ms"`
	}
	_ = json.Unmarshal(ev.Observation, &seen) // likewise
	members["attempt_id"], members["target"], members["observed_at_ms"] = a.ID, a.Target, max(a.NowMS, seen.AtMS)
	if seen.Transport == "response" {
		ev.Observation = nil // one that left doubt cannot pass checks that describe success
	}
	ev.Reconciliation = p.Write("reconciliation_evidence", members)
	r := etp.Report{Outcome: etp.StillUnknown, Evidence: etp.Evidence{Reconciliation: ev.Reconciliation}, Verified: true}
	switch r.Err = validate(a.Effect, ev); {
	case r.Err == nil:
		r.Outcome = etp.EffectConfirmed
	case etp.Code(r.Err) == p.Prefix+"POSTCONDITION_MISMATCH":
		r.Outcome = etp.PartialEffect
	}
	return r
}
