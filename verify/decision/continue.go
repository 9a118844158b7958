package decision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/effect-ledger/effect"
)

// ErrNotApproved matches the error of a continuation that its review does not allow.
var ErrNotApproved = errors.New("not approved")

type refusal string

func (r refusal) Error() string        { return ErrNotApproved.Error() + ": " + string(r) }
func (r refusal) Is(target error) bool { return target == ErrNotApproved }

// SafeMessage lets the ledger quote the error, which holds nothing of the review.
func (r refusal) SafeMessage() string { return r.Error() }

// Continue runs fn through [effect.Ledger.Do] as an approved continuation, and
// links its records to the approval. l has r as its verifier. action is what fn
// will do: its [Digest] must be the approved one, and is the payload digest.
//
// fn adds the resumed event with id to the review, performs the action, and stores
// the receipt, in that order. Continue never writes to the store.
//
// Without an approval nothing runs, and the error matches [ErrNotApproved]. A
// continuation that the review shows as dispatched, and the ledger does not, is
// verified and never run. An absent allows no second run, unless opts say so.
func (r Reviews) Continue(ctx context.Context, l *effect.Ledger, c Continuation, action any, fn func(ctx context.Context, id effect.ID) error, opts ...effect.Option) (effect.Receipt, error) {
	spec := c.Spec(l.Scope())
	var err error
	if spec.PayloadDigest, err = Digest(action); err != nil {
		return effect.Receipt{Replayed: true}, err
	}
	if fn == nil {
		return effect.Receipt{Replayed: true}, invalid("fn is nil")
	}
	approve := func(ctx context.Context) (Review, effect.Links, error) {
		review, err := r.read(ctx, l.Scope(), c)
		if errors.Is(err, ErrNotFound) {
			err = refusal("there is no such review")
		}
		if err != nil {
			return Review{}, effect.Links{}, err
		}
		links, err := review.approval(c, spec.PayloadDigest)
		return review, links, err
	}
	// The review is read first: whoever resumed it through this ledger had
	// recorded the intent by then.
	review, links, unapproved := approve(ctx)
	spec.Links = links
	entry, err := lookup(ctx, l, spec)
	isNew := entry.Status == effect.StatusNone
	switch none := (effect.Receipt{ID: entry.ID, Replayed: true}); {
	case err != nil:
		return none, err
	case isNew && errors.Is(unapproved, ErrNotApproved):
		return none, invalid("%w", unapproved)
	case isNew && unapproved != nil:
		return none, fmt.Errorf("decision: %w: cannot read the review: %w", effect.ErrUnavailable, unapproved)
	case review.Receipt != nil, isNew && (review.Status != "approved" || review.dispatched(entry.ID)):
		receipt, err := l.Record(ctx, spec, opts...)
		receipt.Replayed = true
		return receipt, err
	}
	return l.Do(ctx, spec, func(ctx context.Context, id effect.ID) error {
		// Do may have waited for another caller since the review was read.
		review, _, err := approve(ctx)
		if err == nil && review.Receipt != nil {
			err = refusal("the review already has its receipt")
		}
		if err = cmp.Or(unapproved, err); err != nil {
			return effect.NotApplied(err)
		}
		return fn(ctx, id)
	}, opts...)
}

// approval returns the links to the event that approved c for this action.
func (r Review) approval(c Continuation, actionDigest string) (effect.Links, error) {
	switch {
	case r.Status != "approved" && r.Status != "resuming" && (r.Status != "completed" || r.Receipt == nil):
		return effect.Links{}, refusal("the review's status is not approved or resuming")
	case r.ContinuationID != c.ContinuationID:
		return effect.Links{}, refusal("the review has another continuation")
	case r.ProposalVersion != c.ProposalVersion:
		return effect.Links{}, refusal("the review's current proposal is another version")
	case r.ActionDigest != actionDigest:
		return effect.Links{}, refusal("the action is not the one that was reviewed")
	}
	// With a quorum, it is the last approval that lets the continuation go.
	for _, e := range slices.Backward(r.Events) {
		if e.Type == "approved" && e.ProposalVersion == c.ProposalVersion {
			id, err := Digest(map[string]any{"reviewId": c.ReviewID, "sequence": e.Sequence, "schema": "operator-decision.aiwg.io/v1"})
			return effect.Links{OperatorDecisionEventID: id, OperatorDecisionRecordHash: e.RecordHash}, err
		}
	}
	return effect.Links{}, refusal("the review has no approved event for this proposal")
}
