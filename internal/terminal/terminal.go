// Package terminal makes text that others wrote safe to print.
package terminal

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Inert writes as \uXXXX whatever a terminal would obey, would let reorder a
// line, or would not show. Inside a JSON string that leaves the value as it is.
func Inert(line string) string {
	line = strings.ToValidUTF8(line, "\uFFFD")
	if !strings.ContainsFunc(line, unseen) {
		return line
	}
	var b strings.Builder
	for _, r := range line {
		if !unseen(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

// unseen adds to the unprintable characters the marks, letters and the one
// symbol that have no shape.
func unseen(r rune) bool {
	const brailleBlank = '\u2800'
	return !unicode.IsPrint(r) || r == brailleBlank ||
		r > unicode.MaxLatin1 && unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}
