// Package postgres keeps an ETP store in PostgreSQL, for executors on many
// hosts. Start with [Open].
//
// The tables are named etp_* and are in the connection's current schema. The
// server's clock is the store's, so the hosts' clocks need not agree.
package postgres

import (
	"context"
	"database/sql"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/effect-ledger/effect"
	"github.com/effect-ledger/effect/etp"
	"github.com/effect-ledger/effect/etp/internal/dialect"
)

// lock also makes the commit durable on a server that is set otherwise, and has
// the server drop a host that freezes while it holds the lock.
const lock = `SELECT set_config('idle_in_transaction_session_timeout', '15s', true),
	CASE WHEN current_setting('synchronous_commit') = 'off' THEN set_config('synchronous_commit', 'on', true) END
	FROM etp_meta FOR UPDATE`

// Open opens the store in the database that dsn names, as a URL or as
// keyword=value pairs. The PG* environment variables fill in what it leaves out.
func Open(ctx context.Context, dsn string, cfg etp.StoreConfig) (*etp.Store, error) {
	config, err := pgx.ParseConfig(dsn)
	if err != nil {
		// The driver's text may quote the password.
		return nil, &etp.Error{Code: "invalid_config", Class: effect.ErrInvalid, Message: "the PostgreSQL connection string does not parse", Cause: err}
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = 10 * time.Second
	}
	db := stdlib.OpenDB(*config)
	db.SetMaxOpenConns(8)
	db.SetMaxIdleConns(8)
	return etp.OpenStore(ctx, db, dialect.Dialect{
		Blob: "BYTEA", Exists: "SELECT count(*) FROM pg_tables WHERE tablename = 'etp_meta' AND schemaname = current_schema()",
		LockSchema: "SELECT pg_advisory_xact_lock(hashtext('etp_meta'))", Lock: lock, Isolation: sql.LevelReadCommitted,
		Now: "floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint", Timeout: time.Minute,
	}, cfg)
}
