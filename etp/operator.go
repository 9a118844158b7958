package etp

import (
	"cmp"
	"context"
	"slices"

	"github.com/effect-ledger/effect/internal/canon"
)

// A Ruling is a person's word. The store keeps it as evidence. It does not check
// who they are: whoever may write to the store may rule.
type Ruling struct{ By, Reason string }

// document binds the ruling to the record that it is about.
func (r Ruling) document(ruling, about string) ([]byte, error) {
	if err := cmp.Or(nameText.check("the name of who decides", r.By), targetText.check("the reason", r.Reason)); err != nil {
		return nil, err
	}
	return Canonical(map[string]any{"ruling": ruling, "by": r.By, "reason": r.Reason, "about": about})
}

// Approve answers a review with a new decision that allows the proposal. It runs
// nothing: the action gets its grant when it is repeated.
func (s *Store) Approve(ctx context.Context, proposalID string, r Ruling) error {
	return s.answer(ctx, proposalID, Allow, "review.approved", r)
}

// Deny answers a review with a new decision that denies the proposal. Repeating
// the same request under the same task does not ask again.
func (s *Store) Deny(ctx context.Context, proposalID string, r Ruling) error {
	return s.answer(ctx, proposalID, Deny, "review.denied", r)
}

func (s *Store) answer(ctx context.Context, proposalID string, outcome Outcome, reason string, r Ruling) error {
	_, err := s.update(ctx, proposalID, func(c *conn, ch *chain) error {
		document, err := r.document(string(outcome), ch.ProposalHash)
		if err != nil {
			return err
		}
		if state := ch.state(); state != InReview {
			return conflict("not_in_review", "the transaction is %s, and waits for no review", state)
		}
		evidence := []string{ch.keep(document), ch.DecisionHash}
		ch.Evidence[ch.DecisionHash] = string(appendRecord(nil, &ch.Decision))
		slices.Sort(evidence)
		ch.Reviewed, ch.Decision = true, Decision{
			ID: newID(), ProposalHash: ch.ProposalHash, Outcome: outcome, EvidenceHashes: evidence, ReasonCodes: []string{reason},
			DecidedAtMS: max(c.now, ch.Decision.DecidedAtMS), ExpiresAtMS: ch.Decision.ExpiresAtMS,
		}
		if err := ch.verify(); err != nil {
			return err
		}
		if outcome == Deny {
			c.noteRefusal(ch)
		}
		c.save(ch)
		return nil
	})
	return err
}

// Revoke stops a transaction. A nil error means that it never dispatches, and
// the same request under the same task is denied from then on. It is a conflict
// once the marker is written.
func (s *Store) Revoke(ctx context.Context, proposalID string, r Ruling) error {
	_, err := s.update(ctx, proposalID, func(c *conn, ch *chain) error {
		document, err := r.document("revoke", ch.ProposalHash)
		if err != nil || ch.Revoked {
			return err
		}
		if ch.DispatchedAtMS != nil {
			return conflict("dispatch_already_started", "it is too late: the transaction is %s", ch.state())
		}
		switch latest, err := c.chain(selectLatest, ch.action); {
		case err != nil:
			return err
		case latest.id() != ch.id():
			return conflict("superseded", "the action has a later transaction, %s", latest.id())
		}
		ch.Revoked = true
		ch.keep(document)
		c.noteRefusal(ch)
		c.save(ch)
		return nil
	})
	return err
}

// Resolve appends a person's finding to a transaction whose outcome is unknown.
// outcome is one of a reconciliation's. [NoEffectConfirmed] lets the action run
// again, so give it only when the request can no longer arrive.
func (s *Store) Resolve(ctx context.Context, proposalID string, outcome State, r Ruling) error {
	if err := reconciliationOutcomes.check("the outcome", string(outcome)); err != nil {
		return err
	}
	_, err := s.update(ctx, proposalID, func(c *conn, ch *chain) error {
		document, err := r.document(string(outcome), ch.tipHash())
		if err != nil {
			return err
		}
		if state := ch.state(); !state.doubtful() {
			return conflict("not_unknown", "the transaction is %s, and only an unknown one is resolved", state)
		}
		return c.found(ch, Report{Outcome: outcome}, document)
	})
	return err
}

// found appends the next reconciliation.
func (c *conn) found(ch *chain, r Report, evidence []byte) error {
	parent, since := ch.tip(ch.Reconciled)
	ch.conclude(r)
	return c.reconcile(ch, Reconciliation{
		ID: newID(), ReceiptHash: ch.ReceiptHash, Sequence: int64(ch.Reconciled + 1), ParentHash: parent,
		ObservedAtMS: max(c.now, since), Outcome: r.Outcome, EvidenceDigest: canon.Digest(evidence),
	}, evidence)
}
