package etp_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/etp"
	"github.com/effect-ledger/effect/etp/sqlite"
)

func Example() {
	ctx, dir := context.Background(), must(os.MkdirTemp("", "etp"))
	defer os.RemoveAll(dir)

	store := must(sqlite.Open(ctx, filepath.Join(dir, "etp.db"), etp.StoreConfig{Create: true}))
	defer store.Close()
	ledger := must(effect.Open(filepath.Join(dir, "ledger"), effect.Config{
		Scope: effect.Scope{Project: "shop"}, Key: effect.KeyFile(filepath.Join(dir, "key")), Create: true,
		Verifiers: []effect.EffectVerifier{store.Verifier()},
	}))
	defer ledger.Close()
	gate := must(etp.New(etp.Config{Store: store, Ledger: ledger, Evaluator: etp.EvaluatorFunc(
		func(_ context.Context, req etp.Request) (etp.Verdict, error) {
			if req.Target != req.Task.Constraints["order"] {
				return etp.Verdict{Outcome: etp.Deny}, nil
			}
			return etp.Verdict{Outcome: etp.Allow}, nil
		})}))
	task := etp.Task{ID: "ticket-42", Principal: "support", Objective: "Refund the order", Constraints: map[string]any{"order": "order-7"}}
	if err := store.Commit(ctx, task); err != nil {
		log.Fatal(err)
	}

	for _, order := range []string{"order-7", "order-7", "order-8"} {
		res, _ := gate.Do(ctx, task.ID, etp.Func(etp.Function{Key: "refund/" + order, Operation: "refund", Target: order}, 1500,
			func(_ context.Context, cents int) (string, error) {
				fmt.Println("paying", cents)
				return "re_1", nil
			}))
		fmt.Println(order, res.State)
	}
	// Output:
	// paying 1500
	// order-7 succeeded
	// order-7 succeeded
	// order-8 denied
}

func ExampleVerify() {
	bundle, summary, err := etp.Verify(must(os.ReadFile("testdata/bundle.json")))
	fmt.Println(bundle.Proposal.Operation, summary.State, err)

	bundle.Proposal.Target = "order-8"
	_, err = bundle.Verify()
	fmt.Println(etp.Code(err))
	// Output:
	// refund still_unknown <nil>
	// binding_mismatch
}
