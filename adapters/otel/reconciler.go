package otel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/effect-ledger/effect"
)

// A Reconciler asks verifiers about open effects in the background, and calls
// for a person when one stays open. It never runs an effect. Only Ledger is
// required, and it needs a verifier for each kind that it holds.
//
// The wait before an effect's next check is the age that it had at its last, so
// it doubles. That is read from the records: a restart does not reset it, and
// the reconcilers of several processes share it.
type Reconciler struct {
	Ledger *effect.Ledger
	// Interval is the time between sweeps, and the shortest wait: 30 s by default.
	Interval time.Duration
	// MaxWait is the longest wait: an hour by default.
	MaxWait time.Duration

	// Escalate is told of an effect that is still open EscalateAfter its last
	// dispatch began, 15 minutes by default, and that has just been checked. It
	// may call [effect.Ledger.Resolve]. If it fails, it is told again at the
	// effect's next check. Otherwise each Reconciler tells it once for each
	// dispatch, so deduplicate alerts by ID. The default logs a warning.
	Escalate      func(ctx context.Context, entry effect.Entry) error
	EscalateAfter time.Duration

	// Logger is [slog.Default] by default.
	Logger *slog.Logger
	// Clock is that of a ledger that has its own.
	Clock func() time.Time

	// mu is held for a sweep.
	mu sync.Mutex
	// escalated has the open dispatches that Escalate has been told of, and
	// whether it succeeded.
	escalated map[dispatch]bool
}

type dispatch struct {
	id effect.ID
	n  int
}

// concurrency bounds the questions that are open at targets.
const concurrency = 16

// Run sweeps at once and then at each Interval, and logs what goes wrong. It
// returns nil when ctx ends, or the error that no later sweep could get past: a
// bad setting, or a ledger that is closed or read-only.
func (r *Reconciler) Run(ctx context.Context) error {
	if err := r.check(); err != nil {
		return err
	}
	ticker := time.NewTicker(r.interval())
	defer ticker.Stop()
	for {
		switch err := r.Sweep(ctx); {
		case ctx.Err() != nil:
			return nil
		case final(err):
			return err
		case err != nil:
			r.logger().ErrorContext(ctx, "effect: reconciling open effects", "err", err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}

func final(err error) bool {
	e, ok := errors.AsType[*effect.Error](err)
	return ok && (e.Reason == "closed" || e.Reason == "read-only")
}

// Sweep checks each open effect whose wait is over. It skips those in flight,
// dismissed or known not to have happened, and goes on past errors.
func (r *Reconciler) Sweep(ctx context.Context) error {
	if err := r.check(); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	if r.Clock != nil {
		now = r.Clock()
	}
	var (
		checks  errgroup.Group
		listErr error
		mu      sync.Mutex
		overdue []effect.ID
	)
	checks.SetLimit(concurrency)
	stillOpen := map[dispatch]bool{}
	for entry, err := range r.Ledger.List(ctx, effect.Filter{Open: true}) {
		if listErr = cmp.Or(listErr, err); err != nil || entry.Retryable {
			continue
		}
		d, began, last := dispatch{entry.ID, entry.Dispatches}, dispatchedAt(entry), entry.Records[len(entry.Records)-1].RecordedAt
		succeeded, told := r.escalated[d]
		if told {
			stillOpen[d] = succeeded
		}
		late := now.Sub(began) >= cmp.Or(r.EscalateAfter, 15*time.Minute)
		wait := max(min(last.Sub(began), cmp.Or(r.MaxWait, time.Hour)), r.interval())
		if now.Sub(last) < wait && (!late || told) {
			continue
		}
		checks.Go(func() error {
			switch _, err := r.Ledger.Reconcile(ctx, entry.ID); {
			case errors.Is(err, effect.ErrInFlight), errors.Is(err, effect.ErrFailed):
			case !errors.Is(err, effect.ErrUnknown) && !errors.Is(err, effect.ErrAbsent):
				return err
			case late && !succeeded:
				mu.Lock()
				defer mu.Unlock()
				overdue = append(overdue, entry.ID)
			}
			return nil
		})
	}
	err := cmp.Or(checks.Wait(), listErr)
	if listErr == nil || r.escalated == nil {
		r.escalated = stillOpen
	}
	for _, id := range overdue {
		err = cmp.Or(err, r.escalate(ctx, id))
	}
	return err
}

// escalate reads the effect again, for the Revision that Resolve needs.
func (r *Reconciler) escalate(ctx context.Context, id effect.ID) error {
	entry, err := r.Ledger.Lookup(ctx, id)
	if err = cmp.Or(err, ctx.Err()); err != nil || !entry.Open || entry.Retryable || entry.Dismissed {
		return err
	}
	if r.Escalate == nil {
		r.logger().WarnContext(ctx, "effect: an effect is still open and needs an operator",
			"id", entry.ID, "kind", entry.Kind, "result", entry.Verification.Result, "reason", string(entry.Verification.Reason))
	} else if err = r.Escalate(ctx, entry); err != nil {
		err = fmt.Errorf("escalating %s: %w", id, err)
	}
	r.escalated[dispatch{id, entry.Dispatches}] = err == nil
	return err
}

func dispatchedAt(entry effect.Entry) time.Time {
	at := entry.IntentAt
	for _, record := range entry.Records {
		if record.Note == "started" {
			at = record.RecordedAt
		}
	}
	return at
}

func (r *Reconciler) check() error {
	if r.Ledger == nil || min(r.Interval, r.MaxWait, r.EscalateAfter) < 0 {
		return fmt.Errorf("otel: %w: a Reconciler needs a Ledger, and no negative duration", effect.ErrInvalid)
	}
	return nil
}

func (r *Reconciler) interval() time.Duration { return cmp.Or(r.Interval, 30*time.Second) }
func (r *Reconciler) logger() *slog.Logger    { return cmp.Or(r.Logger, slog.Default()) }
