package dirstore

import (
	"encoding/json"
	"errors"
	"io/fs"

	"github.com/effect-ledger/effect/internal/store"
	"github.com/effect-ledger/effect/internal/vfs"
)

// settlePending finishes an append that the reference left after a crash. It
// claims first and appends second, with the line in segments/<writer>.pending
// meanwhile. The line is appended if its claim won, and otherwise dropped.
func (s *dirStore) settlePending(writer string) error {
	if s.opts.ReadOnly {
		return nil
	}
	release, err := s.shutOutForeign(writer)
	if errors.Is(err, store.ErrBusy) {
		s.listed.settled = false // look again once the lock is free
		return nil
	} else if err != nil {
		return err
	}
	defer release()
	path := s.path("segments", writer+".pending")
	data, err := vfs.ReadFile(s.fs, path, 2*store.MaxLine)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var pending struct{ Line json.RawMessage }
	if json.Unmarshal(data, &pending) != nil {
		return store.At(store.Damaged("segment-line-malformed", "%s is not JSON", path), writer, 0)
	}
	if err := vfs.WriteFile(s.fs, s.segmentPath(writer), 0, nil, false); err != nil {
		return err
	}
	seg := s.segment(writer)
	if err := s.catchUp(seg); err != nil || seg.torn {
		return err
	}
	if m, broken := s.follows(seg, pending.Line); broken == nil {
		won, err := s.claims.names(s, m)
		if err == nil && won {
			if _, err = seg.file.WriteAt(append(pending.Line, '\n'), seg.size); err == nil {
				err = s.catchUp(seg)
			}
		}
		if err != nil {
			return err
		}
	}
	return vfs.Remove(s.fs, path)
}
