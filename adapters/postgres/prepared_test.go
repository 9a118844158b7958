package postgres

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/effect-ledger/effect"
)

func TestOnlyASessionOfItsOwnKeepsAStatement(t *testing.T) {
	r := newRig(t)
	for n, c := range []struct {
		name, dsn string
		want      int
	}{
		{"direct", r.dsn, 1},
		{"turned off", r.dsn + "&default_query_exec_mode=cache_describe", 0},
		{"PgBouncer", r.server.Via(r.server.Bouncer(t), r.dsn), 0},
	} {
		pool, err := pgxpool.New(r.ctx, c.dsn+"&pool_max_conns=1")
		r.ok(err)
		t.Cleanup(pool.Close)
		l := r.keep(OpenPool(r.ctx, pool, r.cfg))
		r.do(l, n, nil, 1)
		held, err := pool.Acquire(r.ctx)
		r.ok(err)
		var kept int
		err = conn{held}.row(r.ctx, `SELECT count(*) FROM pg_prepared_statements`).Scan(&kept)
		direct := held.Conn().PgConn().CustomData()[directKey]
		held.Release()
		r.check(err == nil && kept == c.want && direct == (c.want == 1), "%s: %d statements, direct is %v: %v", c.name, kept, direct, err)
	}
}

// pgx gets over a session that has lost its statements, so a program may reset one.
func TestACommitOutlivesItsStatement(t *testing.T) {
	r := newRig(t)
	for n, reset := range []string{`DISCARD ALL`, `DEALLOCATE ALL`} {
		pool, err := pgxpool.New(r.ctx, r.dsn+"&pool_max_conns=1")
		r.ok(err)
		t.Cleanup(pool.Close)
		l := r.keep(OpenPool(r.ctx, pool, r.cfg, patient))
		_, err = l.Do(r.ctx, spec(n), func(ctx context.Context, id effect.ID) error {
			r.ok(errorOf(pool.Exec(ctx, reset)))
			return r.send(ctx, id)
		})
		r.ok(err)
		r.holds(l, n, "intent completed")
		r.do(l, n+10, nil, 1)
	}
}
