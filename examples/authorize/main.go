// Authorize shows an agent's refunds being allowed, denied and sent to a person.
// Its state is in ./state, so a second run repeats none of them.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/etp"
	"github.com/effect-ledger/effect/etp/sqlite"
)

type refund struct {
	Order string `json:"order"`
	Cents int64  `json:"cents"`
}

// policy holds the agent's arguments against the task, which the agent cannot change.
func policy(_ context.Context, req etp.Request) (etp.Verdict, error) {
	var r refund
	if err := json.Unmarshal(req.Body, &r); err != nil {
		return etp.Verdict{}, err
	}
	limit, _ := req.Task.Constraints["limit_cents"].(int64)
	switch {
	case r.Cents <= 0 || r.Cents > 20*limit:
		return etp.Verdict{Outcome: etp.Deny, Reasons: []string{"refund.out-of-range"}}, nil
	case r.Cents > limit:
		return etp.Verdict{Outcome: etp.Review, Reasons: []string{"refund.over-limit"}}, nil
	}
	return etp.Verdict{Outcome: etp.Allow}, nil
}

// pay stands for the call to a payment API. Send it effect.Current(ctx) as the
// idempotency key.
func pay(_ context.Context, r refund) (string, error) {
	fmt.Printf("  paying %d cents on %s\n", r.Cents, r.Order)
	return "re_" + r.Order, nil
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	store, err := sqlite.Open(ctx, "state/etp.db", etp.StoreConfig{Create: true})
	if err != nil {
		return err
	}
	defer store.Close()
	ledger, err := effect.Open("state/ledger", effect.Config{
		Scope: effect.Scope{Project: "shop"}, Key: effect.KeyFile("state/ledger.key"), Create: true,
		Verifiers: []effect.EffectVerifier{store.Verifier()},
	})
	if err != nil {
		return err
	}
	defer ledger.Close()
	gate, err := etp.New(etp.Config{Store: store, Ledger: ledger, Evaluator: etp.EvaluatorFunc(policy)})
	if err != nil {
		return err
	}
	if _, err := gate.Recover(ctx); err != nil {
		return err
	}

	task := etp.Task{
		ID: "ticket-42", Principal: "support", Objective: "Refund the damaged orders",
		Operations: []string{"refund"}, Constraints: map[string]any{"limit_cents": 5000},
	}
	if err := store.Commit(ctx, task); err != nil {
		return err
	}

	// ask is all that the agent can reach. It is given neither the store nor pay.
	ask := func(r refund) error {
		res, err := gate.Do(ctx, task.ID, etp.Func(etp.Function{Key: "refund/" + r.Order, Operation: "refund", Target: r.Order}, r, pay))
		if err != nil && !errors.Is(err, etp.ErrDenied) && !errors.Is(err, etp.ErrReview) {
			return err
		}
		fmt.Println(r.Order, res.State, res.Reasons)
		return nil
	}
	large := refund{"order-3", 12_000}
	for _, r := range []refund{{"order-1", 1_500}, {"order-2", 900_000}, large} {
		if err := ask(r); err != nil {
			return err
		}
	}

	// A person does this, at any later time, with effect etp review list and approve.
	for t, err := range store.List(ctx, etp.InReview) {
		if err != nil {
			return err
		}
		fmt.Printf("on-call approves %s\n", t.Effect.Body)
		if err := store.Approve(ctx, t.Bundle.Proposal.ID, etp.Ruling{By: "on-call", Reason: "the photos show the damage"}); err != nil {
			return err
		}
	}
	return ask(large)
}
