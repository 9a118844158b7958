// Package marker carries an effect's ID in the Markdown body of a comment, an
// issue or a pull request. Pass the body through [Add] inside fn; [Has] and
// [IDs] read it back, and so does verify/tracker.
//
// A marker is an HTML comment, which readers of the page do not see:
//
//	<!-- aiwg-effect: eff1_… -->
//
// It counts only on a line of its own, outside any code block. A copy after
// "> ", in a sentence or in code is somebody quoting the effect, not the effect.
package marker

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/effect-ledger/effect"
)

// MaxBody is the most characters that GitHub takes in a body.
const MaxBody = 65536

var (
	anywhere  = regexp.MustCompile(`<!--\s*aiwg-effect:\s*([a-z0-9_:]+)\s*-->`)
	wholeLine = regexp.MustCompile(`^ {0,3}` + anywhere.String() + `$`)
	fenceLine = regexp.MustCompile("^( {0,3}(?:[-*+] +|[0-9]{1,9}[.)] +)?)(?:(```+)[^`]*|(~~~+).*)$")
)

// Add returns body with the marker for id, unless it has that already. The
// marker comes last, with no newline after it for a tracker to trim. A code
// block that body leaves open is closed first. An id that is not an effect ID
// adds nothing.
func Add(body string, id effect.ID) string {
	ids, open := scan(body)
	if _, err := effect.ParseID(string(id)); err != nil || slices.Contains(ids, id) {
		return body
	}
	if body != "" {
		body = strings.TrimSuffix(body, "\n") + "\n"
		if open.mark != "" {
			body += strings.Repeat(" ", open.indent) + open.mark + "\n"
		}
		body += "\n"
	}
	return body + "<!-- aiwg-effect: " + string(id) + " -->"
}

// Fits reports whether body is within [MaxBody] once it has the marker. If not,
// shorten it before [Add]: cutting the result would cut the marker off.
func Fits(body string, id effect.ID) bool { return utf8.RuneCountInString(Add(body, id)) <= MaxBody }

// Has reports whether body has the marker for id.
func Has(body string, id effect.ID) bool {
	return strings.Contains(body, string(id)) && slices.Contains(IDs(body), id)
}

// IDs returns the effect IDs of body's markers, in order.
func IDs(body string) []effect.ID {
	ids, _ := scan(body)
	return ids
}

// Mentions reports whether body has the marker for id, or any copy of it.
func Mentions(body string, id effect.ID) bool {
	return strings.Contains(body, string(id)) &&
		slices.ContainsFunc(anywhere.FindAllStringSubmatch(body, -1), func(m []string) bool { return m[1] == string(id) })
}

// A fence is an open code block. The zero fence is none.
type fence struct {
	mark   string
	indent int
	inList bool // it opened on a list item's first line, and ends with the item
}

// scan returns body's markers, and the code block that it leaves open.
func scan(body string) (ids []effect.ID, open fence) {
	for line := range strings.Lines(strings.TrimPrefix(body, "\uFEFF")) {
		line = strings.TrimRight(line, " \t\r\n")
		text := strings.TrimLeft(line, " ")
		indent := len(line) - len(text)
		if open.inList && text != "" && indent < open.indent {
			open = fence{}
		}
		if !strings.ContainsAny(text, "`~<") {
			continue
		}
		if open.mark != "" {
			if indent <= open.indent+3 && strings.HasPrefix(text, open.mark) && strings.Trim(text, open.mark[:1]) == "" {
				open = fence{}
			}
		} else if m := fenceLine.FindStringSubmatch(line); m != nil {
			open = fence{m[2] + m[3], len(m[1]), len(m[1]) > indent}
		} else if m := wholeLine.FindStringSubmatch(line); m != nil {
			if id, err := effect.ParseID(m[1]); err == nil {
				ids = append(ids, id)
			}
		}
	}
	return ids, open
}
