package mcptool

import (
	"context"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/adapters/tool"
)

// Forward returns sending middleware for the client of a [Server]. It sends each
// tool call's [tool.Occasion] as the operation, unless the call has one or its
// context has none. It needs no ledger, and guards nothing by itself.
func Forward() mcp.Middleware {
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, r mcp.Request) (mcp.Result, error) {
			session, params := outgoing(method, r)
			if params == nil || params.Meta[OperationKey] != nil {
				return next(ctx, method, r)
			}
			if occasion, err := tool.Occasion(ctx); err == nil {
				// The caller owns params, and may use them again for another operation.
				sent := *params
				sent.Meta = withMember(params.Meta, OperationKey, occasion)
				r = &mcp.ClientRequest[*mcp.CallToolParams]{Session: session, Params: &sent}
			}
			return next(ctx, method, r)
		}
	}
}

// outgoing returns nil for anything but a client's tool call.
func outgoing(method string, r mcp.Request) (*mcp.ClientSession, *mcp.CallToolParams) {
	session, ok := r.GetSession().(*mcp.ClientSession)
	if !ok || method != methodCall {
		return nil, nil
	}
	params, _ := r.GetParams().(*mcp.CallToolParams)
	return session, params
}

// Client returns sending middleware that sends each tool call at most once, to
// any server. The context of a call needs [tool.WithOperation], which is also
// forwarded. server is your own lasting name for the server, without a slash; it
// is part of each effect's ID, so use one mcp.Client for each server.
//
// An error result or a broken connection means "may have happened". The first
// comes back as a result, and the second as a [*tool.Error]. If the server runs
// [Server], pass [effect.TargetDeduplicates] so that a retry may ask it again.
func Client(l *effect.Ledger, server string, opts ...Option) mcp.Middleware {
	g := newGuard(l, opts)
	g.server = server
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		forward := Forward()(next)
		return func(ctx context.Context, method string, r mcp.Request) (mcp.Result, error) {
			session, params := outgoing(method, r)
			switch {
			case method != methodCall:
				return next(ctx, method, r)
			case params == nil:
				return nil, fmt.Errorf("mcptool: %w: Client needs a client's *mcp.CallToolParams, not %T", effect.ErrInvalid, r.GetParams())
			case server == "" || strings.Contains(server, "/"):
				return nil, fmt.Errorf("mcptool: %w: Client needs a name for the server, without a slash", effect.ErrInvalid)
			}
			c := &call{name: params.Name, next: func(ctx context.Context) (mcp.Result, error) { return forward(ctx, method, r) }}
			var err error
			if c.listed, err = clientTool(ctx, session, c.name); err != nil {
				return nil, fmt.Errorf("mcptool: this call was not sent, since the server's tools could not be listed: %w", err)
			}
			if g.passes(c.name, c.listed) {
				return next(ctx, method, r)
			}
			if c.arguments, err = effect.CanonicalJSON(params.Arguments); err != nil {
				return g.answer(c, invalid(err))
			}
			reply, err := g.run(ctx, c)
			if err != nil {
				return nil, err
			}
			return g.answer(c, reply)
		}
	}
}

// clientTool asks the server, unless the session has a list that is still fresh.
// So a connection that is already broken is found before there is an intent.
func clientTool(ctx context.Context, session *mcp.ClientSession, name string) (*mcp.Tool, error) {
	for t, err := range session.Tools(ctx, nil) {
		if err != nil || t.Name == name {
			return t, err
		}
	}
	return nil, nil
}
