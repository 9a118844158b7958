package dirstore

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"strconv"

	"github.com/effect-ledger/effect/internal/store"
)

// A span is one line of a segment, without its line feed.
type span struct {
	offset int64
	raw    []byte
}

func (sp span) end() int64 { return sp.offset + int64(len(sp.raw)) + 1 }

// spans yields the lines between two offsets, and stops at one that is too long
// or has no end. Buffers grow from small and are never reused, so the lines stay
// valid, and reading a single one is cheap.
func spans(f io.ReaderAt, from, to int64) iter.Seq2[span, error] {
	return func(yield func(span, error) bool) {
		var buf []byte
		for size := int64(4 << 10); from < to; {
			if i := bytes.IndexByte(buf, '\n'); i >= 0 {
				if !yield(span{from, buf[:i:i]}, nil) {
					return
				}
				buf, from = buf[i+1:], from+int64(i)+1
				continue
			}
			have := int64(len(buf))
			if have > store.MaxLine {
				yield(span{offset: from}, store.Damaged("segment-line-malformed", "the line is longer than %d bytes", store.MaxLine))
				return
			}
			next := make([]byte, min(have+size, to-from))
			n, err := f.ReadAt(next[copy(next, buf):], from+have)
			if err != nil && !errors.Is(err, io.EOF) {
				yield(span{offset: from}, err)
				return
			}
			if n == 0 {
				yield(span{offset: from}, store.Damaged("segment-torn", "the line has no end"))
				return
			}
			buf, size = next[:have+int64(n)], min(2*size, 256<<10)
		}
	}
}

// seqOf finds a line's seq without parsing it: no other member can hold that text.
func seqOf(raw []byte) (int64, bool) {
	const space = " \t\r"
	_, rest, _ := bytes.Cut(raw, []byte(`"seq"`))
	rest, ok := bytes.CutPrefix(bytes.TrimLeft(rest, space), []byte(":"))
	rest = bytes.TrimLeft(rest, space)
	digits := len(rest) - len(bytes.TrimLeft(rest, "0123456789"))
	if !ok || digits > 16 {
		return 0, false
	}
	seq, err := strconv.ParseInt(string(rest[:digits]), 10, 64)
	return seq, err == nil
}

var errNoLine = errors.New("no such line")

// seek finds line seq among the first size bytes, which hold about count lines.
// Offsets are only hints, since a purge moves lines; this is what always works.
func seek(f io.ReaderAt, size, count, seq int64) (span, error) {
	// Line loSeq starts at lo, and no line from hi on is the one.
	lo, loSeq, hi, hiSeq := int64(0), int64(0), size, max(count, seq+1)
	for step := 0; seq-loSeq > 4 && hi-lo > 16<<10; step++ {
		// Lines are of like length, so interpolation takes a few steps. Halving
		// takes over where they are not.
		guess := lo + (hi-lo)/2
		if step < 6 {
			guess = lo + int64(float64(hi-lo)*float64(seq-loSeq-2)/float64(hiSeq-loSeq))
		}
		var sp numbered
		for next, err := range numberedLines(f, guess, size) {
			if err != nil {
				return span{}, err
			} else if next.offset > guess { // the first may be the end of a line
				sp = next
				break
			}
		}
		switch {
		case sp.raw == nil || sp.offset >= hi:
			hi = guess + 1
		case sp.seq == seq:
			return sp.span, nil
		case sp.seq < seq:
			lo, loSeq = sp.offset, sp.seq
		default:
			hi, hiSeq = sp.offset, sp.seq
		}
	}
	for sp, err := range numberedLines(f, lo, size) {
		if err != nil || sp.seq == seq {
			return sp.span, err
		} else if sp.offset >= hi {
			break
		}
	}
	return span{}, errNoLine
}

type numbered struct {
	span
	seq int64
}

// maxUnnumbered is how many lines with no seq a search passes over, so that a file
// of nothing else is refused quickly.
const maxUnnumbered = 64

// numberedLines yields the lines that have a seq. Damage ends it with no error.
func numberedLines(f io.ReaderAt, from, to int64) iter.Seq2[numbered, error] {
	return func(yield func(numbered, error) bool) {
		unnumbered := 0
		for sp, err := range spans(f, from, to) {
			if _, damaged := errors.AsType[*store.Damage](err); damaged || unnumbered > maxUnnumbered {
				return
			}
			if seq, ok := seqOf(sp.raw); !ok && err == nil {
				unnumbered++
			} else if !yield(numbered{sp, seq}, err) {
				return
			}
		}
	}
}
