package main

import (
	"context"

	"github.com/firebase/genkit/go/ai"
	"github.com/firebase/genkit/go/genkit"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/adapters/tool"
)

// Refund is the arguments of the refund tool.
type Refund struct {
	Order  string `json:"order"`
	Cents  int    `json:"cents"`
	Reason string `json:"reason"`
}

func runAgent(ctx context.Context, ledger *effect.Ledger, generate ai.ModelFunc, refund func(context.Context, Refund) (string, error), prompt string) (string, error) {
	g := genkit.Init(ctx)
	model := genkit.DefineModel(g, "example/model", &ai.ModelOptions{Supports: &ai.ModelSupports{Tools: true, Multiturn: true}}, generate)
	refundTool := genkit.DefineTool(g, "refund", "Refunds an order.", Guard(ledger, "refund", func(tc *ai.ToolContext, r Refund) (string, error) {
		return refund(tc, r)
	}, tool.Key("order")))
	return genkit.GenerateText(ctx, g, ai.WithModel(model), ai.WithTools(refundTool), ai.WithMessages(ai.NewUserTextMessage(prompt)))
}
