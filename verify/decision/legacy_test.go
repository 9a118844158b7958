package decision_test

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/effecttest"
	"github.com/effect-ledger/effect/verify/decision"
)

var oldReceipt = decision.LegacyReceipt{Continuation: continuation, Digest: digestA, ActionDigest: must(decision.Digest(action))}

func journal(digest string, err error) decision.Legacy {
	return decision.Legacy{Authenticate: func(_ context.Context, scope decision.Scope, c decision.Continuation) (string, error) {
		if scope != projectScope || c != continuation {
			return "", decision.ErrNotFound
		}
		return digest, err
	}}
}

// reopened runs fn on the ledger in dir, opened with one verifier.
func reopened(tb testing.TB, dir string, v effect.EffectVerifier, fn func(*effect.Ledger)) {
	l := must(effect.Open(filepath.Join(dir, "ledger"), effect.Config{
		Scope: scopeOf("review"), Key: effect.KeyFile(filepath.Join(dir, "key")), Create: true, Verifiers: []effect.EffectVerifier{v},
	}))
	defer l.Close()
	fn(l)
	must(l.Verify(tb.Context()))
}

func TestImportedReceiptIsCompletedAndNeverRuns(t *testing.T) {
	dir, legacy := t.TempDir(), journal(digestA, nil)
	reopened(t, dir, legacy, func(l *effect.Ledger) {
		r := must(legacy.Import(t.Context(), l, oldReceipt))
		wantVerdict(t, r.Verification, effect.DigestMatch, members{
			"source": "d13-legacy-journal", "method": "legacy-hmac", "receiptDigest": digestA, "expectedDigest": digestA,
		})
		if want := (effect.VerifierInfo{Kind: "decision.review.continuation", Version: "0.2.0"}); r.Status != effect.StatusCompleted || r.Verification.Verifier != want {
			t.Errorf("receipt %+v", r)
		}
		if again := must(legacy.Import(t.Context(), l, oldReceipt)); !again.Replayed || again.RecordHash != r.RecordHash {
			t.Errorf("a second import gave %+v", again)
		}
	})
	e := &executor{host: hostWithApproval(), tb: t}
	e.reviews.Store = e.host
	reopened(t, dir, e.reviews, func(l *effect.Ledger) {
		e.ledger = l
		e.want(nil, 0, finish, nil)
	})
}

func TestLegacyConforms(t *testing.T) {
	h := newHost()
	spec := continuation.Spec(scopeOf("review"))
	spec.PayloadDigest, spec.Expect.Digest = digestB, digestA
	effecttest.CheckVerifier(t, effecttest.VerifierCase{
		// The journal's digest comes back even beside an error.
		Verifier: decision.Legacy{Authenticate: func(ctx context.Context, scope decision.Scope, c decision.Continuation) (string, error) {
			_, err := h.Review(ctx, scope, c.ReviewID)
			return digestA, err
		}},
		Scope: scopeOf("review"), Spec: spec, Faults: h.faults(),
		Perform: func(context.Context, effect.ID) error { h.edit(func(*decision.Review) {}); return nil },
	})
}

func TestImportRefusesWhatIsNotAuthentic(t *testing.T) {
	for name, c := range map[string]struct {
		legacy decision.Legacy
		digest string
		cause  error
	}{
		"bad HMAC":           {journal(digestA, errCorrupt), digestA, errCorrupt},
		"not in the journal": {journal("", decision.ErrNotFound), digestA, effect.EvidenceConflict},
		"another receipt":    {journal(digestB, nil), digestA, effect.EvidenceConflict},
		"no digest":          {journal(digestA, nil), "", effect.EvidenceConflict},
		"no Authenticate":    {decision.Legacy{}, digestA, effect.ContainerUnreadable},
	} {
		t.Run(name, func(t *testing.T) {
			l := open(t, "review", c.legacy)
			_, err := c.legacy.Import(t.Context(), l, decision.LegacyReceipt{Continuation: continuation, Digest: c.digest})
			wantErr(t, err, effect.ErrInvalid)
			if wantErr(t, err, c.cause); must(l.Lookup(t.Context(), continuationID)).Status != effect.StatusNone {
				t.Error("it left a record")
			}
		})
	}
}

func TestImportIntoALedgerWithTheWrongVerifier(t *testing.T) {
	dir, legacy := t.TempDir(), journal(digestA, nil)
	bare := decision.LegacyReceipt{Continuation: continuation, Digest: digestA}
	reopened(t, dir, decision.Reviews{Store: newHost()}, func(l *effect.Ledger) {
		_, err := legacy.Import(t.Context(), l, bare)
		if wantErr(t, err, effect.ErrUnknown); !strings.Contains(err.Error(), "with Legacy as its verifier") {
			t.Errorf("the message does not name the fix: %v", err)
		}
	})
	reopened(t, dir, legacy, func(l *effect.Ledger) {
		wantVerdict(t, must(legacy.Import(t.Context(), l, bare)).Verification, effect.DigestMatch, nil)
	})
}
