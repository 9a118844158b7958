package dirstore

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/effect-ledger/effect/internal/store"
	"github.com/effect-ledger/effect/internal/vfs"
)

// movedFile names the place where a ledger goes on. While it exists, the
// ledger opens only for reading.
const movedFile = "moved"

// A Mover is a directory store, as the source of a copy.
type Mover interface {
	// Moved returns an error that says where the ledger went, or nil if it is here.
	Moved() error
	// MarkMoved fails if the ledger has moved already. It shuts out later writers;
	// the caller then checks that no lock is held by an earlier one.
	MarkMoved(to string) (undo func() error, err error)
}

func (s *dirStore) Moved() error {
	to, err := vfs.ReadFile(s.fs, s.path(movedFile), store.MaxDocument)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return fmt.Errorf("%w to %.300q, and writing here could repeat its effects; use that one, or, only if nothing has written there, delete %s",
		store.ErrMoved, to, s.path(movedFile))
}

func (s *dirStore) MarkMoved(to string) (undo func() error, err error) {
	undo = func() error { return cmp.Or(s.fs.Remove(s.path(movedFile)), s.fs.SyncDir(s.dir)) }
	err = vfs.WriteFile(s.fs, s.path(movedFile), os.O_EXCL, []byte(to), true)
	if errors.Is(err, fs.ErrExist) {
		return nil, cmp.Or(s.Moved(), err)
	}
	if err = cmp.Or(err, s.fs.SyncDir(s.dir)); err != nil {
		_ = undo() // the file may not exist
		return nil, fmt.Errorf("cannot mark the source as moved: %w", err)
	}
	return undo, nil
}
