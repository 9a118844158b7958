package mcptool

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/adapters/tool"
)

// A call is one tools/call request on its way through a guard.
type call struct {
	name      string
	arguments json.RawMessage
	// listed is nil for a tool that tools/list does not show.
	listed *mcp.Tool
	next   func(context.Context) (mcp.Result, error)

	// res and err are next's, if it ran.
	res *mcp.CallToolResult
	err error
}

// run takes c through the ledger. Its error is that of [tool.Tool.Call].
func (g *guard) run(ctx context.Context, c *call) (tool.Reply[json.RawMessage], error) {
	if len(c.arguments) == 0 || string(c.arguments) == "null" {
		c.arguments = json.RawMessage("{}")
	}
	name := c.name
	if g.server != "" {
		name = g.server + "/" + name
	}
	t := tool.New(g.ledger, name, func(ctx context.Context, _ json.RawMessage) (json.RawMessage, error) {
		var res mcp.Result
		res, c.err = c.next(ctx)
		if c.err == nil {
			c.res, _ = res.(*mcp.CallToolResult)
			c.res = cmp.Or(c.res, &mcp.CallToolResult{})
		}
		if err := g.failure(c); err != nil {
			return nil, err
		}
		return formatResult(c.res), nil
	}, slices.Concat(g.every, g.tools[c.name])...)
	// The SDK's own check ends in a tool error like any other, which would leave
	// the key in doubt over a typo.
	if err := g.schemas.check(c.listed, c.arguments); err != nil && !g.dispatched(ctx, t, c) {
		return invalid(fmt.Errorf("they do not fit the input schema: %w", err)), nil
	}
	return t.Call(ctx, c.arguments)
}

// dispatched reports that a call with this key may have taken effect under an
// earlier schema. Told to correct it, a model would make a second effect.
func (g *guard) dispatched(ctx context.Context, t *tool.Tool[json.RawMessage, json.RawMessage], c *call) bool {
	spec, err := t.Spec(ctx, c.arguments)
	if err != nil {
		return true // Call says what is wrong, and runs nothing
	}
	// Of a key's effects, only the one after those that failed can have happened.
	for n := 1; ; n++ {
		id, _ := g.ledger.ID(spec) // Lookup refuses an empty ID
		entry, err := g.ledger.Lookup(ctx, id)
		if entry.Outcome != effect.PhaseFailed {
			return err != nil || entry.Status != effect.StatusNone && !entry.Retryable
		}
		spec.Context["correction"] = n
	}
}

func invalid(why error) tool.Reply[json.RawMessage] {
	return tool.Reply[json.RawMessage]{Outcome: tool.Invalid, Message: tool.Invalid.Message() + " " + why.Error()}
}

// asks reports a call that cannot go on without more from the client.
func (c *call) asks() bool {
	if c.err != nil {
		return hasCode(c.err, mcp.CodeURLElicitationRequired)
	}
	return c.res != nil && (c.res.InputRequests != nil || c.res.NeedsInput())
}

func hasCode(err error, code int64) bool {
	wire, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && wire.Code == code
}

// serverSaid is the outcome that a guarded server gave this client's call.
func (g *guard) serverSaid(c *call) tool.Outcome {
	if g.server == "" {
		return ""
	}
	return Outcome(c.res)
}

// failure tells the ledger what next's answer proves. It is nil for a completion.
func (g *guard) failure(c *call) error {
	switch {
	case c.asks():
		// The protocol has the client repeat such a call, so a tool asks before it acts.
		return effect.NotApplied(errors.New("the tool needs more input"))
	case c.listed == nil && hasCode(c.err, jsonrpc.CodeInvalidParams) && strings.Contains(strings.ToLower(c.err.Error()), "unknown tool"):
		return effect.NotApplied(c.err)
	case c.err != nil:
		return c.err
	}
	switch said := g.serverSaid(c); {
	case !c.res.IsError, said == tool.NoResult:
		return nil
	case said == tool.Refused:
		return effect.Rejected(errors.New("the server refused the call"))
	case said == tool.Retry, said == tool.Invalid, said == tool.Conflict, said == tool.Denied, said == tool.NeedsApproval:
		return effect.NotApplied(errors.New("the server did not run the call"))
	}
	// On a server this is the handler's error, with any mark that it has.
	return cmp.Or(c.res.GetError(), errors.New("the tool reported an error"))
}

// answer is what goes back for a call that has been through the ledger.
func (g *guard) answer(c *call, reply tool.Reply[json.RawMessage]) (mcp.Result, error) {
	switch {
	case c.asks() && c.err != nil:
		return nil, c.err
	case c.asks(), g.serverSaid(c) != "":
		return c.res, nil
	case c.res != nil && !c.res.IsError && (reply.Outcome == tool.Done || reply.Outcome == tool.NoResult):
		return annotate(c.res, tool.Done, reply.Receipt.ID, ""), nil
	case reply.Result != nil:
		res := parseResult(*reply.Result, g.server == "")
		switch said := Outcome(res); {
		case g.server != "" && (said == tool.AlreadyDone || said == tool.NoResult):
			return res, nil
		case reply.Outcome == tool.Done:
			reply.Message = ""
		}
		return annotate(res, reply.Outcome, reply.Receipt.ID, reply.Message), nil
	case c.err != nil && reply.Outcome != tool.NoResult:
		// A protocol error stays one, so that a host can tell when to reconnect.
		message := fmt.Sprintf("%s (%v)", reply.Message, c.err)
		if wire, ok := errors.AsType[*jsonrpc.Error](c.err); ok && g.server == "" {
			return nil, &jsonrpc.Error{Code: wire.Code, Message: message, Data: wire.Data}
		}
		return nil, &tool.Error{Outcome: reply.Outcome, Message: message, Err: reply.Err}
	}
	if c.res == nil || reply.Outcome == tool.NoResult {
		c.res = &mcp.CallToolResult{}
	}
	res := annotate(c.res, reply.Outcome, reply.Receipt.ID, reply.Message)
	// Even for NoResult: only an error may lack what the output schema promises.
	res.IsError = true
	return res, nil
}

// annotate copies res, which its handler may share between calls.
func annotate(res *mcp.CallToolResult, outcome tool.Outcome, id effect.ID, message string) *mcp.CallToolResult {
	out := *res
	out.Meta = withMember(res.Meta, OutcomeKey, string(outcome))
	if delete(out.Meta, IDKey); id != "" {
		out.Meta[IDKey] = string(id)
	}
	out.Content = append([]mcp.Content{}, res.Content...)
	if message != "" {
		out.Content = append(out.Content, &mcp.TextContent{Text: message})
	}
	return &out
}

func withMember(meta mcp.Meta, name, value string) mcp.Meta {
	out := mcp.Meta{}
	maps.Copy(out, meta)
	out[name] = value
	return out
}
