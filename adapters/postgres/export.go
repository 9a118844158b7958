package postgres

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/internal/dirstore"
	"github.com/effect-ledger/effect/internal/store"
	"github.com/effect-ledger/effect/internal/vfs"
)

// An ExportOption adjusts [Export].
type ExportOption func(*exporter)

// WhileLive lets [Export] run beside writers, for a copy that is only to be read,
// as by an auditor. That copy lacks later effects, and would run them again, so it
// is the one that is marked as moved. The right to read the source is enough.
func WhileLive() ExportOption { return func(ex *exporter) { ex.live = true } }

type exporter struct {
	*pgStore
	live bool
}

// Export is [Import] the other way, from a database into dir. The copy is the
// contract's layout, and appears whole or not at all.
//
// It is [effect.ErrConflict] if dir already has the subsystem, or, without
// [WhileLive], if a replica has the ledger open for writing or it has moved.
func Export(ctx context.Context, dsn, dir string, cfg effect.Config, opts ...ExportOption) (effect.Report, error) {
	ex := &exporter{}
	for _, opt := range opts {
		opt(ex)
	}
	root, err := directory(dir)
	if err != nil {
		return effect.Report{}, err
	}
	usable := func(src *source) error {
		if ex.pgStore = src.Store.(*pgStore); ex.live {
			return nil
		}
		return ex.try(ctx, func(ctx context.Context) error { return ex.idle(ctx, ex.db.conn) })
	}
	return copyFrom(ctx, opener(nil, func() (*database, error) { return connect(dsn) }), cfg, usable, func(src *source) error {
		snap, err := ex.Snapshot(ctx)
		if err != nil {
			return err
		}
		defer snap.Close()
		contents, err := ex.contents(ctx, src, snap.(*snapshot))
		if err != nil {
			return err
		}
		if ex.live {
			contents.MovedTo = ex.db.place()
		}
		var marked, checked bool
		err = dirstore.Restore(ctx, root, src.opts, contents, func(staged string) error {
			snap.Close()
			if err := src.check(ctx, dirstore.Opener(vfs.OS, staged)); err != nil || ex.live {
				return err
			}
			// Before the copy is in place, so that no crash leaves two ledgers that take writes.
			err := ex.markMoved(ctx, root)
			if marked = err == nil; marked {
				err = src.unchanged(ctx)
			}
			checked = err == nil
			return err
		})
		mayBeInPlace := checked && !errors.Is(err, dirstore.ErrOccupied)
		if errors.Is(err, errInDoubt) || err != nil && marked && (mayBeInPlace || ex.unmark(ctx) != nil) {
			return stillMoved(err)
		}
		if errors.Is(err, dirstore.ErrOccupied) {
			return conflict("ledger-exists", "%s already has effects/%s, and a copy replaces nothing; name another directory", root, src.opts.Scope.Subsystem)
		}
		return err
	})
}

// idle requires a ledger that has not moved, and that no replica has open.
func (ex *exporter) idle(ctx context.Context, c conn) error {
	var to *string
	var live bool
	err := c.row(ctx, `SELECT moved_to, EXISTS (SELECT FROM effect_ledger.leases WHERE ledger = $1 AND expires > clock_timestamp())
		FROM effect_ledger.ledgers WHERE id = $1`, ex.id).Scan(&to, &live)
	if to != nil {
		return ex.moved(*to)
	} else if live {
		return errLive
	}
	return err
}

func (ex *exporter) markMoved(ctx context.Context, root string) error {
	return ex.db.transact(ctx, func(c conn) error {
		// The first lock shuts out new leases. The delete waits for a renewal under way.
		_, lockErr := c.exec(ctx, `SELECT FROM effect_ledger.ledgers WHERE id = $1 FOR UPDATE`, ex.id)
		_, err := c.exec(ctx, `DELETE FROM effect_ledger.leases WHERE ledger = $1 AND expires <= clock_timestamp()`, ex.id)
		if err = cmp.Or(lockErr, err, ex.idle(ctx, c)); err == nil {
			_, err = c.exec(ctx, `UPDATE effect_ledger.ledgers SET moved_to = $2 WHERE id = $1`, ex.id, "directory "+strings.ToValidUTF8(root, "?"))
		}
		return err
	})
}

func (ex *exporter) unmark(ctx context.Context) error {
	return ex.try(context.WithoutCancel(ctx), func(ctx context.Context) error {
		_, err := ex.db.exec(ctx, `UPDATE effect_ledger.ledgers SET moved_to = NULL WHERE id = $1`, ex.id)
		return err
	})
}

func (ex *exporter) contents(ctx context.Context, src *source, snap *snapshot) (dirstore.Contents, error) {
	contents := dirstore.Contents{
		Keyring: snap.keyring,
		Lines:   func(h store.Head) iter.Seq2[store.Line, error] { return snap.Scan(h.Writer, 0) },
		Blobs: func(yield func(dirstore.Blob, error) bool) {
			for b, err := range src.stored(ctx, src.checkpointNames) {
				if !yield(b, err) {
					return
				}
			}
			ex.sidecars(ctx, snap.c, yield)
		},
	}
	for _, h := range src.report.Writers {
		// The snapshot is newer than the report, and may have more.
		contents.Heads, snap.counts[h.Writer] = append(contents.Heads, store.Head{Writer: h.Writer, Count: h.Count, Hash: h.HeadHash}), h.Count
	}
	// Only another implementation writes a second intent or outcome.
	var line []byte
	rows := snap.c.query(ctx, `SELECT unnest(ARRAY (SELECT line FROM effect_ledger.records w WHERE w.effect = l.effect AND w.claim IN (0, 1))) FROM (
		SELECT DISTINCT effect FROM effect_ledger.records WHERE ledger = $1 AND claim IS NULL AND phase <> 'reconciled') l`, ex.id)
	_, err := pgx.ForEachRow(rows, []any{&line}, func() error {
		m, err := ex.opts.Codec.Inspect(line)
		if m.Seq < snap.counts[m.Writer] {
			contents.Winners = append(contents.Winners, m)
		}
		return err
	})
	return contents, err
}

func (ex *exporter) sidecars(ctx context.Context, c conn, yield func(dirstore.Blob, error) bool) {
	rows := c.query(ctx, `SELECT class, name, data FROM effect_ledger.blobs WHERE ledger = $1 AND class IN ('results', 'expectations')`, ex.id)
	defer rows.Close()
	for rows.Next() {
		if !yield(pgx.RowToStructByPos[dirstore.Blob](rows)) {
			return
		}
	}
	if err := rows.Err(); err != nil {
		yield(dirstore.Blob{}, err)
	}
}
