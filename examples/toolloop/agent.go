package main

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/adapters/tool"
)

// Refund is the arguments of the refund tool.
type Refund struct {
	Order  string `json:"order"`
	Cents  int    `json:"cents"`
	Reason string `json:"reason"`
}

// A Message is one turn of a chat, in the shape of most chat APIs.
type Message struct {
	Role, Text string
	Calls      []ToolCall
	// CallID is the call that a tool's message answers.
	CallID string
}

// A ToolCall is a model's request. Its arguments are JSON.
type ToolCall struct{ ID, Name, Arguments string }

// A Model returns the next message of a chat.
type Model interface {
	Next(ctx context.Context, chat []Message) (Message, error)
}

// A handler answers a call's arguments. Its error is for the host, not the model.
type handler func(ctx context.Context, arguments string) ([]byte, error)

const maxTurns = 20

func runAgent(ctx context.Context, ledger *effect.Ledger, model Model, refund func(context.Context, Refund) (string, error), prompt string) (string, error) {
	tools := map[string]handler{
		"refund": handle(tool.New(ledger, "refund", refund, tool.Key("order"))),
	}
	chat := []Message{{Role: "user", Text: prompt}}
	for range maxTurns {
		message, err := model.Next(ctx, chat)
		if err != nil || len(message.Calls) == 0 {
			return message.Text, err
		}
		chat = append(chat, message)
		for _, call := range message.Calls {
			reply := []byte("There is no such tool.")
			if run, ok := tools[call.Name]; ok {
				if reply, err = run(tool.WithCallID(ctx, call.ID), call.Arguments); err != nil {
					return "", err
				}
			}
			chat = append(chat, Message{Role: "tool", CallID: call.ID, Text: string(reply)})
		}
	}
	return "", errors.New("the model did not finish")
}

func handle[A, R any](t *tool.Tool[A, R]) handler {
	return func(ctx context.Context, arguments string) ([]byte, error) {
		var args A
		if err := json.Unmarshal([]byte(arguments), &args); err != nil {
			return json.Marshal(tool.Reply[R]{Outcome: tool.Invalid, Message: tool.Invalid.Message() + " " + err.Error()})
		}
		reply, err := t.Call(ctx, args)
		if err != nil {
			return nil, err
		}
		return json.Marshal(reply)
	}
}
