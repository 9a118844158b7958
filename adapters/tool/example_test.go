package tool_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/adapters/tool"
)

func ExampleWrap() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	ledger, err := effect.Open(filepath.Join(dir, "ledger"), effect.Config{
		Scope: effect.Scope{Project: "shop"}, Key: effect.KeyFile(filepath.Join(dir, "key")), Create: true,
		Verifiers: []effect.EffectVerifier{tool.Verifier()},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer ledger.Close()

	type Refund struct {
		Order string `json:"order"`
		Cents int    `json:"cents"`
	}
	refund := func(_ context.Context, r Refund) (string, error) {
		fmt.Println("refunding", r.Order)
		return "re_1", nil
	}

	refund = tool.Wrap(ledger, "refund", refund, tool.Key("order"))
	ctx := tool.WithOperation(context.Background(), "ticket-7", "user-1")

	fmt.Println(refund(ctx, Refund{"A17", 500}))
	fmt.Println(refund(ctx, Refund{"A17", 500}))
	_, err = refund(ctx, Refund{"A17", 600})
	fmt.Printf("%.24s\n", err)
	// Output:
	// refunding A17
	// re_1 <nil>
	// re_1 <nil>
	// Not run: an earlier call
}
