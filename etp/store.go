package etp

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/etp/internal/dialect"
	"github.com/effect-ledger/effect/internal/store"
)

// StoreConfig is how a [Store] is opened.
type StoreConfig struct {
	// Create starts a store where there is none. Without it that is an error, so
	// that a missing volume is not taken for a store in which nothing has run.
	Create bool
	// Clock replaces the trusted time: the host's, or the PostgreSQL server's.
	Clock func() time.Time
}

// A Store holds tasks and transactions, and is the authority on both. Each of
// its writes is durable and atomic. It is safe for concurrent use, also by
// several processes. Open one with package sqlite or postgres.
type Store struct {
	db         *sql.DB
	dialect    dialect.Dialect
	clock      func() time.Time
	selectMeta string
	// Only an embedded database has these.
	prepared statementSet
	writer   *writer
	writes   store.Group[*write]
}

// OpenStore is for this module's drivers. It owns db from then on.
func OpenStore(ctx context.Context, db *sql.DB, d dialect.Dialect, cfg StoreConfig) (*Store, error) {
	s := &Store{db: db, dialect: d, clock: cfg.Clock}
	s.selectMeta = "SELECT clock_ms, policy_epoch, configuration_epoch, " + d.Now + " FROM etp_meta"
	s.writes = store.Group[*write]{Run: s.commit, Max: 128}
	err := s.checkSchema(ctx, cfg.Create)
	queries := append([]string{s.selectMeta}, statements...)
	if err == nil && d.Begin != "" {
		if s.prepared, err = prepare(ctx, db.PrepareContext, queries); err == nil {
			s.writer, err = openWriter(ctx, db, d.Begin, queries)
		}
	}
	if err != nil {
		_ = db.Close() // nothing was written that this could lose
		return nil, storeError(err)
	}
	return s, nil
}

// Close releases the database. Close the ledger first, which waits for effects
// in flight.
func (s *Store) Close() error {
	var err error
	if s.writer != nil {
		err = s.writer.close()
	}
	return storeError(errors.Join(err, s.db.Close()))
}

// A conn reads the store, or is a transaction under its write lock. It keeps the
// first error of the database, after which it does nothing and finds nothing.
type conn struct {
	s   *Store
	ctx context.Context
	tx  *sql.Tx
	err error
	// prepared has every query, or is nil.
	prepared statementSet

	// Set by readMeta. now is negative if there is no trusted time.
	now, highWater int64
	epochs         Epochs

	// expected is the row that the current write's caller saw last, if any.
	expected *row

	// The snapshot that was used last, which a claim and its marker ask for again.
	snapshotKey  string
	lastSnapshot Snapshot
}

func (c *conn) exec(query string, args ...any) (rows int64) {
	if c.err != nil {
		return 0
	}
	var result sql.Result
	var err error
	if stmt := c.prepared[query]; stmt != nil {
		result, err = stmt.ExecContext(c.ctx, args...)
	} else {
		result, err = c.tx.ExecContext(c.ctx, query, args...)
	}
	if err == nil {
		rows, err = result.RowsAffected()
	}
	c.err = storeError(err)
	return rows
}

// each scans every row into dest, and then calls row.
func (c *conn) each(query string, args []any, row func(), dest ...any) {
	if c.err != nil {
		return
	}
	var rows *sql.Rows
	var err error
	switch stmt := c.prepared[query]; {
	case stmt != nil:
		rows, err = stmt.QueryContext(c.ctx, args...)
	case c.tx != nil:
		rows, err = c.tx.QueryContext(c.ctx, query, args...)
	default:
		rows, err = c.s.db.QueryContext(c.ctx, query, args...)
	}
	if err == nil {
		defer rows.Close()
		for err == nil && rows.Next() {
			if err = rows.Scan(dest...); err == nil {
				row()
			}
		}
		err = cmp.Or(err, rows.Err())
	}
	c.err = storeError(err)
}

func (c *conn) scan(query string, args []any, dest ...any) (found bool) {
	c.each(query, args, func() { found = true }, dest...)
	return found && c.err == nil
}

func (c *conn) readMeta() {
	var server sql.NullInt64
	switch found := c.scan(c.s.selectMeta, nil, &c.highWater, &c.epochs.Policy, &c.epochs.Configuration, &server); {
	case !found:
		c.err = cmp.Or(c.err, damaged("the table etp_meta is empty"))
	case server.Valid && c.s.clock == nil:
		c.now = server.Int64
	default:
		c.now = c.s.localNow()
	}
}

// read runs fn outside any lock. An error of the database outranks fn's, which
// may rest on a row that was not read.
func read[T any](ctx context.Context, s *Store, fn func(*conn) (T, error)) (T, error) {
	c := &conn{s: s, ctx: ctx, prepared: s.prepared}
	if s.dialect.Timeout == 0 {
		// An embedded database waits for nothing, and would start a goroutine for
		// each query to watch ctx.
		c.ctx, c.err = context.Background(), storeError(ctx.Err())
	}
	c.readMeta()
	v, err := fn(c)
	if c.err != nil {
		var zero T
		return zero, c.err
	}
	return v, err
}

func (s *Store) now(ctx context.Context) (int64, error) {
	if s.writer != nil {
		return s.localNow(), nil
	}
	return read(ctx, s, func(c *conn) (int64, error) { return c.now, nil })
}

func (s *Store) localNow() int64 {
	if s.clock != nil {
		return s.clock().UnixMilli()
	}
	return time.Now().UnixMilli()
}

type write struct {
	fn  func(*conn) error
	err error
}

// write runs fn under the store's one write lock, and returns once its changes
// are durable. Concurrent writes share a commit, and an error from fn undoes
// nothing: fn refuses before it writes. ctx cannot abandon a write halfway, so
// the caller always learns what became of it.
func (s *Store) write(ctx context.Context, fn func(*conn) error) error {
	if err := ctx.Err(); err != nil {
		return storeError(err)
	}
	w := &write{fn, errNotCommitted}
	s.writes.Do(w)
	return w.err
}

var errNotCommitted = storeError(errors.New("the commit was interrupted"))

func (s *Store) commit(batch []*write) {
	ctx := context.Background()
	if s.dialect.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.dialect.Timeout)
		defer cancel()
	}
	refusals := make([]error, len(batch))
	run := func(c *conn) {
		// The time is read under the lock, so it cannot be behind an earlier writer's.
		c.readMeta()
		mark := c.highWater
		for i, w := range batch {
			if c.err == nil {
				refusals[i] = w.fn(c)
			}
		}
		if c.highWater != mark {
			c.exec(updateClock, c.highWater)
		}
	}
	var err error
	if s.writer != nil {
		err = s.writer.transact(&conn{s: s, ctx: ctx}, run)
	} else {
		err = s.transact(ctx, s.dialect.Lock, run)
	}
	for i, w := range batch {
		w.err = cmp.Or(err, refusals[i])
	}
}

func (s *Store) transact(ctx context.Context, lock string, fn func(*conn)) error {
	tx, err := s.db.BeginTx(ctx, &sql.TxOptions{Isolation: s.dialect.Isolation})
	if err != nil {
		return storeError(err)
	}
	defer tx.Rollback() //nolint:errcheck // it follows a commit, or the error that is returned
	c := &conn{s: s, ctx: ctx, tx: tx}
	if lock != "" {
		c.exec(lock)
	}
	if fn(c); c.err != nil {
		return c.err
	}
	return storeError(tx.Commit())
}

// Epochs number the versions of the host's policy and configuration.
type Epochs struct{ Policy, Configuration int64 }

func (e Epochs) behind(other Epochs) bool {
	return e.Policy < other.Policy || e.Configuration < other.Configuration
}

// SetEpochs records that policy or configuration has changed. No task that was
// committed under earlier epochs can dispatch again until it is committed anew.
// Both start at zero, and neither may fall.
func (s *Store) SetEpochs(ctx context.Context, e Epochs) error {
	if err := cmp.Or(checkInteger("the policy epoch", e.Policy), checkInteger("the configuration epoch", e.Configuration)); err != nil {
		return err
	}
	return s.write(ctx, func(c *conn) error {
		if e.behind(c.epochs) {
			return conflict("epoch_rollback", "the epochs are already %d and %d", c.epochs.Policy, c.epochs.Configuration)
		}
		c.epochs = e
		c.exec(updateEpochs, e.Policy, e.Configuration)
		return nil
	})
}

// tick raises the clock's high-water mark, whatever becomes of the caller.
func (c *conn) tick() error {
	switch {
	case checkInteger("", c.now) != nil:
		return newError(effect.ErrUnavailable, "clock_unavailable", "the clock gives no usable time")
	case c.now < c.highWater:
		return notNow("clock_rollback", "the clock is %v behind the store's last claim; try again when it has caught up", time.Duration(c.highWater-c.now)*time.Millisecond)
	}
	c.highWater = c.now
	return nil
}
