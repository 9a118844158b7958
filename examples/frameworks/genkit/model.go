package main

import (
	"context"
	"encoding/json"

	"github.com/firebase/genkit/go/ai"
)

// A scriptedModel makes its calls in turn, and then answers with what it was told.
type scriptedModel []scriptedCall

type scriptedCall struct{ ID, Arguments string }

func (m scriptedModel) generate(_ context.Context, req *ai.ModelRequest, _ ai.ModelStreamCallback) (*ai.ModelResponse, error) {
	told, n := "", 0
	for _, message := range req.Messages {
		if message.Role == ai.RoleTool {
			output, err := json.Marshal(message.Content[0].ToolResponse.Output)
			if err != nil {
				return nil, err
			}
			told, n = told+string(output)+"\n", n+1
		}
	}
	part := ai.NewTextPart(told)
	if n < len(m) {
		var input map[string]any
		if err := json.Unmarshal([]byte(m[n].Arguments), &input); err != nil {
			return nil, err
		}
		part = ai.NewToolRequestPart(&ai.ToolRequest{Name: "refund", Ref: m[n].ID, Input: input})
	}
	return &ai.ModelResponse{Request: req, Message: ai.NewModelMessage(part), FinishReason: ai.FinishReasonStop}, nil
}
