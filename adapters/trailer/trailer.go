// Package trailer carries an effect's ID in a commit message. Pass the message
// through [Add] inside fn; [Has] and [IDs] read it back.
//
//	Release 1.4.0
//
//	Effect-Id: eff1_…
//
// All three see what git log --format=%(trailers) sees under git's default
// configuration. Trailers are the last paragraph, and never the title. Each of
// its lines is "Key: value", a comment, or indented to continue the line above.
// Other text voids the paragraph, unless one line is git's own, such as
// Signed-off-by, and a quarter of the lines are trailers. A --- line means
// nothing, and git reads no further than a scissors line.
package trailer

import (
	"slices"
	"strings"

	"github.com/effect-ledger/effect"
)

// Key is the trailer's key. Readers take it in any case.
const Key = "Effect-Id"

const (
	space    = " \t\r\n" // all that git counts as space
	scissors = "# ------------------------ >8 ------------------------\n"
)

// Add returns message with the trailer for id, unless it has that already. It
// joins the trailers that are there, or else starts a paragraph. A message with
// no text gets a title too, since git would take the trailer for one. An id that
// is not an effect ID adds nothing.
func Add(message string, id effect.ID) string {
	if _, err := effect.ParseID(string(id)); err != nil || Has(message, id) {
		return message
	}
	if !strings.HasSuffix(message, "\n") {
		message += "\n"
	}
	line := Key + ": " + string(id) + "\n"
	text := beforeScissors(message)
	lines := slices.Collect(strings.Lines(text))
	if start, end := block(lines); start < end {
		return strings.Join(slices.Insert(lines, end, line), "") + message[len(text):]
	}
	head := strings.TrimRight(text, space)
	if head == "" {
		head = "Effect " + string(id)
	} else {
		// The last line keeps its own trailing space, which may be what makes it plain text.
		head = text[:len(head)+strings.IndexByte(text[len(head):], '\n')]
	}
	return head + "\n\n" + line + message[len(text):]
}

// Has reports whether message has the trailer for id.
func Has(message string, id effect.ID) bool {
	return strings.Contains(message, string(id)) && slices.Contains(IDs(message), id)
}

// IDs returns the effect IDs in message's trailers, in order. It leaves out a
// value that is not exactly an ID.
func IDs(message string) []effect.ID {
	lines := slices.Collect(strings.Lines(beforeScissors(message)))
	start, end := block(lines)
	var ids []effect.ID
	for i := start; i < end; i++ {
		key, value, ok := cut(lines[i])
		if !ok || !strings.EqualFold(key, Key) {
			continue
		}
		next := i + 1
		for next < end && isIndented(lines[next]) {
			next++
		}
		if id, err := effect.ParseID(strings.Trim(value+strings.Join(lines[i+1:next], ""), space)); err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

func beforeScissors(message string) string {
	if i := strings.Index("\n"+message, "\n"+scissors); i >= 0 {
		return message[:i]
	}
	return message
}

// block returns the lines that git takes for trailers. start == end if none.
func block(lines []string) (start, end int) {
	title := slices.IndexFunc(lines, func(line string) bool { return !isBlank(line) })
	if title < 0 {
		return 0, 0
	}
	end = title + textLength(lines[title:])
	for end > title && (isBlank(lines[end-1]) || lines[end-1][0] == '#') {
		end--
	}
	var trailers, prose, indented int
	gitsOwn := false
	for start = end; start > title; start-- {
		line := lines[start-1]
		_, _, isTrailer := cut(line)
		switch {
		case isBlank(line):
			if prose += indented; trailers > 0 && prose == 0 || gitsOwn && trailers*3 >= prose {
				return start, end
			}
			return 0, 0
		case strings.HasPrefix(line, "Signed-off-by: "), strings.HasPrefix(line, "(cherry picked from commit "):
			trailers, indented, gitsOwn = trailers+1, 0, true
		case isTrailer:
			trailers, indented = trailers+1, 0
		case isIndented(line):
			indented++
		case line[0] == '#':
			prose, indented = prose+indented, 0
		default:
			prose, indented = prose+indented+1, 0
		}
	}
	return 0, 0
}

// textLength counts the lines before a closing run of comments, empty lines and
// the list of conflicts that old versions of git left in a merge's message.
func textLength(lines []string) int {
	run, conflicts := 0, false
	for i, line := range lines {
		switch {
		case line[0] == '#', line == "\n", line == "Conflicts:\n":
			if conflicts = conflicts || line[0] == 'C'; run == 0 {
				run = i
			}
		case conflicts && line[0] == '\t':
		case run > 0:
			run, conflicts = 0, false
		}
	}
	if run == 0 {
		return len(lines)
	}
	return run
}

// cut splits "Key: value". A key is letters, digits and hyphens. Older versions
// of git take a URL for a trailer too; they see all that newer ones see.
func cut(line string) (key, value string, ok bool) {
	key, value, ok = strings.Cut(line, ":")
	trimmed := strings.TrimRight(key, " \t")
	isURL := trimmed == key && strings.HasPrefix(value, "//")
	return trimmed, value, ok && !isURL && trimmed != "" && !strings.ContainsFunc(trimmed, func(r rune) bool {
		return r != '-' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	})
}

func isBlank(line string) bool    { return strings.Trim(line, space) == "" }
func isIndented(line string) bool { return strings.IndexByte(space, line[0]) >= 0 }
