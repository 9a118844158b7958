package postgres_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/adapters/postgres"
)

// Every replica of a service runs this, and one of them sends the invoice.
func Example() {
	ctx := context.Background()
	ledger, err := postgres.Open(ctx, os.Getenv("EFFECT_DATABASE_URL"), effect.Config{
		Scope:     effect.Scope{Project: "billing"},
		Key:       effect.KeyEnv("EFFECT_KEY"),
		Create:    true,
		Verifiers: []effect.EffectVerifier{effect.Acknowledged("x.billing.invoice")},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer ledger.Close()

	spec := effect.Spec{Kind: "x.billing.invoice", Target: "x-billing:acme", Context: map[string]any{"month": "2027-01"}, Payload: []byte("120 EUR")}
	for range 2 {
		receipt, err := ledger.Do(ctx, spec, func(context.Context, effect.ID) error {
			fmt.Println("sending the invoice")
			return nil
		})
		fmt.Println(receipt.Status, receipt.Replayed, err)
	}
}
