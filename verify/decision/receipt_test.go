package decision_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/effecttest"
	"github.com/effect-ledger/effect/verify/decision"
)

const (
	invocationTarget = "decision:invocation/a1"
	batchTarget      = "decision:batch/b1"
	jobTarget        = "decision:job/j1/i1"
)

var completed = decision.Receipt{State: "completed", Fingerprint: "fp", Digest: digestA}

func probeReceipt(tb testing.TB, r decision.Receipts, target string, context members, pinned string) effect.Verification {
	return must(effect.Probe(tb.Context(), r, effect.VerifyRequest{Kind: "decision.receipt", Target: target, Context: context, Expect: effect.Expect{Digest: pinned}}))
}

// hostWith has the receipt at each of the three targets, or none if it is empty.
func hostWith(receipt decision.Receipt) *host {
	h := newHost()
	h.setAttempts(decision.Attempt{ID: "a0", Outcome: "failed"}, decision.Attempt{ID: "a1", Outcome: "dispatched"})
	h.invocations["a0"] = decision.Receipt{State: "completed", Digest: digestB}
	if receipt.State != "" {
		h.invocations["a1"], h.batches["b1"] = receipt, receipt
	}
	return h
}

func TestReceiptOutcomes(t *testing.T) {
	sources := map[string]members{
		invocationTarget: {"source": "d03-invocation", "invocationId": "a1"},
		batchTarget:      {"source": "d03-batch", "batchId": "b1"},
		jobTarget:        {"source": "d16-job-item", "jobId": "j1", "itemId": "i1", "itemState": "dispatched", "attemptId": "a1", "attemptOutcome": "dispatched"},
	}
	expecting := func(digest any) members {
		return members{"state": "completed", "receiptDigest": digestA, "expectedDigest": digest}
	}
	for name, c := range map[string]struct {
		receipt  decision.Receipt
		err      error
		context  members
		pinned   string
		want     effect.Reason
		evidence members
	}{
		"completed":              {receipt: completed, want: effect.StateMatch, evidence: expecting(nil)},
		"pinned digest":          {receipt: completed, pinned: digestA, want: effect.DigestMatch, evidence: expecting(digestA)},
		"digest in context":      {receipt: completed, context: members{"receiptDigest": digestA}, want: effect.DigestMatch},
		"pin over context":       {receipt: completed, pinned: digestA, context: members{"receiptDigest": digestB}, want: effect.DigestMatch},
		"another digest":         {receipt: completed, pinned: digestB, want: effect.EvidenceConflict, evidence: expecting(digestB)},
		"another in context":     {receipt: completed, context: members{"receiptDigest": digestB}, want: effect.EvidenceConflict},
		"not a digest":           {receipt: completed, context: members{"receiptDigest": "a"}, want: effect.MalformedResponse},
		"same fingerprint":       {receipt: completed, context: members{"fingerprint": "fp"}, want: effect.StateMatch},
		"another fingerprint":    {receipt: completed, context: members{"fingerprint": "other"}, want: effect.EvidenceConflict, evidence: members{"found": true}},
		"missing":                {want: effect.CompleteQueryNoMatch, evidence: members{"found": false}},
		"failed":                 {receipt: decision.Receipt{State: "failed"}, want: effect.CompleteQueryNoMatch, evidence: members{"state": "failed"}},
		"not terminal":           {receipt: decision.Receipt{State: "dispatched"}, want: effect.ConsistencyLag, evidence: members{"state": "dispatched"}},
		"execution-uncertain":    {receipt: decision.Receipt{State: "execution-uncertain"}, want: effect.ConsistencyLag},
		"stored with no digest":  {receipt: decision.Receipt{State: "completed"}, want: effect.MalformedResponse},
		"integrity or I/O error": {err: errCorrupt, want: effect.ContainerUnreadable},
		"denied":                 {err: fmt.Errorf("read: %w", decision.ErrDenied), want: effect.AuthDenied},
		"denied, and so unseen":  {err: errors.Join(decision.ErrNotFound, decision.ErrDenied), want: effect.AuthDenied},
		"scope of the context":   {receipt: completed, context: members{"projectId": "another"}, want: effect.CompleteQueryNoMatch},
		"scope of another type":  {receipt: completed, context: members{"projectId": 7}, want: effect.MalformedResponse},
	} {
		for target, source := range sources {
			t.Run(name+" "+target, func(t *testing.T) {
				h, evidence := hostWith(c.receipt), maps.Clone(c.evidence)
				if h.err = c.err; evidence != nil {
					maps.Copy(evidence, source)
				}
				wantVerdict(t, probeReceipt(t, h.receipts(), target, c.context, c.pinned), c.want, evidence)
			})
		}
	}
}

func TestReceiptWithoutItsStoreOrScope(t *testing.T) {
	h := hostWith(completed)
	needs := map[string][]string{
		invocationTarget: {"projectId"}, batchTarget: {"tenantId", "projectId"}, jobTarget: {"tenantId", "projectId", "workspaceId", "principalId"},
	}
	all := members{"tenantId": "acme", "projectId": "shop/eu", "workspaceId": "ws", "principalId": "worker"}
	noDefaults := decision.Receipts{Invocations: h, Batches: h, Jobs: h}
	for target, names := range needs {
		wantVerdict(t, probeReceipt(t, decision.Receipts{Scope: jobScope}, target, nil, ""), effect.ContainerUnreadable, nil)
		wantVerdict(t, probeReceipt(t, noDefaults, target, all, ""), effect.StateMatch, nil)
		for _, name := range names {
			context := maps.Clone(all)
			delete(context, name)
			wantVerdict(t, probeReceipt(t, noDefaults, target, context, ""), effect.ContainerUnreadable, nil)
		}
	}
	wantVerdict(t, probeReceipt(t, decision.Receipts{Jobs: h}, jobTarget, all, ""), effect.ContainerUnreadable, nil)
}

func TestJobItemOutcomes(t *testing.T) {
	for name, c := range map[string]struct {
		change  func(*host)
		context members
		want    effect.Reason
	}{
		"missing job":                  {func(h *host) { clear(h.jobs) }, nil, effect.CompleteQueryNoMatch},
		"missing item":                 {func(h *host) { h.jobs["j1"] = decision.Job{} }, nil, effect.CompleteQueryNoMatch},
		"no attempt":                   {func(h *host) { h.setAttempts() }, nil, effect.CompleteQueryNoMatch},
		"deleted job":                  {func(h *host) { h.jobs["j1"] = decision.Job{Deleted: true} }, nil, effect.ContainerUnreadable},
		"attempt with no ID":           {func(h *host) { h.setAttempts(decision.Attempt{}) }, nil, effect.MalformedResponse},
		"attempt's digest over a pin":  {func(h *host) { h.setAttempts(decision.Attempt{ID: "a1", ReceiptDigest: digestA}) }, members{"receiptDigest": digestB}, effect.DigestMatch},
		"attempt's digest differs":     {func(h *host) { h.setAttempts(decision.Attempt{ID: "a1", ReceiptDigest: digestB}) }, members{"receiptDigest": digestA}, effect.EvidenceConflict},
		"asked about the latest":       {func(*host) {}, members{"attemptId": "a1"}, effect.StateMatch},
		"asked about an older attempt": {func(*host) {}, members{"attemptId": "a0"}, effect.EvidenceConflict},
	} {
		t.Run(name, func(t *testing.T) {
			h := hostWith(completed)
			c.change(h)
			wantVerdict(t, probeReceipt(t, h.receipts(), jobTarget, c.context, ""), c.want, nil)
		})
	}
}

func TestReceiptsConform(t *testing.T) {
	for _, target := range []string{invocationTarget, batchTarget, jobTarget} {
		h := hostWith(decision.Receipt{})
		effecttest.CheckVerifier(t, effecttest.VerifierCase{
			Verifier: h.receipts(), Spec: effect.Spec{Kind: "decision.receipt", Target: target, PayloadDigest: digestA}, Faults: h.faults(),
			Perform: func(context.Context, effect.ID) error {
				h.invocations["a1"], h.batches["b1"] = completed, completed
				return nil
			},
		})
	}
}

func TestDigestIsThatOfTheCanonicalForm(t *testing.T) {
	// printf '{"cost":0.5,"id":"é"}' | sha256sum
	const want = "sha256:19099d43c7b0e2990537ae6fba2a524f5445748b4a2bf3f7273b5faee8356efd"
	for _, v := range []any{json.RawMessage("{\r\n \"id\": \"\\u00e9\", \"cost\": 5e-1 }\r\n"), members{"id": "é", "cost": 0.5}} {
		if got := must(decision.Digest(v)); got != want {
			t.Errorf("Digest(%s) = %s", v, got)
		}
	}
	_, err := decision.Digest(json.RawMessage(`{"id":1,"id":2}`))
	wantErr(t, err, effect.ErrInvalid)
}

func FuzzReceiptTarget(f *testing.F) {
	for _, target := range []string{
		invocationTarget, batchTarget, jobTarget, "decision:a1", "decision:invocation/", "decision:invocation/a1/x", "decision:invocation/../a1",
		"decision:job/j1", "decision:other/a1", "review:invocation/a1", invocationTarget + "\n", "decision:batch/" + strings.Repeat("b", 257),
	} {
		f.Add(target)
	}
	wellFormed := func(target string) bool {
		parts := strings.Split(target, "/")
		for _, id := range parts[1:] {
			if id == "" || len(id) > 256 || strings.ContainsAny(id[:1], "._:-") || strings.Trim(id, "._:-0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ") != "" {
				return false
			}
		}
		return map[string]int{"decision:invocation": 2, "decision:batch": 2, "decision:job": 3}[parts[0]] == len(parts)
	}
	receipts := hostWith(completed).receipts()
	f.Fuzz(func(t *testing.T, target string) {
		obs := must(receipts.Verify(t.Context(), effect.VerifyRequest{Target: target}))
		if (obs.Reason != effect.MalformedResponse) != wellFormed(target) {
			t.Errorf("%q gives %s", target, obs.Reason)
		}
	})
}

// BenchmarkReceipts looks for the last item of a job that is in memory.
func BenchmarkReceipts(b *testing.B) {
	for _, items := range []int{1, 100_000} {
		b.Run(fmt.Sprintf("items=%d", items), func(b *testing.B) {
			h := hostWith(completed)
			job := decision.Job{Items: make([]decision.Item, items)}
			job.Items[items-1] = h.jobs["j1"].Items[1]
			h.jobs["j1"] = job
			for b.Loop() {
				if must(h.receipts().Verify(b.Context(), effect.VerifyRequest{Target: jobTarget})).Result != effect.Present {
					b.Fatal("not present")
				}
			}
		})
	}
}
