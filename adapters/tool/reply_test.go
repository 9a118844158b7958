package tool

import (
	"context"
	"testing"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/effecttest"
	"github.com/effect-ledger/effect/etp"
)

func TestOnlyTheToolsOwnGateDeniesOrHoldsACall(t *testing.T) {
	l, ctx := effecttest.Open(t, Verifier()), WithOperation(t.Context(), "ticket-7", "user-1")
	for cause, want := range map[error]Outcome{etp.ErrDenied: Denied, etp.ErrReview: NeedsApproval} {
		if reply, err := newReply(new(int), effect.Receipt{}, forModel(etp.Result{}, cause)); err != nil || reply.Outcome != want {
			t.Errorf("%v gave %+v, %v", cause, reply, err)
		}
		// A tool may have acted before a gate inside it said no.
		reply, err := New(l, string(want), func(context.Context, int) (int, error) { return 0, cause }).Call(ctx, 1)
		if err != nil || reply.Outcome != Unknown {
			t.Errorf("%v from the tool gave %+v, %v", cause, reply, err)
		}
	}
}
