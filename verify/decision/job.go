package decision

import (
	"context"
	"errors"
	"slices"

	"github.com/effect-ledger/effect"
)

const executionUnknown = "execution-unknown"

// A JobAttempt names one attempt at one item of a job. Its effect belongs in a
// ledger of the job's tenant and project, with the subsystem job and a
// [Receipts] verifier.
type JobAttempt struct {
	Scope                    Scope
	JobID, ItemID, AttemptID string
}

func (a JobAttempt) spec(l *effect.Ledger) (effect.Spec, error) {
	spec := effect.Spec{Kind: kindReceipt, Target: "decision:job/" + a.JobID + "/" + a.ItemID, Context: map[string]any{
		"tenantId": a.Scope.Tenant, "projectId": a.Scope.Project, "workspaceId": a.Scope.Workspace, "principalId": a.Scope.Principal,
		"attemptId": a.AttemptID,
	}}
	switch {
	case l.Scope() != effect.Scope{Tenant: a.Scope.Tenant, Project: a.Scope.Project, Subsystem: "job"}:
		return spec, invalid("the ledger must have the job's tenant and project, and the subsystem job")
	case a.Scope.Workspace == "" || a.Scope.Principal == "" || a.AttemptID == "":
		return spec, invalid("a JobAttempt needs its Workspace, Principal and AttemptID")
	case parseTarget(spec.Target) == nil:
		return spec, invalid("JobID and ItemID must be 1 to 256 characters of A-Z a-z 0-9 . _ : - and start with a letter or digit")
	}
	return spec, nil
}

// RecordAttempt records the digest of an attempt's receipt. A worker calls it
// after it has stored the receipt and before it updates the job, so that
// [ResolveAttempt] can settle the item if the worker dies in between. It returns
// what [effect.Ledger.Record] does.
func RecordAttempt(ctx context.Context, l *effect.Ledger, a JobAttempt, receiptDigest string, opts ...effect.Option) (effect.Receipt, error) {
	spec, err := a.spec(l)
	if err != nil {
		return effect.Receipt{Replayed: true}, err
	}
	spec.PayloadDigest, spec.Expect.Digest = receiptDigest, receiptDigest
	return l.Record(ctx, spec, opts...)
}

// A Resolution is the proof on which an item leaves execution-unknown. The host
// keeps it with the attempt.
type Resolution struct {
	Method        string        `json:"method"` // effect-ledger
	EffectID      effect.ID     `json:"effectId"`
	Reason        effect.Reason `json:"reason"` // digest-match
	ReceiptDigest string        `json:"receiptDigest"`
}

// ResolveAttempt asks the verifier again about an attempt that is
// execution-unknown, and calls promote only if the stored receipt has, right now,
// the digest that [RecordAttempt] recorded. It runs nothing again. Any other
// answer, or no record, leaves the item as it is and is no error.
//
// promote writes the job. It should do so only if the attempt is still
// execution-unknown, since two resolvers may both get this far.
func ResolveAttempt(ctx context.Context, l *effect.Ledger, a JobAttempt, promote func(context.Context, Resolution) error, opts ...effect.Option) (promoted bool, err error) {
	spec, err := a.spec(l)
	if err != nil {
		return false, err
	}
	if promote == nil {
		return false, invalid("promote is nil")
	}
	entry, err := lookup(ctx, l, spec)
	if err != nil || entry.Status == effect.StatusNone || entry.Status == effect.StatusTombstoned {
		return false, err
	}
	r, err := l.Reconcile(ctx, entry.ID, with(opts, effect.Expecting(effect.Expect{Digest: entry.PayloadDigest}))...)
	if errors.Is(err, effect.ErrAbsent) || errors.Is(err, effect.ErrUnknown) || errors.Is(err, effect.ErrFailed) {
		return false, ctx.Err()
	}
	// A digest in the job's own record overrides the pinned one, so digest-match
	// alone does not say that the ledger's matched.
	seen := r.Verification.Evidence
	if err != nil || r.Verification.Reason != effect.DigestMatch || seen["receiptDigest"] != entry.PayloadDigest ||
		seen["itemState"] != executionUnknown || seen["attemptOutcome"] != executionUnknown {
		return false, err
	}
	err = promote(ctx, Resolution{"effect-ledger", entry.ID, effect.DigestMatch, entry.PayloadDigest})
	return err == nil, err
}

func lookup(ctx context.Context, l *effect.Ledger, spec effect.Spec) (effect.Entry, error) {
	id, err := l.ID(spec)
	if err != nil {
		return effect.Entry{}, err
	}
	return l.Lookup(ctx, id)
}

// with adds options that override the caller's, without writing to their slice.
func with(opts []effect.Option, last ...effect.Option) []effect.Option {
	return slices.Concat(opts, last)
}
