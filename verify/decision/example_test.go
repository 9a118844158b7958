package decision_test

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"log"
	"os"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/verify/decision"
)

// oneReview stands in for the host's database.
type oneReview struct{ review decision.Review }

func (s *oneReview) Review(context.Context, decision.Scope, string) (decision.Review, error) {
	return s.review, nil
}

func ExampleReviews_Continue() {
	refund := map[string]any{"order": 1001, "cents": 4200}
	store := &oneReview{decision.Review{
		Status: "approved", ContinuationID: "c1", ProposalVersion: 1, ActionDigest: must(decision.Digest(refund)),
		Events: []decision.Event{{Type: "approved", Sequence: 2, ProposalVersion: 1}},
	}}
	reviews := decision.Reviews{Store: store}

	dir := must(os.MkdirTemp("", "reviews"))
	defer os.RemoveAll(dir)
	_, key, _ := ed25519.GenerateKey(nil)
	ledger := must(effect.Open(dir, effect.Config{
		Scope: effect.Scope{Project: "shop", Subsystem: "review"}, Key: effect.KeySigner(key), Create: true,
		Verifiers: []effect.EffectVerifier{reviews},
	}))
	defer ledger.Close()

	c := decision.Continuation{ReviewID: "r1", ContinuationID: "c1", ProposalVersion: 1}
	for range 2 {
		receipt, err := reviews.Continue(context.Background(), ledger, c, refund, func(_ context.Context, id effect.ID) error {
			store.review.Status = "resuming"
			store.review.Events = append(store.review.Events, decision.Event{Type: "resumed", Sequence: 3, EffectID: id})
			fmt.Println("refunding")
			digest, err := decision.Digest(map[string]any{"effectId": id, "refund": "re_1"})
			store.review.Status, store.review.Receipt = "completed", &decision.ReviewReceipt{EffectID: id, Digest: digest}
			return err
		})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(receipt.Status, "replayed:", receipt.Replayed)
	}
	// Output:
	// refunding
	// completed replayed: false
	// completed replayed: true
}
