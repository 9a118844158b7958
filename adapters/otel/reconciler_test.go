package otel_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/effect-ledger/effect"
	effectotel "github.com/effect-ledger/effect/adapters/otel"
	"github.com/effect-ledger/effect/effecttest"
)

func newReconciler(tb testing.TB) (*effectotel.Reconciler, *effecttest.Clock, *effecttest.Target) {
	clock, target := effecttest.NewClock(), effecttest.NewTarget()
	l := effecttest.OpenConfig(tb, effect.Config{Clock: clock.Now, Verifiers: []effect.EffectVerifier{target.Verifier(kind)}})
	return &effectotel.Reconciler{Ledger: l, Clock: clock.Now, Interval: time.Minute}, clock, target
}

func TestChecksBackOffAcrossRestartsUntilTheEffectLands(t *testing.T) {
	r, clock, target := newReconciler(t)
	l, ctx := r.Ledger, t.Context()
	target.Script(effecttest.Delay)
	receipt, _ := send(ctx, l, target, "a")
	for minute := 1; minute <= 60; minute++ {
		if clock.Advance(time.Minute); minute == 40 {
			target.Land()
		}
		restarted := &effectotel.Reconciler{Ledger: l, Clock: clock.Now, Interval: time.Minute, MaxWait: 10 * time.Minute, EscalateAfter: time.Hour}
		must(0, restarted.Sweep(ctx))
	}
	entry := must(l.Lookup(ctx, receipt.ID))
	var minutes []int
	for _, record := range entry.Records {
		minutes = append(minutes, int(record.RecordedAt.Sub(entry.IntentAt).Minutes()))
	}
	if got := slices.Compact(minutes); !slices.Equal(got, []int{0, 1, 2, 4, 8, 16, 26, 36, 46}) || !entry.Verified || len(target.Applied()) != 1 {
		t.Errorf("checked at the minutes %v, and now %s", got, entry.Status)
	}
}

func TestOnlyAnEffectThatStaysOpenIsEscalated(t *testing.T) {
	r, clock, _ := newReconciler(t)
	l, ctx := r.Ledger, t.Context()
	for _, state := range []effecttest.State{effecttest.Completed, effecttest.NotApplied, effecttest.Dismissed, effecttest.InFlight, effecttest.Crashed} {
		effecttest.Seed(t, l, specOf(string(state)), state)
	}
	var told []string
	var last effect.Entry
	start, pagerDown := clock.Now(), errors.New("the pager is down")
	r.Escalate = func(_ context.Context, entry effect.Entry) error {
		last = entry
		if told = append(told, fmt.Sprint(entry.Context["order"], " ", clock.Now().Sub(start))); len(told) == 1 {
			return pagerDown
		}
		return nil
	}
	sweep := func(minutes int) (failed int) {
		for range minutes {
			clock.Advance(time.Minute)
			if err := r.Sweep(ctx); errors.Is(err, pagerDown) {
				failed++
			} else if err != nil {
				t.Fatal(err)
			}
		}
		return failed
	}
	failed := sweep(59)
	must(l.Resolve(ctx, last.ID, effect.Resolution{Verdict: effect.NotDone, By: "on-call", Reason: "not there", Seen: last.Revision}))
	_, _ = send(ctx, l, effecttest.NewTarget(effecttest.LoseRequest), "crashed")
	sweep(31)
	if want := []string{"crashed 15m0s", "crashed 30m0s", "crashed 1h14m0s"}; !slices.Equal(told, want) || failed != 1 {
		t.Errorf("escalated %q with %d errors, want %q with 1", told, failed, want)
	}
}

func TestOneFailedEscalationHoldsUpNoOther(t *testing.T) {
	r, clock, _ := newReconciler(t)
	for i := range 40 {
		effecttest.Seed(t, r.Ledger, specOf(fmt.Sprint(i)), effecttest.Crashed)
	}
	told := 0
	r.Escalate = func(context.Context, effect.Entry) error { told++; return errors.New("down") }
	clock.Advance(time.Hour)
	if err := r.Sweep(t.Context()); err == nil || told != 40 {
		t.Errorf("%d were escalated, with the error %v", told, err)
	}
}

type lines chan string

func (l lines) Write(p []byte) (int, error) { l <- string(p); return len(p), nil }

func TestRunWarnsByDefaultAndEndsWithItsContextOrLedger(t *testing.T) {
	r, clock, _ := newReconciler(t)
	log := make(lines, 1)
	r.Interval, r.Logger = time.Millisecond, slog.New(slog.NewTextHandler(log, nil))
	id := effecttest.Seed(t, r.Ledger, specOf("a"), effecttest.Crashed)
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- r.Run(ctx) }()
	clock.Advance(time.Hour)
	if line := <-log; !strings.Contains(line, "needs an operator") || !strings.Contains(line, string(id)) || !strings.Contains(line, "result=absent") {
		t.Errorf("the log has %q", line)
	}
	cancel()
	must(0, <-ended)

	must(0, r.Ledger.Close())
	if err := r.Run(t.Context()); !errors.Is(err, effect.ErrUnavailable) {
		t.Errorf("on a closed ledger: %v", err)
	}
	for _, bad := range []*effectotel.Reconciler{{}, {Ledger: r.Ledger, Interval: -1}} {
		if err := bad.Run(t.Context()); !errors.Is(err, effect.ErrInvalid) {
			t.Errorf("with bad settings: %v", err)
		}
	}
}

// BenchmarkSweep takes turns with Recover, on a ledger whose effects all stay open.
func BenchmarkSweep(b *testing.B) {
	for _, open := range []int{10, 1000} {
		b.Run(fmt.Sprintf("open=%d", open), func(b *testing.B) {
			var spent [2]time.Duration
			for b.Loop() {
				for who := range 2 {
					r, clock, _ := newReconciler(b)
					for i := range open {
						effecttest.Seed(b, r.Ledger, specOf(fmt.Sprint(i)), effecttest.Crashed)
					}
					clock.Advance(time.Minute)
					start := time.Now()
					if who == 0 {
						must(0, r.Sweep(b.Context()))
					} else {
						must(r.Ledger.Recover(b.Context()))
					}
					spent[who] += time.Since(start)
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(spent[0].Seconds()/spent[1].Seconds(), "x-Recover")
		})
	}
}
