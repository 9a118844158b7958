package decision_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/effecttest"
	"github.com/effect-ledger/effect/verify/decision"
)

var (
	jobScope     = decision.Scope{Tenant: "acme", Project: "shop/eu", Workspace: "ws", Principal: "worker"}
	projectScope = decision.Scope{Tenant: "acme", Project: "shop/eu"}

	digestA, digestB = must(decision.Digest("a")), must(decision.Digest("b"))
	errCorrupt       = errors.New("the MAC does not match")
)

type members = map[string]any

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantErr(tb testing.TB, err, want error) {
	tb.Helper()
	if !errors.Is(err, want) {
		tb.Fatalf("error = %v; want %v", err, want)
	}
}

// wantVerdict needs no result, since each reason belongs to one. It checks the
// evidence unless that is nil.
func wantVerdict(tb testing.TB, got effect.Verification, reason effect.Reason, evidence members) {
	tb.Helper()
	if got.Reason != reason {
		tb.Errorf("%v, %s; want %s", got.Result, got.Reason, reason)
	}
	if diff := cmp.Diff(evidence, got.Evidence); evidence != nil && diff != "" {
		tb.Errorf("evidence:\n%s", diff)
	}
}

func open(tb testing.TB, subsystem string, v effect.EffectVerifier) *effect.Ledger {
	return effecttest.OpenConfig(tb, effect.Config{Scope: scopeOf(subsystem), Verifiers: []effect.EffectVerifier{v}})
}

func scopeOf(subsystem string) effect.Scope {
	return effect.Scope{Tenant: jobScope.Tenant, Project: jobScope.Project, Subsystem: subsystem}
}

// A host is every store at once. It holds only the records of jobScope.
type host struct {
	mu                   sync.Mutex
	invocations, batches map[string]decision.Receipt
	jobs                 map[string]decision.Job
	reviews              map[string]decision.Review
	err                  error
}

func newHost() *host {
	return &host{
		invocations: map[string]decision.Receipt{}, batches: map[string]decision.Receipt{},
		jobs: map[string]decision.Job{}, reviews: map[string]decision.Review{},
	}
}

func read[T any](h *host, records map[string]T, id string, inScope bool) (record T, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.err != nil {
		return record, h.err
	}
	if stored, ok := records[id]; ok && inScope {
		return stored, nil
	}
	return record, decision.ErrNotFound
}

func (h *host) Invocation(_ context.Context, s decision.Scope, id string) (decision.Receipt, error) {
	return read(h, h.invocations, id, s.Project == jobScope.Project)
}

func (h *host) Batch(_ context.Context, s decision.Scope, id string) (decision.Receipt, error) {
	return read(h, h.batches, id, s.Tenant == jobScope.Tenant && s.Project == jobScope.Project)
}

func (h *host) Job(_ context.Context, s decision.Scope, id string) (decision.Job, error) {
	return read(h, h.jobs, id, s == jobScope)
}

func (h *host) Review(_ context.Context, s decision.Scope, id string) (decision.Review, error) {
	return read(h, h.reviews, id, s == projectScope)
}

func (h *host) receipts() decision.Receipts {
	return decision.Receipts{Invocations: h, Batches: h, Jobs: h, Scope: jobScope}
}

// setAttempts makes job j1, whose item i1 is in the state of its last attempt.
func (h *host) setAttempts(attempts ...decision.Attempt) {
	item := decision.Item{ID: "i1", State: "queued", Attempts: attempts}
	if len(attempts) > 0 {
		item.State = attempts[len(attempts)-1].Outcome
	}
	h.jobs["j1"] = decision.Job{Items: []decision.Item{{ID: "i0"}, item}}
}

// edit changes review r1.
func (h *host) edit(change func(*decision.Review)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	review := h.reviews["r1"]
	review.Events = slices.Clone(review.Events)
	change(&review)
	h.reviews["r1"] = review
}

func (h *host) faults() map[string]func() func() {
	failWith := func(err error) func() func() {
		return func() func() {
			h.err = err
			return func() { h.err = nil }
		}
	}
	return map[string]func() func(){"denied": failWith(decision.ErrDenied), "corrupt": failWith(errCorrupt)}
}
