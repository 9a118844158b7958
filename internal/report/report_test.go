package report

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/internal/canon"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

const (
	kind           = "x.shop.refund"
	markupTarget   = `x-shop:</template></script><img/src=x/onerror=document.title=1>&amp;` + "\u202Etxt.exe"
	markupContext  = `"><script>document.title=1</script><!--` + "\n\x1b[2J"
	sampleEffects  = 14
	sampleProblems = 7
)

// A sample is a real ledger with an effect in every state but unreadable.
type sample struct {
	*effect.Ledger
	root, sink string
	now        time.Time
	ids        map[state]effect.ID
}

func newSample(tb testing.TB) *sample {
	ctx := context.Background()
	s := &sample{root: tb.TempDir(), sink: tb.TempDir(), now: time.Date(2030, 3, 1, 9, 0, 0, 0, time.UTC), ids: map[state]effect.ID{}}
	var answer effect.Observation
	present := effect.Observation{Result: effect.Present, Reason: effect.MarkerMatch, Complete: true}
	missing := effect.Observation{Result: effect.Absent, Reason: effect.CompleteQueryNoMatch, Complete: true}
	silent := effect.Observation{Reason: effect.Timeout}
	s.Ledger = must(effect.Open(s.root, effect.Config{
		Scope: effect.Scope{Project: "shop"}, Key: effect.KeyFile(filepath.Join(tb.TempDir(), "key")), Create: true,
		Sink: effect.DirSink(s.sink), CheckpointEvery: -1, Clock: func() time.Time { return s.now },
		Verifiers: []effect.EffectVerifier{effect.Acknowledged("x.shop.email"), effect.VerifierFunc(effect.VerifierInfo{Kind: kind, Version: "1.0.0", CanReportAbsent: true},
			func(context.Context, effect.VerifyRequest) (effect.Observation, error) { return answer, nil })},
	}))
	tb.Cleanup(func() { _ = s.Close() })
	// The errors of Do and Reconcile are the states that they are meant to leave.
	do := func(want state, seen effect.Observation, outcomes ...error) {
		answer = seen
		spec := effect.Spec{
			Kind: kind, Target: fmt.Sprint("x-shop:order/", 1040+int(want)), Context: map[string]any{"ticket": 200 + int(want), "action": "refund"},
			Payload: []byte("canary"), Links: effect.Links{TraceID: fmt.Sprintf("%032x", 0xabc00+int(want))},
		}
		for _, outcome := range outcomes {
			s.now = s.now.Add(47 * time.Minute)
			_, r, _ := effect.Call(ctx, s.Ledger, spec, func(context.Context, effect.ID) (string, error) { return "canary", outcome })
			s.ids[want] = r.ID
		}
	}
	reconcile := func(want state, seen effect.Observation) {
		answer, s.now = seen, s.now.Add(time.Minute)
		_, _ = s.Reconcile(ctx, s.ids[want])
	}
	resolve := func(want state, verdict effect.Verdict) {
		s.now = s.now.Add(time.Minute)
		must(s.Resolve(ctx, s.ids[want], effect.Resolution{Verdict: verdict, By: "on-call", Reason: "looked", Seen: must(s.Lookup(ctx, s.ids[want])).Revision}))
	}
	lost := errors.New("canary")
	do(purged, present, nil)
	do(verified, present, effect.NotApplied(lost), nil)
	do(unknown, silent, lost)
	do(absent, silent, lost)
	reconcile(absent, missing)
	do(unconfirmed, silent, nil)
	do(disputed, silent, nil)
	reconcile(disputed, missing)
	do(retryable, silent, effect.NotApplied(lost))
	do(failed, silent, effect.Rejected(lost))
	do(foundAfterFailure, silent, effect.Rejected(lost))
	reconcile(foundAfterFailure, present)
	do(goneAfterCompletion, present, nil)
	reconcile(goneAfterCompletion, missing)
	do(dismissed, silent, lost)
	resolve(dismissed, effect.Dismissed)
	do(onWord, silent, lost)
	resolve(onWord, effect.Done)
	must(s.Purge(ctx, effect.Retention{Period: time.Hour, IDs: []effect.ID{s.ids[purged]}}))
	send := func(spec effect.Spec) {
		spec.Kind, spec.Payload, s.now = "x.shop.email", []byte{}, s.now.Add(time.Minute)
		must(s.Do(ctx, spec, func(context.Context, effect.ID) error { return nil }))
	}
	send(effect.Spec{Target: markupTarget, Context: map[string]any{"note": markupContext}})
	must(s.Checkpoint(ctx))
	send(effect.Spec{Target: "x-shop:" + strings.Repeat("long", 250)})
	s.now = s.now.Add(time.Hour)
	return s
}

// damage changes the signature of the newest record, which only a new reader sees.
func (s *sample) damage(tb testing.TB) {
	must(0, s.Close())
	path := filepath.Join(s.root, "effects", "delivery", "segments", "w0.jsonl")
	data := must(os.ReadFile(path))
	i := len(data) - 50
	data[i] = "ab"[bytes.Count(data[i:i+1], []byte("a"))]
	must(0, os.WriteFile(path, data, 0o600))
	s.Ledger = must(effect.Open(s.root, effect.Config{Scope: s.Scope()}))
}

func render(tb testing.TB, l Ledger, opts Options) (string, Summary) {
	tb.Helper()
	var page strings.Builder
	summary, err := Write(tb.Context(), &page, l, opts)
	if err != nil {
		tb.Fatal(err)
	}
	return page.String(), summary
}

func TestEveryStateIsTold(t *testing.T) {
	s := newSample(t)
	for want := unreadable + 1; int(want) < len(states); want++ {
		e := must(s.Lookup(t.Context(), s.ids[want]))
		if got := stateOf(e); got != want {
			t.Errorf("got %s, want %s", states[got].Label, states[want].Label)
		}
		if row := fmt.Sprint(newRow(e)); strings.Contains(row, "canary") {
			t.Errorf("%s holds a payload, a result or an error", row)
		}
	}
}

func TestTheVerdictNeedsNoScript(t *testing.T) {
	s := newSample(t)
	check := func(l Ledger, verdict error, attention int, mentions ...string) {
		t.Helper()
		page, summary := render(t, l, Options{})
		if !errors.Is(summary.Verdict, verdict) || summary.Effects != sampleEffects || summary.Attention != attention {
			t.Errorf("got %+v", summary)
		}
		for _, text := range mentions {
			if !strings.Contains(page, text) || strings.Contains(page, "is intact") != (verdict == nil) {
				t.Errorf("the page lacks %q, or has another verdict", text)
			}
		}
	}
	check(s, nil, sampleProblems, "all but the newest 2 records", must(s.Keyring(t.Context())).Keys[0].ID)
	must(s.Checkpoint(t.Context()))
	check(s, nil, sampleProblems, "covers every record")

	log := filepath.Join(t.TempDir(), "audit.jsonl")
	must(0, os.WriteFile(log, []byte("{}"), 0o600))
	if page, _ := render(t, s, Options{Verify: []effect.VerifyOption{effect.WithDecisions(log)}}); !strings.Contains(page, "decisions do not hold") || !strings.Contains(page, "decision 0") {
		t.Error("a broken decision log is not told from damage")
	}

	sinkless := must(effect.Open(s.root, effect.Config{Scope: s.Scope()}))
	defer sinkless.Close()
	check(sinkless, nil, sampleProblems, "No checkpoint from a sink")
	must(0, os.RemoveAll(s.sink))
	check(s, effect.ErrUnavailable, sampleProblems, "could not be fully checked")
	s.damage(t)
	check(s, effect.ErrIntegrity, sampleProblems+1, "is damaged", "signature-invalid", "w0 #")
	check(damagedAfterVerify{s}, effect.ErrIntegrity, sampleProblems+1, "is damaged", "signature-invalid")
}

type damagedAfterVerify struct{ Ledger }

func (damagedAfterVerify) Verify(context.Context, ...effect.VerifyOption) (effect.Report, error) {
	return effect.Report{}, nil
}

func TestAFailureToReadWritesNoPage(t *testing.T) {
	s := newSample(t)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	var page bytes.Buffer
	for _, l := range []Ledger{s, damagedAfterVerify{s}} {
		if _, err := Write(cancelled, &page, l, Options{}); !errors.Is(err, context.Canceled) || page.Len() > 0 {
			t.Errorf("got %v and %d bytes", err, page.Len())
		}
	}
	closed := must(os.Create(filepath.Join(t.TempDir(), "page")))
	must(0, closed.Close())
	if _, err := Write(t.Context(), closed, s, Options{}); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("got %v", err)
	}
}

// generated lists that many effects of the 40 days before generatedAt, with
// digests as hard to compress as real ones. One in a hundred is open.
type generated int

var generatedAt = time.Date(2030, 3, 1, 0, 0, 0, 0, time.UTC)

func (n generated) Verify(context.Context, ...effect.VerifyOption) (effect.Report, error) {
	return effect.Report{Scope: effect.Scope{Tenant: "local", Project: "generated", Subsystem: "delivery"}, Records: 2 * int64(n)}, nil
}

func (generated) Keyring(context.Context) (*effect.Keyring, error) {
	return &effect.Keyring{Keys: []effect.Key{{ID: canon.Digest(nil)}}}, nil
}

func (n generated) List(context.Context, effect.Filter) iter.Seq2[effect.Entry, error] {
	return func(yield func(effect.Entry, error) bool) {
		random := rand.New(rand.NewPCG(1, 2))
		seen := &effect.Verification{Result: effect.Present, Reason: effect.MarkerMatch, Verifier: effect.VerifierInfo{Version: "1.0.0"}}
		for i := range int(n) {
			sum := sha256.Sum256(fmt.Append(nil, i))
			at := generatedAt.Add(-time.Duration(random.Float64() * random.Float64() * float64(40*24*time.Hour)))
			e := effect.Entry{
				Kind: kind, Target: fmt.Sprintf("x-shop:order/%06d", i), Context: map[string]any{"ticket": int64(i)}, IntentAt: at, Dispatches: 1,
				PayloadDigest: canon.Digest(sum[:]), Records: []effect.Record{{Writer: "w0", Seq: int64(2 * i), RecordedAt: at, Hash: canon.Digest(sum[1:])}},
			}
			e.ID = effect.ID("eff1_" + strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:52]))
			if e.Open = i%100 == 0; !e.Open {
				e.Outcome, e.Verified = effect.PhaseCompleted, true
				e.Records = append(e.Records, effect.Record{Phase: e.Outcome, Writer: "w0", Seq: int64(2*i + 1), RecordedAt: at.Add(time.Second), Hash: canon.Digest(sum[2:]), Verification: seen})
			}
			if !yield(e, nil) {
				return
			}
		}
	}
}

// BenchmarkWrite compares a report with the reading that it cannot do without.
func BenchmarkWrite(b *testing.B) {
	for _, effects := range []int{100, 10_000} {
		b.Run(fmt.Sprint(effects), func(b *testing.B) {
			s := newSample(b)
			fill(b, s.Ledger, effects)
			var ours, reading time.Duration
			for b.Loop() {
				start := time.Now()
				must(Write(b.Context(), io.Discard, s, Options{}))
				ours, start = ours+time.Since(start), time.Now()
				must(s.Verify(b.Context()))
				for _, err := range s.List(b.Context(), effect.Filter{}) {
					must(0, err)
				}
				reading += time.Since(start)
			}
			b.ReportMetric(float64(b.N*effects)/ours.Seconds(), "effects/s")
			b.ReportMetric(reading.Seconds()/ours.Seconds(), "of-Verify+List")
		})
	}
}

func fill(tb testing.TB, l *effect.Ledger, effects int) {
	var g errgroup.Group
	g.SetLimit(128)
	for i := range effects {
		g.Go(func() error {
			spec := effect.Spec{Kind: "x.shop.email", Target: fmt.Sprintf("x-shop:order/%06d", i), Payload: fmt.Append(nil, i)}
			_, err := l.Do(tb.Context(), spec, func(context.Context, effect.ID) error { return nil })
			return err
		})
	}
	must(0, g.Wait())
}
