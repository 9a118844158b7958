package mcptool

import (
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A storedResult is how a result is kept. Any other value in its place comes
// from a verifier or an operator, and is the tool's structured output.
type storedResult struct {
	Result *mcp.CallToolResult `json:"mcpResult"`
	// Structured is kept apart, since the SDK would decode its integers as floats.
	Structured json.RawMessage `json:"mcpStructured,omitempty"`
}

// formatResult returns text that is not JSON for a result that cannot be
// encoded. The ledger takes that for an effect that happened, with no result.
func formatResult(res *mcp.CallToolResult) json.RawMessage {
	rest := *res
	rest.StructuredContent = nil
	stored := storedResult{Result: &rest}
	var data []byte
	var err error
	if res.StructuredContent != nil {
		stored.Structured, err = json.Marshal(res.StructuredContent)
	}
	if err == nil {
		data, _ = json.Marshal(stored)
	}
	return append(json.RawMessage{}, data...)
}

// parseResult takes valid JSON. With raw, the structured content is left encoded
// for sending; otherwise it is decoded, as a client's session would.
func parseResult(data json.RawMessage, raw bool) *mcp.CallToolResult {
	var stored storedResult
	if json.Unmarshal(data, &stored) != nil || stored.Result == nil {
		stored = storedResult{&mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(data)}}}, data}
	}
	if stored.Structured != nil {
		var decoded any
		if stored.Result.StructuredContent = stored.Structured; !raw && json.Unmarshal(stored.Structured, &decoded) == nil {
			stored.Result.StructuredContent = decoded
		}
	}
	return stored.Result
}
