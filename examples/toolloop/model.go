package main

import "context"

// A scriptedModel makes its calls in turn, and then answers with what it was told.
type scriptedModel []scriptedCall

type scriptedCall struct{ ID, Arguments string }

func (m scriptedModel) Next(_ context.Context, chat []Message) (Message, error) {
	told, n := "", 0
	for _, message := range chat {
		if message.Role == "tool" {
			told, n = told+message.Text+"\n", n+1
		}
	}
	if n < len(m) {
		return Message{Role: "assistant", Calls: []ToolCall{{m[n].ID, "refund", m[n].Arguments}}}, nil
	}
	return Message{Role: "assistant", Text: told}, nil
}
