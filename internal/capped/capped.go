// Package capped collects a program's output in bounded memory.
package capped

// A Buffer keeps the first Max bytes written to it. It takes the rest without
// an error, so that the writer is not stopped in the middle of its work.
type Buffer struct {
	Max        int
	data       []byte
	overflowed bool
}

func (b *Buffer) Write(p []byte) (int, error) {
	room := min(len(p), b.Max-len(b.data))
	b.data, b.overflowed = append(b.data, p[:room]...), b.overflowed || room < len(p)
	return len(p), nil
}

// Bytes returns what was kept.
func (b *Buffer) Bytes() []byte { return b.data }

// Overflowed reports that something was dropped.
func (b *Buffer) Overflowed() bool { return b.overflowed }
