package etp

import (
	"cmp"
	"slices"
)

const maxReconciliations = 10_000

// A Bundle is one transaction's records.
type Bundle struct {
	Commitment      Commitment
	Proposal        Proposal
	Decision        Decision
	Grant           *Grant
	Receipt         *Receipt
	Reconciliations []Reconciliation
}

// A Summary is the result of verifying a bundle. The hash of a record that the
// bundle lacks is empty.
type Summary struct {
	CommitmentHash, ProposalHash, DecisionHash, GrantHash, ReceiptHash string
	ReconciliationHashes                                               []string
	// State is decided, granted, or the last record's outcome.
	State State
}

// Verify parses a bundle, or a conformance envelope around one, and checks every
// record, link and time in it. It reads no clock, and proves structure, not
// authorship.
func Verify(data []byte) (Bundle, Summary, error) {
	v, err := ParseJSON(data)
	if err != nil {
		return Bundle{}, Summary{}, err
	}
	if envelope, _ := v.(map[string]any); has(envelope, "transaction") {
		if err := checkMembers("envelope", envelope, 3, "profile", "transaction", "expected", "description"); err != nil {
			return Bundle{}, Summary{}, err
		}
		if envelope["profile"] != CoreProfile {
			return Bundle{}, Summary{}, invalid("unsupported_profile", "the envelope's profile is not %s", CoreProfile)
		}
		v = envelope["transaction"]
	}
	return verifyParsed(v)
}

func has(members map[string]any, name string) bool {
	_, ok := members[name]
	return ok
}

// checkMembers takes only the given names, and needs the first few of them.
func checkMembers(what string, members map[string]any, required int, names ...string) error {
	for name := range members {
		if !slices.Contains(names, name) {
			return invalid("unknown_field", "the %s has a field that the protocol does not define", what)
		}
	}
	for _, name := range names[:required] {
		if !has(members, name) {
			return invalid("missing_field", "the %s has no %s", what, name)
		}
	}
	return nil
}

func verifyParsed(v any) (Bundle, Summary, error) {
	members, ok := v.(map[string]any)
	if !ok {
		return Bundle{}, Summary{}, invalid("record_type", "a bundle must be an object")
	}
	err := checkMembers("bundle", members, 3, "commitment", "proposal", "decision", "grant", "receipt", "reconciliations")
	if err != nil {
		return Bundle{}, Summary{}, err
	}
	w := walk{Bundle: &Bundle{}, parsed: members}
	if members["grant"] != nil {
		w.Grant = &Grant{}
	}
	if members["receipt"] != nil {
		w.Receipt = &Receipt{}
	}
	if err := w.run(); err != nil {
		return Bundle{}, Summary{}, err
	}
	return *w.Bundle, w.Summary, nil
}

// Verify checks b as the package's [Verify] does.
func (b Bundle) Verify() (Summary, error) {
	w := walk{Bundle: &b}
	if err := w.run(); err != nil {
		return Summary{}, err
	}
	return w.Summary, nil
}

// MarshalJSON returns the bundle in canonical form.
func (b Bundle) MarshalJSON() ([]byte, error) { return b.encode(), nil }

// UnmarshalJSON takes only a bundle that passes [Verify].
func (b *Bundle) UnmarshalJSON(data []byte) (err error) {
	*b, _, err = Verify(data)
	return err
}

func (b Bundle) encode() []byte {
	out := appendRecord(append(make([]byte, 0, 3072), `{"commitment":`...), &b.Commitment)
	out = appendRecord(append(out, `,"decision":`...), &b.Decision)
	if b.Grant != nil {
		out = appendRecord(append(out, `,"grant":`...), b.Grant)
	}
	out = appendRecord(append(out, `,"proposal":`...), &b.Proposal)
	if b.Receipt != nil {
		out = appendRecord(append(out, `,"receipt":`...), b.Receipt)
	}
	if len(b.Reconciliations) > 0 {
		out = appendArray(append(out, `,"reconciliations":`...), b.Reconciliations, func(out []byte, r Reconciliation) []byte { return appendRecord(out, &r) })
	}
	return append(out, '}')
}

// A walk verifies a bundle in the protocol's order, where the first fault gives
// the code. So each record of a parsed bundle is decoded only when it is reached.
type walk struct {
	*Bundle
	Summary
	parsed map[string]any // nil if the bundle is already filled in
}

func (w *walk) load(r record, parsed any) (hash string, err error) {
	if w.parsed != nil {
		err = decode(r, parsed)
	} else {
		err = validate(r)
	}
	if err != nil {
		return "", err
	}
	return hashRecord(r), nil
}

func link(r record, name, got, want string) error {
	if got != want {
		return invalid("binding_mismatch", "the %s's %s is not the hash of that record", r.kind(), name)
	}
	return nil
}

func within(r record, start, end, parentStart, parentEnd int64) error {
	switch {
	case start < parentStart:
		return invalid("invalid_timeline", "the %s starts before the record that it follows", r.kind())
	case end > parentEnd:
		return invalid("invalid_window", "the %s expires after the record that it follows", r.kind())
	}
	return nil
}

func (w *walk) run() error {
	if err := w.decided(); err != nil {
		return err
	}
	items, isArray := w.parsed["reconciliations"].([]any)
	n := len(w.Reconciliations) + len(items)
	switch {
	case !isArray && has(w.parsed, "reconciliations"):
		return invalid("array", "reconciliations must be an array")
	case n > maxReconciliations:
		return tooManyReconciliations()
	case w.Grant == nil && (w.Receipt != nil || n > 0):
		return invalid("missing_predecessor", "the bundle goes on after a grant that it lacks")
	case w.Grant == nil:
		return nil
	}
	switch err := w.granted(); {
	case err != nil:
		return err
	case w.Receipt == nil && n > 0:
		return invalid("missing_predecessor", "the bundle goes on after a receipt that it lacks")
	case w.Receipt == nil:
		return nil
	}
	if err := w.received(); err != nil {
		return err
	}
	if len(items) > 0 {
		w.Reconciliations = make([]Reconciliation, n)
	}
	ids := map[string]bool{}
	for i := range n {
		var item any
		if w.parsed != nil {
			item = items[i]
		}
		if err := w.reconciled(i, item, ids); err != nil {
			return err
		}
	}
	return nil
}

func tooManyReconciliations() error {
	return invalid("array_length", "a receipt has at most %d reconciliations", maxReconciliations)
}

func (w *walk) decided() (err error) {
	c, p, d := &w.Commitment, &w.Proposal, &w.Decision
	if w.CommitmentHash, err = w.load(c, w.parsed["commitment"]); err != nil {
		return err
	}
	w.ProposalHash, err = w.load(p, w.parsed["proposal"])
	if err = cmp.Or(err, link(p, "commitment_hash", p.CommitmentHash, w.CommitmentHash),
		within(p, p.CreatedAtMS, p.ExpiresAtMS, c.CreatedAtMS, c.ExpiresAtMS)); err != nil {
		return err
	}
	w.DecisionHash, err = w.load(d, w.parsed["decision"])
	w.State = Decided
	return cmp.Or(err, link(d, "proposal_hash", d.ProposalHash, w.ProposalHash),
		within(d, d.DecidedAtMS, d.ExpiresAtMS, p.CreatedAtMS, p.ExpiresAtMS))
}

func (w *walk) granted() (err error) {
	g, d := w.Grant, &w.Decision
	if d.Outcome != Allow {
		return invalid("nonauthorizing_decision", "a decision to %s cannot produce a grant", d.Outcome)
	}
	w.GrantHash, err = w.load(g, w.parsed["grant"])
	w.State = Granted
	return cmp.Or(err, link(g, "proposal_hash", g.ProposalHash, w.ProposalHash), link(g, "decision_hash", g.DecisionHash, w.DecisionHash),
		within(g, g.NotBeforeMS, g.ExpiresAtMS, d.DecidedAtMS, d.ExpiresAtMS))
}

func (w *walk) received() (err error) {
	r := w.Receipt
	w.ReceiptHash, err = w.load(r, w.parsed["receipt"])
	w.State = r.Outcome
	switch err = cmp.Or(err, link(r, "proposal_hash", r.ProposalHash, w.ProposalHash), link(r, "grant_hash", r.GrantHash, w.GrantHash)); {
	case err != nil:
		return err
	case r.ClaimedAtMS < w.Grant.NotBeforeMS:
		return invalid("premature_claim", "the grant was claimed before it was valid")
	case r.ClaimedAtMS >= w.Grant.ExpiresAtMS:
		return invalid("expired_claim", "the grant was claimed after it expired")
	}
	return nil
}

func (w *walk) reconciled(i int, parsed any, ids map[string]bool) error {
	switch {
	case w.Receipt.Outcome != Unknown:
		return invalid("invalid_reconciliation", "only an unknown receipt is reconciled, and this one is %s", w.Receipt.Outcome)
	case !w.State.doubtful():
		return invalid("terminal_reconciliation", "nothing follows a reconciliation that says %s", w.State)
	}
	r := &w.Reconciliations[i]
	hash, err := w.load(r, parsed)
	parent, since := w.tip(i)
	switch {
	case err != nil:
		return err
	case ids[r.ID]:
		return invalid("duplicate_identifier", "two reconciliations have one ID")
	case r.ReceiptHash != w.ReceiptHash || r.Sequence != int64(i+1) || r.ParentHash != parent:
		return invalid("binding_mismatch", "reconciliation %d does not follow the record before it", i+1)
	case r.ObservedAtMS < since:
		return invalid("invalid_timeline", "reconciliation %d is older than the record before it", i+1)
	}
	ids[r.ID] = true
	w.ReconciliationHashes, w.State = append(w.ReconciliationHashes, hash), r.Outcome
	return nil
}

// tip returns the parent hash and the earliest time of the reconciliation at index i.
func (w *walk) tip(i int) (parent string, since int64) {
	if i == 0 {
		return "", w.Receipt.CompletedAtMS
	}
	return w.ReconciliationHashes[i-1], w.Reconciliations[i-1].ObservedAtMS
}
