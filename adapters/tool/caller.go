package tool

import (
	"context"
	"fmt"

	"github.com/effect-ledger/effect/internal/canon"
)

// A caller is what the host says about the calls made under a context.
type caller struct {
	operation, principal, callID string
	repeat                       int
}

type callerKey struct{}

func callerOf(ctx context.Context) caller {
	c, _ := ctx.Value(callerKey{}).(caller)
	return c
}

// WithOperation says what task the tool calls under ctx belong to, and for whom
// they are made. Both are required, and come from the host, never from a model.
//
// The operation must be the same when the task is retried or resumed, and
// differ for the next task: a job, ticket or message ID, and not one made up at
// start-up. One principal's result is never replayed to another.
func WithOperation(ctx context.Context, operation, principal string) context.Context {
	c := callerOf(ctx)
	c.operation, c.principal = operation, principal
	return context.WithValue(ctx, callerKey{}, c)
}

// WithRepeat says that the calls under ctx are meant to happen again: each n is
// another effect, which is itself safe to retry. The first occurrence is 0.
func WithRepeat(ctx context.Context, n int) context.Context {
	c := callerOf(ctx)
	c.repeat = n
	return context.WithValue(ctx, callerKey{}, c)
}

// WithCallID records the model's tool call ID in the effect's links: as it is
// if it is short and plain, and otherwise as its digest. It is never identity.
func WithCallID(ctx context.Context, id string) context.Context {
	c := callerOf(ctx)
	c.callID = id
	return context.WithValue(ctx, callerKey{}, c)
}

// Occasion returns a digest of the operation, principal and repeat of ctx. A
// remote server can use it as its own operation, and is not sent the three.
func Occasion(ctx context.Context) (string, error) {
	c := callerOf(ctx)
	if err := c.check(); err != nil {
		return "", err
	}
	return canon.Digest(fmt.Appendf(nil, "%x %x %d", c.operation, c.principal, c.repeat)), nil
}

func (c caller) check() error {
	switch {
	case c.operation == "":
		return invalid("the operation ID is empty; call tool.WithOperation with an ID that stays the same when the task is retried")
	case c.principal == "":
		return invalid("the principal is empty; give tool.WithOperation the user's ID, or a fixed name if there is only one user")
	}
	return nil
}
