package decision_test

import (
	"context"
	"errors"
	"testing"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/verify/decision"
)

var attempt = decision.JobAttempt{Scope: jobScope, JobID: "j1", ItemID: "i1", AttemptID: "a1"}

// interrupted has a worker that recorded the attempt and died before it updated the job.
func interrupted(tb testing.TB) (*host, *effect.Ledger, effect.ID) {
	h := hostWith(completed)
	l := open(tb, "job", h.receipts())
	id := must(decision.RecordAttempt(tb.Context(), l, attempt, digestA)).ID
	h.setAttempts(decision.Attempt{ID: "a1", Outcome: "execution-unknown"})
	return h, l, id
}

func TestResolverPromotesOnDigestMatch(t *testing.T) {
	_, l, id := interrupted(t)
	var got decision.Resolution
	promoted, err := decision.ResolveAttempt(t.Context(), l, attempt, func(_ context.Context, r decision.Resolution) error { got = r; return nil })
	if want := (decision.Resolution{Method: "effect-ledger", EffectID: id, Reason: effect.DigestMatch, ReceiptDigest: digestA}); err != nil || !promoted || got != want {
		t.Errorf("promoted = %v with %+v, error %v", promoted, got, err)
	}
	promoted, err = decision.ResolveAttempt(t.Context(), l, attempt, func(context.Context, decision.Resolution) error { return errCorrupt })
	if promoted || !errors.Is(err, errCorrupt) {
		t.Errorf("when the job cannot be written: promoted = %v, error %v", promoted, err)
	}
}

func wantLeft(tb testing.TB, l *effect.Ledger, opts ...effect.Option) {
	tb.Helper()
	promoted, err := decision.ResolveAttempt(tb.Context(), l, attempt, func(context.Context, decision.Resolution) error {
		tb.Error("promote was called")
		return nil
	}, opts...)
	if promoted || err != nil {
		tb.Errorf("promoted = %v, error %v", promoted, err)
	}
}

func TestResolverLeavesAnyOtherAnswer(t *testing.T) {
	replaced := decision.Receipt{State: "completed", Digest: digestB}
	for name, change := range map[string]func(*host){
		"receipt gone":     func(h *host) { clear(h.invocations) },
		"receipt replaced": func(h *host) { h.invocations["a1"] = replaced },
		"receipt and job both replaced": func(h *host) {
			h.invocations["a1"] = replaced
			h.setAttempts(decision.Attempt{ID: "a1", Outcome: "execution-unknown", ReceiptDigest: digestB})
		},
		"receipt unsettled": func(h *host) { h.invocations["a1"] = decision.Receipt{State: "execution-uncertain", Digest: digestA} },
		"store unreadable":  func(h *host) { h.err = errCorrupt },
		"job deleted":       func(h *host) { h.jobs["j1"] = decision.Job{Deleted: true} },
		"already resolved":  func(h *host) { h.setAttempts(decision.Attempt{ID: "a1", Outcome: "succeeded"}) },
		"a later attempt": func(h *host) {
			h.invocations["a2"] = completed
			h.setAttempts(decision.Attempt{ID: "a1"}, decision.Attempt{ID: "a2", Outcome: "execution-unknown"})
		},
	} {
		t.Run(name, func(t *testing.T) {
			h, l, _ := interrupted(t)
			change(h)
			wantLeft(t, l)
			wantLeft(t, l, effect.Expecting(effect.Expect{Digest: digestB}))
		})
	}
}

func TestResolverNeedsTheLedgersDigest(t *testing.T) {
	h := hostWith(completed)
	h.setAttempts(decision.Attempt{ID: "a1", Outcome: "execution-unknown"})
	t.Run("never recorded", func(t *testing.T) { wantLeft(t, open(t, "job", h.receipts())) })
	t.Run("recorded with another digest", func(t *testing.T) {
		l := open(t, "job", h.receipts())
		_, err := decision.RecordAttempt(t.Context(), l, attempt, digestB)
		wantErr(t, err, effect.ErrUnknown)
		wantLeft(t, l)
	})
	t.Run("state-match", func(t *testing.T) {
		l := open(t, "job", effect.VerifierFunc(h.receipts().Info(), func(ctx context.Context, req effect.VerifyRequest) (effect.Observation, error) {
			req.Expect.Digest = ""
			return h.receipts().Verify(ctx, req)
		}))
		wantVerdict(t, must(decision.RecordAttempt(t.Context(), l, attempt, digestA)).Verification, effect.StateMatch, nil)
		wantLeft(t, l)
	})
}

func TestJobHelpersRefuseBadInput(t *testing.T) {
	h, l, _ := interrupted(t)
	for _, spoil := range []func(*decision.JobAttempt){
		func(a *decision.JobAttempt) { a.Scope.Tenant = "another" },
		func(a *decision.JobAttempt) { a.Scope.Principal = "" },
		func(a *decision.JobAttempt) { a.AttemptID = "" },
		func(a *decision.JobAttempt) { a.ItemID = "i1/../i2" },
	} {
		bad := attempt
		spoil(&bad)
		_, err := decision.RecordAttempt(t.Context(), l, bad, digestA)
		wantErr(t, err, effect.ErrInvalid)
		_, err = decision.ResolveAttempt(t.Context(), l, bad, func(context.Context, decision.Resolution) error { return nil })
		wantErr(t, err, effect.ErrInvalid)
	}
	_, err := decision.RecordAttempt(t.Context(), open(t, "delivery", h.receipts()), attempt, digestA)
	wantErr(t, err, effect.ErrInvalid)
	_, err = decision.RecordAttempt(t.Context(), l, attempt, "not a digest")
	wantErr(t, err, effect.ErrInvalid)
	_, err = decision.ResolveAttempt(t.Context(), l, attempt, nil)
	wantErr(t, err, effect.ErrInvalid)
}
