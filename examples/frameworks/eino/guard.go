package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/cloudwego/eino/compose"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/adapters/tool"
)

// Guard makes the invokable tool called name safe to retry. A is the type of its
// arguments. Other tools pass through, so add one Guard for each that has an effect.
//
// The model gets a [tool.Reply] as JSON, also when the tool fails. A tool that
// interrupts must do so before it acts, since it runs again on resume.
func Guard[A any](ledger *effect.Ledger, name string, opts ...tool.Option) compose.ToolMiddleware {
	return compose.ToolMiddleware{
		Invokable: func(next compose.InvokableToolEndpoint) compose.InvokableToolEndpoint {
			return func(ctx context.Context, in *compose.ToolInput) (*compose.ToolOutput, error) {
				if in.Name != name {
					return next(ctx, in)
				}
				reply, err := call[A](ctx, ledger, in, next, opts)
				if err != nil {
					return nil, err
				}
				text, err := json.Marshal(reply)
				return &compose.ToolOutput{Result: string(text)}, err
			}
		},
		// Eino sends other kinds of tool past Invokable, where they would run unguarded.
		Streamable:         refuse[compose.StreamableToolEndpoint](name),
		EnhancedInvokable:  refuse[compose.EnhancedInvokableToolEndpoint](name),
		EnhancedStreamable: refuse[compose.EnhancedStreamableToolEndpoint](name),
	}
}

func call[A any](ctx context.Context, ledger *effect.Ledger, in *compose.ToolInput, next compose.InvokableToolEndpoint, opts []tool.Option) (tool.Reply[json.RawMessage], error) {
	// Left to the tool, arguments that do not decode would be an error like any
	// other, and put the key in doubt.
	var args A
	if err := json.Unmarshal([]byte(in.Arguments), &args); err != nil {
		return tool.Reply[json.RawMessage]{Outcome: tool.Invalid, Message: tool.Invalid.Message() + " " + err.Error()}, nil
	}
	var interrupt error
	reply, err := tool.New(ledger, in.Name, func(ctx context.Context, _ A) (json.RawMessage, error) {
		out, err := next(ctx, in)
		if _, ok := compose.IsInterruptRerunError(err); ok {
			interrupt = err
			return nil, effect.NotApplied(err)
		}
		switch {
		case err != nil:
			return nil, err
		case json.Valid([]byte(out.Result)):
			return json.RawMessage(out.Result), nil
		}
		return json.Marshal(out.Result)
	}, opts...).Call(tool.WithCallID(ctx, in.CallID), args)
	if interrupt != nil {
		return reply, interrupt
	}
	return reply, err
}

func refuse[E ~func(context.Context, *compose.ToolInput) (*Out, error), Out any](name string) func(E) E {
	return func(next E) E {
		return func(ctx context.Context, in *compose.ToolInput) (*Out, error) {
			if in.Name == name {
				return nil, fmt.Errorf("the guarded tool %s must be a plain InvokableTool", name)
			}
			return next(ctx, in)
		}
	}
}
