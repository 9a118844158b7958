package effecttest_test

import (
	"context"
	"fmt"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/effecttest"
)

func ExampleTarget() {
	ctx := context.Background()
	target := effecttest.NewTarget(effecttest.LoseResponse)
	id, _ := effect.Scope{Project: "shop"}.ID(effect.Spec{Kind: "x.shop.charge", Target: "x-shop:orders/7"})

	fmt.Println(target.Apply(ctx, effecttest.Change{Name: "charge order 7", ID: id}))
	seen, _ := target.Verifier("x.shop.charge").Verify(ctx, effect.VerifyRequest{ID: id})
	fmt.Println(seen.Result)
	// Output:
	// effecttest: connection reset
	// present
}
