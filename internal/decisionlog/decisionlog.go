// Package decisionlog reads an operator-decision audit log.
//
// The log has one JSON object a line. Its record_hash is the digest of all its
// other members, and its previous_hash is the record_hash of the line before, or
// null on the first. Nothing in it is signed.
package decisionlog

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"unicode/utf8"

	"github.com/effect-ledger/effect/internal/canon"
)

// The limits of a log.
const (
	MaxLine  = 1 << 20
	MaxLines = 2_000_000
)

// A Decision is one line of the log. A member that is no string reads as "".
type Decision struct {
	EventID, Kind, Outcome, Hash string
	// Chained reports that Hash is the line's own, and that the line follows the
	// one before it.
	Chained bool
}

// Read yields the decisions in order, and stops at the first line that is not a
// JSON object. Errors name the line and never quote it.
func Read(r io.Reader) iter.Seq2[Decision, error] {
	return func(yield func(Decision, error) bool) {
		lines := bufio.NewScanner(r)
		lines.Buffer(nil, MaxLine)
		c := chain{previous: []byte("null")}
		n := 1
		for ; n <= MaxLines && lines.Scan(); n++ {
			line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\uFEFF")))
			if len(line) == 0 {
				continue
			}
			d, err := c.next(line)
			if err != nil {
				err = fmt.Errorf("line %d %w", n, err)
			}
			if !yield(d, err) || err != nil {
				return
			}
		}
		switch more := n > MaxLines && lines.Scan(); {
		case more:
			yield(Decision{}, fmt.Errorf("it has more than %d lines", MaxLines))
		case errors.Is(lines.Err(), bufio.ErrTooLong):
			yield(Decision{}, fmt.Errorf("line %d is longer than %d bytes", n, MaxLine))
		case lines.Err() != nil:
			yield(Decision{}, lines.Err())
		}
	}
}

type chain struct {
	encoder
	previous []byte // as JSON
}

func (c *chain) next(line []byte) (Decision, error) {
	if line[0] != '{' || !utf8.Valid(line) || !json.Valid(line) {
		return Decision{}, errors.New("is not a JSON object in UTF-8")
	}
	c.rest = line
	members, err := c.members(1)
	if err != nil {
		return Decision{}, err
	}
	var d Decision
	follows := false
	members = slices.DeleteFunc(members, func(m member) bool {
		switch string(m.name) {
		case `"event_id"`:
			d.EventID = unquote(m.value)
		case `"kind"`:
			d.Kind = unquote(m.value)
		case `"outcome"`:
			d.Outcome = unquote(m.value)
		case `"previous_hash"`:
			follows = bytes.Equal(m.value, c.previous)
		case `"record_hash"`:
			d.Hash = unquote(m.value)
			return true
		}
		return false
	})
	c.previous = canon.AppendString(c.previous[:0], d.Hash)
	d.Chained = follows && d.Hash == canon.Digest(join('{', members, '}'))
	return d, nil
}
