package decision_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/verify/decision"
)

// An executor carries out review r1.
type executor struct {
	*host
	tb      testing.TB
	reviews decision.Reviews
	ledger  *effect.Ledger
	runs    atomic.Int64
}

func newExecutor(tb testing.TB, execution func(context.Context, effect.VerifyRequest) (effect.Observation, error)) *executor {
	e := &executor{host: hostWithApproval(), tb: tb}
	e.reviews = decision.Reviews{Store: e.host, Execution: execution}
	e.ledger = open(tb, "review", e.reviews)
	return e
}

// run continues with an fn that makes this change to the review and returns result.
func (e *executor) run(change func(*decision.Review), result error) (effect.Receipt, error) {
	return e.reviews.Continue(e.tb.Context(), e.ledger, continuation, action, func(context.Context, effect.ID) error {
		e.runs.Add(1)
		e.edit(change)
		return result
	})
}

func (e *executor) want(err error, runs int64, change func(*decision.Review), result error) effect.Receipt {
	e.tb.Helper()
	r, got := e.run(change, result)
	before := e.runs.Swap(0)
	if wantErr(e.tb, got, err); before != runs || r.Replayed != (runs == 0) {
		e.tb.Fatalf("fn ran %d times, and Replayed = %v; want %d runs", before, r.Replayed, runs)
	}
	return r
}

func (e *executor) entry() effect.Entry { return must(e.ledger.Lookup(e.tb.Context(), continuationID)) }

func TestContinueRunsOnceWithItsApprovalLinks(t *testing.T) {
	e := newExecutor(t, nil)
	first := e.want(nil, 1, finish, nil)
	if again := e.want(nil, 0, finish, nil); !first.Verified || again.RecordHash != first.RecordHash {
		t.Errorf("first %+v, then %+v", first, again)
	}
	event := sha256.Sum256([]byte(`{"reviewId":"r1","schema":"operator-decision.aiwg.io/v1","sequence":4}`))
	want := effect.Links{OperatorDecisionEventID: fmt.Sprintf("sha256:%x", event), OperatorDecisionRecordHash: digestB}
	if intent := e.entry().Records[0]; intent.Links != want || intent.PayloadDigest != must(decision.Digest(action)) {
		t.Errorf("the intent has the links %+v and the payload %s", intent.Links, intent.PayloadDigest)
	}

	e.err = errCorrupt
	e.want(nil, 0, finish, nil)
	_, err := e.reviews.Continue(t.Context(), e.ledger, continuation, members{"refund": 1}, func(context.Context, effect.ID) error { return nil })
	wantErr(t, err, effect.ErrConflict)
}

func TestContinueNeedsTheApproval(t *testing.T) {
	type review = decision.Review
	for name, change := range map[string]func(*review){
		"pending":                   func(r *review) { r.Status = "pending" },
		"rejected":                  func(r *review) { r.Status = "rejected" },
		"tombstoned":                func(r *review) { r.Status = "tombstoned" },
		"completed with no receipt": func(r *review) { r.Status = "completed" },
		"another continuation":      func(r *review) { r.ContinuationID = "c2" },
		"edited since":              func(r *review) { r.ProposalVersion = 3 },
		"another action":            func(r *review) { r.ActionDigest = digestB },
		"no action":                 func(r *review) { r.ActionDigest = "" },
		"only the first proposal":   func(r *review) { r.Events = r.Events[:2] },
		"no review":                 nil,
	} {
		t.Run(name, func(t *testing.T) {
			e := newExecutor(t, nil)
			if change == nil {
				clear(e.host.reviews)
			} else {
				e.edit(change)
			}
			e.want(decision.ErrNotApproved, 0, finish, nil)
			if e.want(effect.ErrInvalid, 0, finish, nil); e.entry().Status != effect.StatusNone {
				t.Error("an intent was recorded")
			}
		})
	}
}

func TestContinueWithAnUnreadableStoreRunsNothing(t *testing.T) {
	e := newExecutor(t, nil)
	e.err = errCorrupt
	e.want(effect.ErrUnavailable, 0, finish, nil)
	e.err = nil
	e.want(nil, 1, finish, nil)
}

func TestContinueChecksTheApprovalBeforeEachRun(t *testing.T) {
	e := newExecutor(t, nil)
	e.want(effect.ErrNotApplied, 1, resume, effect.NotApplied(io.EOF))
	e.edit(func(r *decision.Review) { r.Status = "canceled" })
	_, err := e.run(finish, nil)
	if wantErr(t, err, decision.ErrNotApproved); e.runs.Load() != 0 || !strings.Contains(err.Error(), "status") {
		t.Fatalf("%d runs, and the error %v", e.runs.Load(), err)
	}
	e.edit(func(r *decision.Review) { r.Status = "resuming" })
	e.want(nil, 1, finish, nil)
}

func TestInterruptedContinuationNeverRunsAgain(t *testing.T) {
	for name, c := range map[string]struct {
		reached     func(*decision.Review)
		execution   func(context.Context, effect.VerifyRequest) (effect.Observation, error)
		first, then error
	}{
		"before the resumed event":   {func(*decision.Review) {}, nil, effect.ErrUnknown, effect.ErrAbsent},
		"with no probe":              {resume, nil, effect.ErrUnknown, effect.ErrUnknown},
		"before the action":          {resume, executionSays(effect.NotFound(nil), nil), effect.ErrUnknown, effect.ErrAbsent},
		"after the action":           {resume, executionSays(effect.Found(effect.MarkerMatch, nil), nil), nil, nil},
		"after the receipt was kept": {finish, nil, nil, nil},
	} {
		t.Run(name, func(t *testing.T) {
			e := newExecutor(t, c.execution)
			e.want(c.first, 1, c.reached, io.ErrUnexpectedEOF)
			e.want(c.then, 0, finish, nil)
			e.want(c.then, 0, finish, nil)
		})
	}
}

func TestContinuationOlderThanTheLedgerIsOnlyVerified(t *testing.T) {
	e := newExecutor(t, nil)
	e.edit(resume)
	e.want(effect.ErrUnknown, 0, finish, nil)
	e.want(effect.ErrUnknown, 0, finish, nil)

	e = newExecutor(t, nil)
	e.edit(finish)
	if r := e.want(nil, 0, finish, nil); !r.Verified {
		t.Errorf("receipt %+v", r)
	}
}

func TestConcurrentContinuationsRunOnce(t *testing.T) {
	e := newExecutor(t, nil)
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() {
			if _, err := e.run(finish, nil); err != nil {
				t.Error(err)
			}
		})
	}
	if wg.Wait(); e.runs.Load() != 1 {
		t.Errorf("fn ran %d times", e.runs.Load())
	}
}

func TestContinueRefusesBadInput(t *testing.T) {
	e := newExecutor(t, nil)
	fn := func(context.Context, effect.ID) error { t.Error("fn ran"); return nil }
	refused := func(_ effect.Receipt, err error) { t.Helper(); wantErr(t, err, effect.ErrInvalid) }
	refused(e.reviews.Continue(t.Context(), e.ledger, continuation, action, nil))
	refused(e.reviews.Continue(t.Context(), e.ledger, continuation, make(chan int), fn))
	refused(e.reviews.Continue(t.Context(), e.ledger, decision.Continuation{ReviewID: "r1", ContinuationID: "c1"}, action, fn))
	refused(e.reviews.Continue(t.Context(), open(t, "delivery", e.reviews), continuation, action, fn))
	refused(e.reviews.Continue(t.Context(), open(t, "review", e.receipts()), continuation, action, fn))
}
