package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/internal/dirstore"
	"github.com/effect-ledger/effect/internal/store"
)

// A source is a verified ledger that is being copied. The copy has the records
// that the report counts.
type source struct {
	store.Store
	opts store.Options
	// cfg opens the copy for verifying. It has no sink, which a source that is
	// live may have taken past the copy.
	cfg            effect.Config
	report         effect.Report
	lastCheckpoint int64
	keyring        []byte
}

// copyFrom opens a ledger read-only, verifies it, and hands it to write. A copy
// of a damaged ledger could look sound, since its index is made anew.
func copyFrom(ctx context.Context, open store.Opener, cfg effect.Config, usable func(*source) error, write func(*source) error) (effect.Report, error) {
	cfg.Key, cfg.Create, cfg.Writer = nil, false, ""
	src := &source{cfg: cfg}
	src.cfg.Sink = nil
	l, err := effect.OpenStore(ctx, func(ctx context.Context, opts store.Options) (_ store.Store, err error) {
		src.opts = opts
		src.Store, err = open(ctx, opts)
		return src.Store, err
	}, cfg)
	if err != nil {
		return effect.Report{}, err
	}
	defer l.Close()
	// In this order each thing is at least as new as what refers to it.
	if err = usable(src); err == nil {
		src.lastCheckpoint, err = src.LastCheckpoint(ctx)
	}
	if err == nil {
		src.report, err = l.Verify(ctx)
	}
	if err == nil {
		src.keyring, err = src.Keyring(ctx)
	}
	if err == nil {
		err = write(src)
	}
	if errors.Is(err, store.ErrMoved) {
		err = conflict("source-moved", "%v", err)
	}
	return src.report, classified(err)
}

var errLive = conflict("source-in-use", "a process has the source open for writing, or has just written to it, and an effect that the copy lacks would run again; stop its writers first")

// stillMoved is the error of a copy that failed and has left its source marked.
func stillMoved(err error) error {
	return fmt.Errorf("%w; the source may be marked as moved, and opening it for writing then says how to undo that", err)
}

// unchanged requires the source to be as it was when it was verified.
func (src *source) unchanged(ctx context.Context) error {
	snap, err := src.Snapshot(ctx)
	if err != nil {
		return err
	}
	defer snap.Close()
	counts := map[string]int64{}
	for _, head := range src.report.Writers {
		counts[head.Writer] = head.Count
	}
	for _, writer := range snap.Writers() {
		for _, err := range snap.Scan(writer, counts[writer]) {
			return cmp.Or(err, errLive)
		}
	}
	if !slices.Equal(snap.Keyring(), src.keyring) {
		return errLive
	}
	return nil
}

// check verifies the copy, and requires its chains to end where the source's do.
func (src *source) check(ctx context.Context, open store.Opener) error {
	l, err := effect.OpenStore(ctx, open, src.cfg)
	if err != nil {
		return err
	}
	defer l.Close()
	report, err := l.Verify(ctx)
	if err == nil && !slices.Equal(report.Writers, src.report.Writers) {
		err = store.Damaged("segment-truncated", "the copy does not end with the same records as its source")
	}
	return err
}

// stored yields those of the named blobs that exist.
func (src *source) stored(ctx context.Context, names iter.Seq2[store.Class, string]) iter.Seq2[dirstore.Blob, error] {
	return func(yield func(dirstore.Blob, error) bool) {
		for class, name := range names {
			data, err := src.Get(ctx, class, name)
			if !errors.Is(err, fs.ErrNotExist) && !yield(dirstore.Blob{Class: class, Name: name, Data: data}, err) {
				return
			}
		}
	}
}

func (src *source) checkpointNames(yield func(store.Class, string) bool) {
	for n := range src.lastCheckpoint + 1 {
		if name := strconv.FormatInt(n, 10); !yield(store.Checkpoints, name) || !yield(store.Cosignatures, name) {
			return
		}
	}
}

// directory is the root that dir names.
func directory(dir string) (string, error) {
	root, err := filepath.Abs(dir)
	if dir == "" || err != nil {
		return "", classified(invalid("invalid-root", "dir must name the directory that holds the ledger"))
	}
	return root, nil
}
