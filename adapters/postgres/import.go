package postgres

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/internal/dirstore"
	"github.com/effect-ledger/effect/internal/store"
	"github.com/effect-ledger/effect/internal/vfs"
)

// Import copies the ledger of cfg.Scope from dir into a database, byte for byte:
// its records, keyring, checkpoints and stored results. It needs no key. It
// verifies the source and the copy, commits all or nothing, and returns the
// source's report.
//
// It is [effect.ErrConflict] if the database already has the scope, if a
// process has dir open for writing, or if dir has been copied before.
//
// Neither of the two would know what the other runs, so the source is marked as
// moved, and from then on opens only for reading. The error of any other open
// says where it went, and how to remove the mark.
func Import(ctx context.Context, dir, dsn string, cfg effect.Config) (effect.Report, error) {
	root, err := directory(dir)
	if err != nil {
		return effect.Report{}, err
	}
	db, err := connect(dsn)
	if err != nil {
		return effect.Report{}, classified(err)
	}
	defer db.close()
	idle := func(src *source) error {
		held, err := src.Locks().Held()
		if slices.ContainsFunc(held, func(l store.LockInfo) bool { return l.State != "dead" && l.State != "reused" }) {
			return errLive
		}
		return err
	}
	usable := func(src *source) error { return cmp.Or(src.Store.(dirstore.Mover).Moved(), idle(src)) }
	return copyFrom(ctx, dirstore.Opener(vfs.OS, root), cfg, usable, func(src *source) error {
		var unmark func() error
		created, err := newStore(db, defaults, src.opts).create(ctx, func() ([]byte, error) { return src.keyring, nil }, func(tx conn) error {
			s := newStore(&database{conn: tx}, defaults, src.opts)
			err := s.fill(ctx, src)
			if err == nil {
				err = src.check(ctx, func(context.Context, store.Options) (store.Store, error) { return s, nil })
			}
			if err == nil {
				// Before the commit, so that no crash leaves two ledgers that take writes.
				unmark, err = src.Store.(dirstore.Mover).MarkMoved(db.place())
			}
			return cmp.Or(idle(src), src.unchanged(ctx), err)
		})
		if err != nil && unmark != nil && (errors.Is(err, errInDoubt) || unmark() != nil) {
			return stillMoved(err)
		}
		if err == nil && !created {
			return conflict("ledger-exists", "the database already has a ledger of this scope, and a copy replaces nothing")
		}
		return err
	})
}

// copyChunk is about how many bytes a copy sends or reads at a time.
const copyChunk = 2 << 20

// An importer buffers the rows of a copy.
type importer struct {
	*pgStore
	records [][]any
	blobs   []dirstore.Blob
	size    int
}

func (s *pgStore) fill(ctx context.Context, src *source) error {
	im := &importer{pgStore: s}
	for h, err := range src.Histories(ctx, false) {
		var m store.Meta
		if err == nil {
			m, err = im.addRecords(h)
		}
		if err == nil {
			err = im.addBlobs(ctx, src.stored(ctx, func(yield func(store.Class, string) bool) {
				_ = yield(store.Results, m.Effect) && yield(store.Expectations, store.ExpectationName(m.Effect, m.PayloadDigest))
			}))
		}
		if err != nil {
			return err
		}
	}
	if err := im.addBlobs(ctx, src.stored(ctx, src.checkpointNames)); err != nil {
		return err
	}
	if err := im.flush(ctx, 0); err != nil {
		return err
	}
	for _, head := range src.report.Writers {
		_, err := s.db.exec(ctx, `INSERT INTO effect_ledger.writers (ledger, writer, count, hash) VALUES ($1, $2, $3, $4)`, s.id, head.Writer, head.Count, head.HeadHash)
		if err != nil {
			return err
		}
	}
	return s.deriveEffects(ctx, s.db.conn)
}

// addRecords returns the Meta of the intent that counts. Past dispatches but the
// first get no claim: a new dispatch has a higher number than any of them.
func (im *importer) addRecords(h store.History) (intent store.Meta, err error) {
	settled := false
	for ordinal, line := range h.Lines {
		m, err := im.opts.Codec.Inspect(line.Raw)
		if err != nil {
			return m, store.At(err, line.Writer, line.Seq)
		}
		var claim *int
		if role := store.RoleOf(m.Phase); role == store.RoleIntent && intent.Effect == "" {
			claim, intent = new(1), m
		} else if role == store.RoleOutcome && !settled {
			claim, settled = new(claimOutcome), true
		}
		im.records, im.size = append(im.records, []any{im.id, m.Seq, im.origin, ordinal, claim, m.Writer, m.Effect, m.Phase, line.Raw}), im.size+len(line.Raw)
	}
	return intent, nil
}

func (im *importer) addBlobs(ctx context.Context, blobs iter.Seq2[dirstore.Blob, error]) error {
	for b, err := range blobs {
		if err = cmp.Or(err, im.flush(ctx, copyChunk)); err != nil {
			return err
		}
		im.blobs, im.size = append(im.blobs, b), im.size+len(b.Data)
	}
	return im.flush(ctx, copyChunk)
}

// flush sends the rows if they come to atLeast bytes.
func (im *importer) flush(ctx context.Context, atLeast int) error {
	if im.size < atLeast {
		return nil
	}
	_, err := im.db.q.CopyFrom(ctx, pgx.Identifier{"effect_ledger", "records"},
		[]string{"ledger", "seq", "origin", "ordinal", "claim", "writer", "effect", "phase", "line"}, pgx.CopyFromRows(im.records))
	if err == nil {
		err = im.writeBlobs(ctx, im.db.conn, im.blobs)
	}
	im.records, im.blobs, im.size = im.records[:0], im.blobs[:0], 0
	return err
}
