package marker_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/adapters/marker"
)

const (
	id    = "eff1_aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
	other = "sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"
	mark  = "<!-- aiwg-effect: " + id + " -->"
)

func ExampleAdd() {
	body := marker.Add("Released in 1.4.0.", id)
	fmt.Println(body)
	fmt.Println(marker.Has(body, id))
	// Output:
	// Released in 1.4.0.
	//
	// <!-- aiwg-effect: eff1_aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa -->
	// true
}

var readings = []struct {
	name, body    string
	has, mentions bool
}{
	{"alone", mark, true, true},
	{"first", mark + "\ntext", true, true},
	{"after a BOM", "\uFEFF" + mark, true, true},
	{"CRLF and blank lines", "text\r\n\r\n" + mark + " \r\n\r\n", true, true},
	{"no spaces", "<!--aiwg-effect:" + id + "-->", true, true},
	{"after a code block", "```\ncode\n```\n" + mark, true, true},
	{"after inline code", "```a``` b\n" + mark, true, true},
	{"after a list item's code", "- ```\n  code\n\n" + mark, true, true},
	{"quoted", "> text\n>\n> " + mark, false, true},
	{"in a sentence", "see " + mark, false, true},
	{"in a code span", "`" + mark + "`", false, true},
	{"indented code", "    " + mark, false, true},
	{"fenced", "```html\n" + mark + "\n```", false, true},
	{"fenced, CRLF", "~~~\r\n" + mark + "\r\n~~~", false, true},
	{"in a longer fence", "````\n```\n" + mark + "\n````", false, true},
	{"fenced in a list", "1. ```\n   " + mark + "\n   ```", false, true},
	{"upper case", strings.ToUpper(mark), false, false},
	{"a longer ID", strings.Replace(mark, id, id+"a", 1), false, false},
	{"the ID alone", id, false, false},
}

func TestOnlyAWholeLineIsAMarker(t *testing.T) {
	for _, c := range readings {
		if has, mentions := marker.Has(c.body, id), marker.Mentions(c.body, id); has != c.has || mentions != c.mentions {
			t.Errorf("%s: Has = %v, Mentions = %v", c.name, has, mentions)
		}
	}
}

func TestAdd(t *testing.T) {
	for body, want := range map[string]string{
		"":              mark,
		"text\n":        "text\n\n" + mark,
		"text\n" + mark: "text\n" + mark,
		"> " + mark:     "> " + mark + "\n\n" + mark,
		"````go\ncode":  "````go\ncode\n````\n\n" + mark,
	} {
		if got := marker.Add(body, id); got != want {
			t.Errorf("Add(%q) = %q, want %q", body, got, want)
		}
	}
	if got := marker.IDs(marker.Add(marker.Add("text", other), id)); !slices.Equal(got, []effect.ID{other, id}) {
		t.Errorf("two markers read as %v", got)
	}
	if got := marker.Add("text", "--><b>"); got != "text" {
		t.Errorf("a malformed ID gave %q", got)
	}
}

func TestFitsCountsTheMarkerAndCharacters(t *testing.T) {
	longest := strings.Repeat("é", marker.MaxBody-len("\n\n"+mark))
	if !marker.Fits(longest, id) || marker.Fits(longest+"e", id) {
		t.Error("the limit is not at MaxBody characters with the marker")
	}
}

func FuzzAdd(f *testing.F) {
	for _, c := range readings {
		f.Add(c.body)
		f.Add(strings.ReplaceAll(c.body, id, other))
	}
	f.Fuzz(func(t *testing.T, body string) {
		once := marker.Add(body, id)
		if !marker.Has(once, id) || marker.Add(once, id) != once || !strings.HasPrefix(once, body) {
			t.Fatalf("Add(%q) = %q", body, once)
		}
		if edited := strings.ReplaceAll(once, "\n", "\r\n"); !marker.Has(edited, id) {
			t.Fatalf("CRLF hides the marker in %q", edited)
		}
		if quoted := "> " + strings.ReplaceAll(once, "\n", "\n> "); len(marker.IDs(quoted)) > 0 {
			t.Fatalf("a quote has a marker: %q", quoted)
		}
	})
}

func BenchmarkAdd(b *testing.B) {
	for _, lines := range []int{3, 2000} {
		body := strings.Repeat("- a line of the comment's body\n", lines)
		b.Run(fmt.Sprintf("lines=%d", lines), func(b *testing.B) {
			b.SetBytes(int64(len(body)))
			for b.Loop() {
				marker.Add(body, id)
			}
		})
	}
}
