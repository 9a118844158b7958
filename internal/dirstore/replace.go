package dirstore

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"os"

	"github.com/effect-ledger/effect/internal/store"
	"github.com/effect-ledger/effect/internal/vfs"
)

// Replace writes the new segment beside live writers, and holds them up only to
// copy what they appended meanwhile.
func (s *dirStore) Replace(ctx context.Context, writer string, seqs []int64, with func([][]byte) ([][]byte, error)) error {
	var snap *snapshot
	err := s.committing(func() (err error) {
		if err = s.poisoned(); err == nil {
			snap, err = s.snapshot()
		}
		return err
	})
	if err != nil {
		return err
	}
	defer snap.Close()
	temp := s.path("segments", writer+".rewrite")
	f, err := s.fs.Open(temp, os.O_RDWR|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	defer closeFile(f)
	defer s.fs.Remove(temp) //nolint:errcheck // it is gone once renamed
	w := rewriter{file: f, seqs: seqs, with: with}
	if err := w.copy(snap.Scan(writer, 0)); err != nil {
		return err
	}
	var release func()
	if err := waitFor(ctx, "writer-"+writer, func() (err error) {
		release, err = s.shutOutForeign(writer)
		return err
	}); err != nil {
		return err
	}
	defer release()
	return s.committing(func() error {
		now, err := s.snapshot()
		if err != nil {
			return err
		}
		defer now.Close()
		before := snap.segments[writer]
		if before == nil || now.segments[writer].id != before.id || len(w.seqs) > 0 {
			return errors.New("another program replaced the segment; try again")
		}
		if err := w.copy(now.Scan(writer, before.count)); err != nil {
			return err
		}
		if err := s.fs.Rename(temp, s.segmentPath(writer)); err != nil {
			return err
		}
		// This finds the new file, and syncs its name.
		return cmp.Or(s.refresh(true), s.damage())
	})
}

type rewriter struct {
	file vfs.File
	size int64
	seqs []int64
	with func([][]byte) ([][]byte, error)
}

// copy appends lines, with those at w.seqs replaced, and syncs.
func (w *rewriter) copy(lines iter.Seq2[store.Line, error]) error {
	var raws, chosen [][]byte
	var places []int
	var buf []byte
	size := 0
	write := func() error {
		replaced, err := w.with(chosen)
		if err != nil {
			return err
		}
		for i, place := range places {
			raws[place] = replaced[i]
		}
		buf = buf[:0]
		for _, raw := range raws {
			buf = append(append(buf, raw...), '\n')
		}
		_, err = w.file.WriteAt(buf, w.size)
		raws, chosen, places, size, w.size = nil, nil, nil, 0, w.size+int64(len(buf))
		return err
	}
	for line, err := range lines {
		if err != nil {
			return err
		}
		if len(w.seqs) > 0 && w.seqs[0] == line.Seq {
			chosen, places, w.seqs = append(chosen, line.Raw), append(places, len(raws)), w.seqs[1:]
		}
		if raws, size = append(raws, line.Raw), size+len(line.Raw); size > 1<<20 {
			if err := write(); err != nil {
				return err
			}
		}
	}
	if err := write(); err != nil {
		return err
	}
	return w.file.Sync()
}
