package terminal_test

import (
	"encoding/json"
	"testing"

	"github.com/effect-ledger/effect/internal/terminal"
)

func TestInertShowsWhatATerminalHides(t *testing.T) {
	for text, want := range map[string]string{
		"café 日本語 שלום 🙂":           "café 日本語 שלום 🙂",
		"\x1b[2K\u009b":             `\u001b[2K\u009b`,
		"\u202e\u2028":              `\u202e\u2028`,
		"a\u200b\u200d\u2060\ufeff": `a\u200b\u200d\u2060\ufeff`,
		"\u00ad\u00a0\u2800":        `\u00ad\u00a0\u2800`,
		"\u034f\u3164\ufe0f":        `\u034f\u3164\ufe0f`,
		"\U000e0041\U000e0100":      `\udb40\udc41\udb40\udd00`,
	} {
		got := terminal.Inert(text)
		var value string
		if err := json.Unmarshal([]byte(`"`+got+`"`), &value); got != want || err != nil || value != text {
			t.Errorf("%+q became %+q, which as JSON is %+q (%v)", text, got, value, err)
		}
	}
}
