package postgres

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/effect-ledger/effect/internal/store"
)

var errLeaseLost = errors.New("this process could not renew its lease in the database in time")

// A lease is what a store holds its writer, its locks and all its flights by, so
// one renewal keeps them all. Once lost it stays lost, and the store starts another.
//
// The database's clock decides when others may take over. This side counts from
// before each renewal was sent, and so gives up no later than that.
type lease struct {
	id       int64
	writer   string
	deadline atomic.Pointer[time.Time]
	ctx      context.Context
	lose     context.CancelFunc
}

// err reads the clock itself: after a pause, the timer may not have fired yet.
func (l *lease) err() error {
	if !time.Now().Before(*l.deadline.Load()) {
		l.lose()
	}
	if l.ctx.Err() != nil {
		return errLeaseLost
	}
	return nil
}

// liveLease returns the store's lease, and starts one if the last is lost.
func (s *pgStore) liveLease(ctx context.Context) (*lease, error) {
	if err := s.writable(); err != nil {
		return nil, err
	}
	if l := s.current.Load(); l.err() == nil {
		return l, nil
	}
	select {
	case s.entering <- struct{}{}:
		defer func() { <-s.entering }()
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(2 * briefly):
		return nil, errLeaseLost
	}
	l := s.current.Load()
	if err := s.writable(); err != nil || l.err() == nil {
		return l, err
	}
	s.leave(l.id)
	return s.enter(ctx, l.writer, true)
}

// enter starts a lease, on writer if that is free. If Config.Writer is taken it
// returns nil, or with share goes on beside the taker: each commit is conditional
// on the segment's end, so sharing a writer costs only time.
func (s *pgStore) enter(ctx context.Context, writer string, share bool) (*lease, error) {
	l := &lease{id: randomID(), writer: writer}
	var taken *string
	err := s.try(ctx, func(ctx context.Context) error {
		l.deadline.Store(new(time.Now().Add(s.lease)))
		return conn{s.db.leases}.row(ctx, `SELECT effect_ledger.enter($1, $2, $3, $4, $5)`, s.id, l.id, s.lease, writer, s.opts.Writer == "").Scan(&taken)
	})
	switch e, _ := errors.AsType[*pgconn.PgError](err); {
	case e != nil && e.Code == ledgerMoved:
		return nil, s.moved(e.Message)
	case err != nil:
		return nil, err
	case taken != nil:
		l.writer = *taken
	case !share:
		s.leave(l.id)
		return nil, nil
	}
	l.ctx, l.lose = context.WithCancel(context.Background())
	s.current.Store(l)
	s.renewers.Go(func() { s.renew(l) })
	return l, nil
}

// ledgerMoved is the SQLSTATE with which effect_ledger.enter refuses.
const ledgerMoved = "55000"

func (s *pgStore) moved(to string) error {
	return fmt.Errorf("%w to %.300q, and writing here could repeat its effects; use that one, or, only if nothing has written there, "+
		"run UPDATE effect_ledger.ledgers SET moved_to = NULL WHERE id = %d", store.ErrMoved, to, s.id)
}

// leave ends a lease early. If that fails, the lease expires.
func (s *pgStore) leave(id int64) {
	ctx, cancel := context.WithTimeout(context.Background(), briefly)
	defer cancel()
	_, _ = conn{s.db.leases}.exec(ctx, `DELETE FROM effect_ledger.leases WHERE id = $1`, id)
}

func (s *pgStore) renew(l *lease) {
	expiry := time.AfterFunc(time.Until(*l.deadline.Load()), l.lose)
	defer expiry.Stop()
	for pause := s.lease / 4; ; {
		select {
		case <-time.After(pause):
		case <-l.ctx.Done():
			return
		}
		deadline := time.Now().Add(s.lease)
		ctx, cancel := context.WithTimeout(l.ctx, s.lease/2)
		renewed, err := conn{s.db.leases}.exec(ctx,
			`UPDATE effect_ledger.leases SET expires = clock_timestamp() + $2 WHERE id = $1 AND expires > clock_timestamp()`, l.id, s.lease)
		cancel()
		switch {
		case err != nil:
			pause = s.lease / 32
		case renewed == 0 || l.err() != nil:
			// An answer after the deadline may follow a rival's finding it expired.
			l.lose()
		default:
			l.deadline.Store(&deadline)
			expiry.Reset(time.Until(deadline))
			pause = s.lease / 4
		}
	}
}

// poll calls take until it has what it names, for up to lockTimeout.
func poll(ctx context.Context, what string, take func() (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	var pause backoff.BackOff
	for {
		if taken, err := take(); taken || err != nil {
			return err
		}
		if !wait(ctx, &pause) {
			return fmt.Errorf("%w: another process or call has %s", store.ErrLockTimeout, what)
		}
	}
}

// A namedLock is this process's half of a row of effect_ledger.locks: the lease
// that it is held by, or nil.
type namedLock struct{ atomic.Pointer[lease] }

func (s *pgStore) Lock(ctx context.Context, name string) (unlock func(), err error) {
	lock := s.locks[name]
	err = poll(ctx, "the "+name+" lock", func() (bool, error) {
		l, err := s.liveLease(ctx)
		if err != nil || !lock.CompareAndSwap(nil, l) {
			return false, err
		}
		unlock = func() {
			defer lock.Store(nil)
			err := s.db.try(l.ctx, s.lease, func(ctx context.Context) error {
				_, err := s.db.exec(ctx, `DELETE FROM effect_ledger.locks WHERE ledger = $1 AND name = $2 AND holder = $3`, s.id, name, l.id)
				return err
			})
			if err != nil {
				l.lose() // or the lock would be held for as long as this process lives
			}
		}
		var taken int64
		err = s.try(ctx, func(ctx context.Context) (err error) {
			taken, err = s.db.exec(ctx, `INSERT INTO effect_ledger.locks AS l VALUES ($1, $2, $3)
				ON CONFLICT (ledger, name) DO UPDATE SET holder = $3 WHERE l.holder = $3 OR NOT effect_ledger.live(l.holder)`, s.id, name, l.id)
			return err
		})
		if err != nil {
			unlock() // it may have been taken
		} else if taken == 0 {
			lock.Store(nil)
		}
		return taken > 0, err
	})
	if err != nil {
		return nil, err
	}
	return unlock, nil
}

// fenced runs fn in a transaction that commits only if this store has not lost
// the named lock, so that a process which wakes from a pause undoes nobody's work.
func (s *pgStore) fenced(ctx context.Context, name string, fn func(conn) error) error {
	if err := s.writable(); err != nil {
		return err
	}
	l := s.locks[name].Load()
	return s.db.transact(ctx, func(c conn) error {
		if l != nil {
			// The row lock keeps the next holder waiting until this transaction ends.
			held, err := c.exec(ctx, `SELECT FROM effect_ledger.locks WHERE ledger = $1 AND name = $2 AND holder = $3 FOR SHARE`, s.id, name, l.id)
			if err != nil {
				return err
			} else if held == 0 || l.err() != nil {
				return errLeaseLost
			}
		}
		return fn(c)
	})
}
