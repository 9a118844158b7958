// Package terminal makes text that others wrote safe to print.
package terminal

import (
	"fmt"
	"strings"
	"unicode"
)

// Inert writes as \uXXXX whatever a terminal would obey, or would let reorder a
// line. Inside a JSON string that leaves the value as it is.
func Inert(line string) string {
	active := func(r rune) bool {
		return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
	}
	line = strings.ToValidUTF8(line, "\uFFFD")
	if !strings.ContainsFunc(line, active) {
		return line
	}
	var b strings.Builder
	for _, r := range line {
		if active(r) {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}
