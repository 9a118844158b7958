package effect

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
)

// Reconcile asks the verifier about an effect, records the answer, and records
// completed if the effect is present and has no outcome yet. It runs no effect.
//
// The error is nil for a completed effect, whatever the verifier says now, and
// otherwise [ErrFailed], [ErrAbsent] or [ErrUnknown]. An effect in flight is
// [ErrInFlight], and nothing is appended.
func (l *Ledger) Reconcile(ctx context.Context, id ID, opts ...Option) (Receipt, error) {
	return l.reconcile(ctx, id, false, opts)
}

func (l *Ledger) reconcile(ctx context.Context, id ID, onlyOpen bool, opts []Option) (Receipt, error) {
	s, err := l.prepareID(id, opts)
	return s.observed(ctx, "reconcile", err, func(ctx context.Context) (Receipt, error) {
		return s.locked(ctx, func() (Receipt, error) {
			if onlyOpen && !s.open() {
				return s.receipt(id), nil
			}
			return s.reconcile(ctx)
		})
	})
}

// locked runs fn on an effect that exists and that nobody else is working on.
func (s *session) locked(ctx context.Context, fn func() (Receipt, error)) (Receipt, error) {
	if _, err := s.begin(ctx, false, false); err != nil {
		return Receipt{Replayed: true}, err
	}
	defer s.end()
	r, err := fn()
	r.Replayed = true
	return r, err
}

func purged() error {
	return invalid("intent-purged", "the effect was purged, and nothing more can be recorded about it")
}

func (s *session) reconcile(ctx context.Context) (Receipt, error) {
	if s.purged {
		return s.receipt(s.id), purged()
	}
	if s.intent == nil {
		return s.receipt(s.id), s.settled()
	}
	if err := s.loadOpen(ctx); err != nil {
		return s.receipt(s.id), err
	}
	f := s.probe(ctx, s.returnedNil())
	if ctx.Err() != nil && f.Result == Unknown {
		return s.receipt(s.id), uncertain(Timeout).from(ctx.Err())
	}
	// Whether Do or Call will come back for this effect is not known here.
	s.wantsValue = s.outcome == nil || s.completed()
	err := s.reconciled(ctx, f, true)
	r := s.receipt(s.id)
	r.Verification = f.Verification
	switch {
	case err != nil:
		return r, err
	case !s.open():
		return r, s.settled()
	case f.Result == Absent && s.returnedNil():
		return r, disagreement()
	case f.Result == Absent:
		return r, absent()
	}
	return r, uncertain(f.Reason).from(f.err)
}

// recoverConcurrency bounds the questions that Recover has open at targets.
const recoverConcurrency = 16

// Recover reconciles every open effect, and returns their receipts. It runs no
// effect, and skips those that are in flight or dismissed. Call it at start-up,
// and again from time to time.
//
// An effect that stays absent or unknown is no error: its receipt says so.
// Recover goes on past any other error, and returns the gravest at the end.
func (l *Ledger) Recover(ctx context.Context) ([]Receipt, error) {
	var (
		mu       sync.Mutex
		receipts []Receipt
		gravest  error
		wg       sync.WaitGroup
	)
	fail := func(err error) {
		if gravest == nil || errors.Is(err, ErrIntegrity) && !errors.Is(gravest, ErrIntegrity) {
			gravest = err
		}
	}
	slots := make(chan struct{}, recoverConcurrency)
	for entry, err := range l.List(ctx, Filter{Open: true}) {
		if err != nil {
			mu.Lock()
			fail(err)
			mu.Unlock()
			continue
		}
		slots <- struct{}{}
		wg.Go(func() {
			defer func() { <-slots }()
			r, err := l.reconcile(ctx, entry.ID, true, nil)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case errors.Is(err, ErrInFlight):
			case err == nil, errors.Is(err, ErrAbsent), errors.Is(err, ErrUnknown), errors.Is(err, ErrFailed):
				receipts = append(receipts, r)
			default:
				fail(err)
			}
		})
	}
	wg.Wait()
	slices.SortFunc(receipts, func(a, b Receipt) int { return cmp.Compare(a.ID, b.ID) })
	return receipts, cmp.Or(gravest, classify("", ctx.Err()))
}
