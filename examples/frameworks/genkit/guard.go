package main

import (
	"context"

	"github.com/firebase/genkit/go/ai"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/adapters/tool"
)

// Guard makes a tool's function safe to retry.
//
// The model gets a [tool.Reply], also when the tool fails, which would otherwise
// end the generation. A tool that interrupts must do so before it acts, since it
// runs again on resume. Genkit does not show a tool its call ID, so none is linked.
func Guard[A, R any](ledger *effect.Ledger, name string, fn ai.ToolFunc[A, R], opts ...tool.Option) ai.ToolFunc[A, tool.Reply[R]] {
	return func(tc *ai.ToolContext, args A) (tool.Reply[R], error) {
		var interrupt error
		reply, err := tool.New(ledger, name, func(ctx context.Context, args A) (R, error) {
			inner := *tc
			inner.Context = ctx
			result, err := fn(&inner, args)
			if ok, _ := ai.IsToolInterruptError(err); ok {
				interrupt = err
				return result, effect.NotApplied(err)
			}
			return result, err
		}, opts...).Call(tc, args)
		if interrupt != nil {
			return reply, interrupt
		}
		return reply, err
	}
}
