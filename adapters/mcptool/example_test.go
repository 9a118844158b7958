package mcptool_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/adapters/mcptool"
	"github.com/effect-ledger/effect/adapters/tool"
)

func Example() {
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
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "shop"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "refund"}, func(_ context.Context, _ *mcp.CallToolRequest, r Refund) (*mcp.CallToolResult, any, error) {
		fmt.Println("refunding", r.Order)
		return nil, map[string]string{"refund": "re_1"}, nil
	})
	server.AddReceivingMiddleware(mcptool.Server(ledger, mcptool.SingleUser, mcptool.Tool("refund", tool.Key("order"))))

	client := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil)
	client.AddSendingMiddleware(mcptool.Forward())

	ctx := tool.WithOperation(context.Background(), "ticket-7", "user-1")
	near, far := mcp.NewInMemoryTransports()
	if _, err := server.Connect(ctx, far, nil); err != nil {
		log.Fatal(err)
	}
	session, err := client.Connect(ctx, near, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()
	for range 2 {
		res, err := session.CallTool(ctx, &mcp.CallToolParams{Name: "refund", Arguments: Refund{"A17"}})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(mcptool.Outcome(res), res.StructuredContent)
	}
	// Output:
	// refunding A17
	// done map[refund:re_1]
	// already-done map[refund:re_1]
}
