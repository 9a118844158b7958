package main

import (
	"os"
	"strings"
	"testing"

	"github.com/firebase/genkit/go/ai"
	"github.com/firebase/genkit/go/genkit"

	"github.com/effect-ledger/effect/adapters/tool"
	"github.com/effect-ledger/effect/effecttest"
)

func TestMain(m *testing.M) {
	// With these set, Genkit would start a server and export its traces.
	os.Unsetenv("GENKIT_ENV")
	os.Unsetenv("GENKIT_TELEMETRY_SERVER")
	m.Run()
}

func TestAnInterruptedToolRunsOnceOnResume(t *testing.T) {
	ctx, runs := tool.WithOperation(t.Context(), "ticket-7", "user-1"), 0
	g, script := genkit.Init(ctx), scriptedModel{{"1", `{"order":"A","cents":5,"reason":"broken"}`}}
	model := genkit.DefineModel(g, "test/model", &ai.ModelOptions{Supports: &ai.ModelSupports{Tools: true, Multiturn: true}}, script.generate)
	refund := genkit.DefineTool(g, "refund", "", Guard(effecttest.Open(t, tool.Verifier()), "refund", func(tc *ai.ToolContext, _ Refund) (string, error) {
		if !tc.IsResumed() {
			return "", tc.Interrupt(nil)
		}
		runs++
		return "re_1", nil
	}))
	paused, err := genkit.Generate(ctx, g, ai.WithModel(model), ai.WithTools(refund), ai.WithPrompt("Refund it."))
	if err != nil || len(paused.Interrupts()) != 1 {
		t.Fatalf("got %+v, %v", paused, err)
	}
	for _, want := range []string{`"done"`, `"already-done"`, `"already-done"`} {
		restart, err := refund.RestartWith(paused.Interrupts()[0], ai.WithResumedMetadata[Refund](map[string]any{"approved": true}))
		if err != nil {
			t.Fatal(err)
		}
		told, err := genkit.GenerateText(ctx, g, ai.WithModel(model), ai.WithTools(refund), ai.WithMessages(paused.History()...), ai.WithToolRestarts(restart))
		if err != nil || !strings.Contains(told, want) || runs != 1 {
			t.Fatalf("the model got %s, %v, after %d runs; want %s", told, err, runs, want)
		}
	}
}
