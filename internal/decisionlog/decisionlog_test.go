package decisionlog

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/effect-ledger/effect/internal/canon"
)

// javascript was hashed by Node.js, with names in the order of localeCompare.
//
//go:embed testdata/javascript.jsonl
var javascript string

func readAll(log string) (decisions []Decision, err error) {
	for d, err := range Read(strings.NewReader(log)) {
		if err != nil {
			return decisions, err
		}
		decisions = append(decisions, d)
	}
	return decisions, nil
}

func TestHashesAreThoseOfJavaScript(t *testing.T) {
	want, err := readAll(javascript)
	if err != nil || len(want) != 3 || slices.ContainsFunc(want, func(d Decision) bool { return !d.Chained }) ||
		want[0].EventID != "e1" || want[0].Kind != "approval" || want[0].Outcome != "approved" {
		t.Fatalf("got %+v, %v", want, err)
	}
	for name, log := range map[string]string{
		"saved by an editor": "\uFEFF" + strings.ReplaceAll(javascript, "\n", "\r\n\r\n"),
		"no last line feed":  strings.TrimSpace(javascript),
		"spelled otherwise":  strings.NewReplacer(`":{`, `" : { `, `],"`, ` ] , "`, "on-call", `on\u002dcall`, "0.5", "5E-1", "100,", "100.0 ,", `"Ab"`, `"\u0041b"`).Replace(javascript),
	} {
		if got, err := readAll(log); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestEveryChangedByteBreaksTheChain(t *testing.T) {
	log := []byte(strings.TrimSpace(strings.ReplaceAll(javascript, "\r", "")))
	for i := range log {
		log[i] ^= 1
		if got, err := readAll(string(log)); err == nil && !slices.ContainsFunc(got, func(d Decision) bool { return !d.Chained }) {
			t.Errorf("byte %d can change", i)
		}
		log[i] ^= 1
	}
}

func TestBadLinesAreNamedAndNotQuoted(t *testing.T) {
	for line, want := range map[string]string{
		`{"canary"`:               "not a JSON object",
		`{"canary-é":1}`:          "not printable ASCII",
		`["canary"]`:              "not a JSON object",
		"{\"canary\":\"\xff\"}":   "not a JSON object",
		`{"canary":1,"canary":2}`: "a member twice",
		`{"canary":` + strings.Repeat("[", 40) + strings.Repeat("]", 40) + "}": "nested more than",
		`{"canary":"` + strings.Repeat("x", MaxLine) + `"}`:                    "longer than",
	} {
		_, err := readAll("{}\n\n" + line)
		if text := fmt.Sprint(err); !strings.Contains(text, "line 3") || !strings.Contains(text, want) || strings.Contains(text, "canary") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if _, err := readAll(strings.Repeat("\n", MaxLines+1)); err == nil {
		t.Error("a log past the limit was read")
	}
}

func FuzzRead(f *testing.F) {
	f.Add(javascript)
	f.Add(`{"a":[1,{"b":"\ud800"}],"record_hash":7, "c" : 1e999 }`)
	f.Fuzz(func(t *testing.T, log string) {
		decisions, _ := readAll(log)
		for _, d := range decisions {
			if d.Chained && len(d.Hash) != len(canon.Digest(nil)) {
				t.Errorf("%+v is chained", d)
			}
		}
	})
}
