package main

import (
	"context"

	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/schema"
)

// A scriptedModel makes its calls in turn, and then answers with what it was told.
type scriptedModel []scriptedCall

type scriptedCall struct{ ID, Arguments string }

func (m scriptedModel) Generate(_ context.Context, chat []*schema.Message, _ ...model.Option) (*schema.Message, error) {
	told, n := "", 0
	for _, message := range chat {
		if message.Role == schema.Tool {
			told, n = told+message.Content+"\n", n+1
		}
	}
	if n < len(m) {
		return schema.AssistantMessage("", []schema.ToolCall{{ID: m[n].ID, Function: schema.FunctionCall{Name: "refund", Arguments: m[n].Arguments}}}), nil
	}
	return schema.AssistantMessage(told, nil), nil
}

func (m scriptedModel) Stream(ctx context.Context, chat []*schema.Message, opts ...model.Option) (*schema.StreamReader[*schema.Message], error) {
	message, err := m.Generate(ctx, chat, opts...)
	return schema.StreamReaderFromArray([]*schema.Message{message}), err
}

func (m scriptedModel) WithTools([]*schema.ToolInfo) (model.ToolCallingChatModel, error) {
	return m, nil
}
