package decision

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/effect-ledger/effect"
)

const legacyVersion = "0.2.0"

// Legacy imports the receipts of continuations that ran before there was a ledger.
// It is a verifier of the same kind as [Reviews], so open the ledger with Legacy in
// its place, call [Legacy.Import] for each receipt, and close it again.
type Legacy struct {
	// Authenticate finds the continuation's receipt in the old journal, checks its
	// HMAC, and returns its [Digest]. The HMAC key stays with the host.
	Authenticate func(ctx context.Context, scope Scope, c Continuation) (digest string, err error)
}

// A LegacyReceipt is one receipt to import.
type LegacyReceipt struct {
	Continuation
	// Digest is the [Digest] of the whole receipt.
	Digest string
	// ActionDigest is the [Digest] of the approved action. It is optional, but
	// without it a later [Reviews.Continue] is a conflict rather than a replay.
	ActionDigest string
}

// Info implements [effect.EffectVerifier].
func (Legacy) Info() effect.VerifierInfo {
	return effect.VerifierInfo{Kind: kindReview, Version: legacyVersion}
}

// Verify says present only for an authentic receipt with the expected digest.
func (j Legacy) Verify(ctx context.Context, req effect.VerifyRequest) (effect.Observation, error) {
	c, ok := continuationOf(req)
	switch {
	case !ok:
		return effect.Undetermined(effect.MalformedResponse, nil), nil
	case j.Authenticate == nil:
		return effect.Undetermined(effect.ContainerUnreadable, nil), nil
	}
	seen := evidence{"source": "d13-legacy-journal", "method": "legacy-hmac"}
	digest, err := j.Authenticate(ctx, Scope{Tenant: req.Scope.Tenant, Project: req.Scope.Project}, c)
	switch {
	case errors.Is(err, ErrNotFound), err == nil && req.Expect.Digest == "":
		return effect.Undetermined(effect.EvidenceConflict, seen), nil
	case err != nil:
		return notRead(err, seen)
	}
	return compare(digest, req.Expect.Digest, seen), nil
}

// Import records a receipt as completed. One that is not authentic is
// [effect.ErrInvalid], and leaves no record. An effect that is already completed
// is returned Replayed, so an import that was cut short can be run again.
func (j Legacy) Import(ctx context.Context, l *effect.Ledger, old LegacyReceipt, opts ...effect.Option) (effect.Receipt, error) {
	spec := old.Spec(l.Scope())
	entry, err := lookup(ctx, l, spec)
	r := entry.Receipt
	if r.Replayed = true; err != nil || entry.Outcome == effect.PhaseCompleted {
		return r, err
	}
	obs, err := j.Verify(ctx, effect.VerifyRequest{
		ID: entry.ID, Scope: l.Scope(), Kind: spec.Kind, Target: spec.Target, Context: spec.Context, Expect: effect.Expect{Digest: old.Digest},
	})
	if obs.Result != effect.Present {
		return r, invalid("the old journal does not authenticate a receipt with this Digest: %w", cmp.Or[error](err, obs.Reason))
	}
	standIn, err := Digest(map[string]string{"legacyReceipt": old.Digest})
	if err != nil {
		return r, err
	}
	spec.PayloadDigest = cmp.Or(old.ActionDigest, entry.PayloadDigest, standIn)
	r, err = l.Record(ctx, spec, with(opts, effect.Expecting(effect.Expect{Digest: old.Digest}), effect.PinVerifier(legacyVersion))...)
	if reason := r.Verification.Reason; err != nil && (reason == effect.VerifierVersionMismatch || reason == effect.VerifierMissing) {
		err = fmt.Errorf("decision: open the ledger with Legacy as its verifier, and import again: %w", err)
	}
	return r, err
}
