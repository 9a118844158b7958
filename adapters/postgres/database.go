package postgres

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// tripTimeout bounds one statement, since a dead peer may never answer.
	tripTimeout = 15 * time.Second
	// briefly is how long to retry what the caller can ask for again. It gets
	// past pooled connections that a restart has closed.
	briefly = time.Second
)

// A querier is a pool or a transaction.
type querier interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
	CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, rows pgx.CopyFromSource) (int64, error)
}

// A conn runs statements without naming them, and so keeps no state on the
// server between transactions, as a pooler in transaction mode requires.
type conn struct{ q querier }

func unnamed(args []any) []any { return append([]any{pgx.QueryExecModeCacheDescribe}, args...) }

// exec returns the count of rows that the statement touched.
func (c conn) exec(ctx context.Context, sql string, args ...any) (int64, error) {
	tag, err := c.q.Exec(ctx, sql, unnamed(args)...)
	return tag.RowsAffected(), err
}

func (c conn) row(ctx context.Context, sql string, args ...any) pgx.Row {
	return c.q.QueryRow(ctx, sql, unnamed(args)...)
}

// query leaves its error to the rows.
func (c conn) query(ctx context.Context, sql string, args ...any) pgx.Rows {
	rows, _ := c.q.Query(ctx, sql, unnamed(args)...)
	return rows
}

// A database has three pools, so that neither a lease nor a commit waits for a
// connection behind work that takes long.
type database struct {
	conn
	main, leases, snapshots *pgxpool.Pool
	owned                   []*pgxpool.Pool
}

// newDatabase makes its own main pool if it is given none. It does not connect yet.
func newDatabase(config *pgxpool.Config, main *pgxpool.Pool) (*database, error) {
	db := &database{}
	if config.ConnConfig.DescriptionCacheCapacity > 0 { // or the pool cannot run unnamed statements
		db.main = main
	}
	for pool, size := range map[**pgxpool.Pool]int32{&db.main: config.MaxConns, &db.leases: 1, &db.snapshots: 2} {
		if *pool != nil {
			continue
		}
		c := config.Copy()
		c.MaxConns, c.MinConns, c.MinIdleConns = size, 0, 0
		c.ConnConfig.DescriptionCacheCapacity = max(c.ConnConfig.DescriptionCacheCapacity, 64)
		if c.ConnConfig.ConnectTimeout == 0 {
			c.ConnConfig.ConnectTimeout = tripTimeout
		}
		var err error
		if *pool, err = pgxpool.NewWithConfig(context.Background(), c); err != nil {
			db.close()
			return nil, err
		}
		db.owned = append(db.owned, *pool)
	}
	db.conn = conn{db.main}
	return db, nil
}

// place names the database, with no credentials.
func (db *database) place() string {
	c := db.main.Config().ConnConfig
	return fmt.Sprintf("database %s on %s:%d", c.Database, c.Host, c.Port)
}

func (db *database) close() {
	for _, pool := range db.owned {
		pool.Close()
	}
}

// transact runs fn in a transaction whose statements each see all that has been
// committed, whatever the server's default. The server ends it if this process
// goes silent, so that its locks do not stop the other replicas for good.
func (db *database) transact(ctx context.Context, fn func(conn) error) error {
	const begin = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '60s'"
	committing := false
	err := pgx.BeginTxFunc(ctx, db.main, pgx.TxOptions{BeginQuery: begin}, func(tx pgx.Tx) error {
		err := fn(conn{tx})
		committing = err == nil
		return err
	})
	if err != nil && committing && !rolledBack(err) {
		return fmt.Errorf("%w: %w", errInDoubt, err)
	}
	return err
}

var errInDoubt = errors.New("the database did not say whether it committed")

// try runs fn, which must be safe to repeat, until it gets an answer from the
// server or patience is spent.
func (db *database) try(ctx context.Context, patience time.Duration, fn func(context.Context) error) error {
	var pause backoff.BackOff
	for start := time.Now(); ; {
		err := db.trip(ctx, fn)
		if !transient(err) || time.Since(start) > patience || !wait(ctx, &pause) {
			return err
		}
	}
}

func (db *database) trip(ctx context.Context, fn func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, tripTimeout)
	defer cancel()
	err := fn(ctx)
	if sqlState(err) == readOnlyTransaction && db.main != nil {
		// After a failover, open connections still lead to the old primary.
		for _, pool := range []*pgxpool.Pool{db.main, db.leases} {
			pool.Reset()
		}
	}
	return err
}

// wait sleeps a little longer each time, and reports whether ctx is still live.
func wait(ctx context.Context, pause *backoff.BackOff) bool {
	if *pause == nil {
		*pause = backoff.NewExponentialBackOff(backoff.WithInitialInterval(time.Millisecond), backoff.WithMultiplier(2),
			backoff.WithMaxInterval(200*time.Millisecond), backoff.WithMaxElapsedTime(0))
	}
	select {
	case <-time.After((*pause).NextBackOff()):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

const readOnlyTransaction = "25006"

func sqlState(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}

// transient reports an error that a later attempt may not meet.
func transient(err error) bool {
	if err == nil {
		return false
	}
	if state := sqlState(err); state != "" {
		// Connection, rollback, too many connections, lock time-out, shutdown.
		return slices.ContainsFunc([]string{"08", "40", "53300", "55P03", "57", readOnlyTransaction}, func(class string) bool {
			return strings.HasPrefix(state, class)
		})
	}
	_, network := errors.AsType[net.Error](err)
	return network || pgconn.SafeToRetry(err) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) || errors.Is(err, errContended)
}

// rolledBack reports an error that proves its statement had no effect. A fatal
// one proves nothing: a shutdown or a pooler can raise it after the commit.
func rolledBack(err error) bool {
	e, ok := errors.AsType[*pgconn.PgError](err)
	return ok && e.SeverityUnlocalized == "ERROR" && !strings.HasPrefix(e.Code, "08") && !strings.HasPrefix(e.Code, "57")
}
