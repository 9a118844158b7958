// Package mcptool makes MCP tool calls safe to retry. Start with [Server] on the
// server and [Forward] on its client:
//
//	server.AddReceivingMiddleware(mcptool.Server(ledger, mcptool.TokenUser))
//	client.AddSendingMiddleware(mcptool.Forward())
//	ctx = tool.WithOperation(ctx, ticket.ID, user.ID)
//
// For a server that you cannot change, use [Client]. Either ledger needs
// [tool.Verifier] among its verifiers.
//
// Tools annotated as read-only pass through. Other calls have the identity and
// the outcomes of package [tool].
package mcptool

import (
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/adapters/tool"
)

// The members of _meta that the two sides exchange.
const (
	// OperationKey, in a request, is a string that is the same on every retry.
	OperationKey = "effect-ledger/operation"
	// OutcomeKey, in a result, is a [tool.Outcome].
	OutcomeKey = "effect-ledger/outcome"
	// IDKey, in a result, is the effect's ID.
	IDKey = "effect-ledger/id"
)

const methodCall = "tools/call"

// Outcome returns what a ledger made of a call, or "" if none guarded it.
func Outcome(res *mcp.CallToolResult) tool.Outcome {
	if res == nil {
		return ""
	}
	outcome, _ := res.Meta[OutcomeKey].(string)
	return tool.Outcome(outcome)
}

// An Option configures [Server] or [Client].
type Option func(*guard)

// Tool gives one tool options, such as its [tool.Key].
func Tool(name string, opts ...tool.Option) Option {
	return func(g *guard) { g.tools[name] = append(g.tools[name], opts...) }
}

// EveryTool gives all tools options. Those of [Tool] come after them.
func EveryTool(opts ...tool.Option) Option {
	return func(g *guard) { g.every = append(g.every, opts...) }
}

// ReadOnly lets tools pass through that only read, and are not annotated so.
func ReadOnly(names ...string) Option {
	return func(g *guard) { g.readOnly = append(g.readOnly, names...) }
}

// A guard is what the two sides have in common.
type guard struct {
	ledger   *effect.Ledger
	every    []tool.Option
	tools    map[string][]tool.Option
	readOnly []string
	schemas  schemas
	// server names the other end, on a client.
	server string
}

func newGuard(l *effect.Ledger, opts []Option) *guard {
	g := &guard{ledger: l, tools: map[string][]tool.Option{}}
	for _, opt := range opts {
		opt(g)
	}
	return g
}

func (g *guard) passes(name string, listed *mcp.Tool) bool {
	return slices.Contains(g.readOnly, name) || listed != nil && listed.Annotations != nil && listed.Annotations.ReadOnlyHint
}
