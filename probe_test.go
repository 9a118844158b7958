package effect

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/effect-ledger/effect/internal/canon"
)

func TestEveryConditionThatGivesUnknown(t *testing.T) {
	info := VerifierInfo{testKind, "1.0.0", true}
	answers := func(obs Observation, err error) EffectVerifier {
		return VerifierFunc(info, func(context.Context, VerifyRequest) (Observation, error) { return obs, err })
	}
	does := func(fn func()) EffectVerifier {
		return VerifierFunc(info, func(context.Context, VerifyRequest) (Observation, error) { fn(); return Found(StateMatch, nil), nil })
	}
	saysAbsent := func(context.Context, VerifyRequest) (Observation, error) { return NotFound(nil), nil }
	evidence := func(name string, value any) EffectVerifier {
		return answers(Found(StateMatch, map[string]any{name: value}), nil)
	}
	for name, c := range map[string]struct {
		verifier EffectVerifier
		want     Reason
		opt      Option
	}{
		"no verifier":            {nil, VerifierMissing, nil},
		"another kind":           {VerifierFunc(VerifierInfo{"x.a.b", "1.0.0", true}, saysAbsent), VerifierVersionMismatch, nil},
		"another version":        {does(func() {}), VerifierVersionMismatch, PinVerifier("1.0.1")},
		"may not say absent":     {VerifierFunc(VerifierInfo{testKind, "1.0.0", false}, saysAbsent), VerifierCannotReportAbsent, nil},
		"incomplete absent":      {answers(Observation{Result: Absent, Reason: CompleteQueryNoMatch}, nil), PagingIncomplete, nil},
		"late answer":            {does(func() { time.Sleep(31 * time.Second) }), Timeout, nil},
		"own time limit":         {does(func() { time.Sleep(2 * time.Second) }), Timeout, VerifierTimeout(time.Second)},
		"error with a reason":    {answers(NotFound(nil), fmt.Errorf("wrapped: %w", RateLimited)), RateLimited, nil},
		"error with a wrong one": {answers(Observation{}, MarkerMatch), ServerError, nil},
		"other error":            {answers(Found(StateMatch, nil), errTest), ServerError, nil},
		"panic":                  {does(func() { panic("boom") }), ServerError, nil},
		"goroutine exit":         {does(runtime.Goexit), ServerError, nil},
		"zero answer":            {answers(Observation{}, nil), MalformedResponse, nil},
		"heuristic absent":       {answers(Observation{Result: Absent, Reason: HeuristicMatch, Complete: true}, nil), MalformedResponse, nil},
		"no such result":         {answers(Observation{Result: 7, Reason: StateMatch}, nil), MalformedResponse, nil},
		"nested evidence":        {evidence("a", []int{1}), MalformedResponse, nil},
		"restricted name":        {evidence("body", "x"), MalformedResponse, nil},
		"restricted value":       {evidence("a", "ghp_"+strings.Repeat("a", 36)), MalformedResponse, nil},
		"oversized evidence":     {evidence("a", strings.Repeat("a", maxEvidence)), MalformedResponse, nil},
		"unencodable evidence":   {evidence("a", "\xff"), MalformedResponse, nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			v := must(Probe(t.Context(), c.verifier, VerifyRequest{Kind: testKind, Target: "x-a:b"}, c.opt))
			if v.Result != Unknown || v.Reason != c.want || !v.valid() || v.Evidence != nil {
				t.Errorf("%s: got %+v, want unknown, %s", name, v, c.want)
			}
			time.Sleep(time.Minute) // lets a late verifier end
		})
	}
}

func TestAVerifierHasThirtySecondsAndItsEvidenceIsDigested(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got Expect
		slow := VerifierFunc(VerifierInfo{testKind, "1.0.0", true}, func(_ context.Context, req VerifyRequest) (Observation, error) {
			time.Sleep(29 * time.Second)
			got = req.Expect
			return Found(StateMatch, map[string]any{"z": nil, "a": 1}), nil
		})
		v := must(Probe(t.Context(), slow, VerifyRequest{Kind: testKind, Target: "x-a:b", Expect: Expect{Object: "pinned"}, Context: map[string]any{"object": "other", "signed": true}}))
		if v.Result != Present || v.EvidenceDigest != canon.Digest([]byte(`{"a":1,"z":null}`)) || got != (Expect{Object: "pinned", Signed: true}) {
			t.Errorf("got %+v, with %+v", v, got)
		}
	})
}

func TestAVerifierThatHangsOrMeddlesHarmsNothing(t *testing.T) {
	b := newBench(t)
	hang := make(chan struct{})
	defer close(hang)
	b.cfg.Verifiers = []EffectVerifier{VerifierFunc(VerifierInfo{testKind, "1.0.0", true}, func(ctx context.Context, req VerifyRequest) (Observation, error) {
		if _, inside := Current(ctx); inside {
			t.Error("the verifier runs as part of an effect")
		}
		req.Context["n"] = "changed"
		<-hang
		return NotFound(nil), nil
	})}
	l := b.open()
	must(l.Do(t.Context(), testSpec(1), func(ctx context.Context, _ ID) error {
		r, err := l.Do(ctx, testSpec(2), returns(nil), VerifierTimeout(10*time.Millisecond))
		if r.Verified || r.Verification.Reason != Timeout {
			t.Errorf("got %+v", r)
		}
		return err
	}, VerifierTimeout(10*time.Millisecond)))
}
