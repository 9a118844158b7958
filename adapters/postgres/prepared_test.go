package postgres

import (
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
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
