package postgres

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/binary"
	"fmt"

	"github.com/effect-ledger/effect/internal/store"
)

//go:embed schema.sql
var schemaSQL string

const (
	schemaVersion = 1
	// schemaLock is the advisory lock of whoever creates the schema.
	schemaLock int64 = 0x6566666563740001
)

// ledgerID keys a scope's rows, and is the advisory lock of whoever creates them.
func ledgerID(s store.Scope) int64 {
	sum := sha256.Sum256([]byte(s.Tenant + "\x00" + s.Project + "\x00" + s.Subsystem))
	return int64(binary.BigEndian.Uint64(sum[:]) >> 1)
}

// hasSchema refuses a version that this release does not know.
func hasSchema(ctx context.Context, c conn) (bool, error) {
	// Not to_regclass, whose cache can miss what a rival has just created.
	var found bool
	err := c.row(ctx, `SELECT EXISTS (SELECT FROM pg_catalog.pg_tables WHERE schemaname = 'effect_ledger' AND tablename = 'version')`).Scan(&found)
	if !found || err != nil {
		return false, err
	}
	var version int
	if err = c.row(ctx, `SELECT coalesce(max(version), 0) FROM effect_ledger.version`).Scan(&version); err == nil && version != schemaVersion {
		err = fmt.Errorf("the database's schema effect_ledger has version %d, and this release knows only version %d; upgrade this program", version, schemaVersion)
	}
	return true, err
}

func (db *database) ensureSchema(ctx context.Context) error {
	return db.transact(ctx, func(c conn) error {
		if _, err := c.exec(ctx, `SELECT pg_advisory_xact_lock($1)`, schemaLock); err != nil {
			return err
		}
		if found, err := hasSchema(ctx, c); found || err != nil {
			return err
		}
		// IF NOT EXISTS would ask for a right that a role which was given an
		// empty schema does not have.
		_, err := c.exec(ctx, `DO $$ BEGIN
			IF NOT EXISTS (SELECT FROM pg_catalog.pg_namespace WHERE nspname = 'effect_ledger') THEN CREATE SCHEMA effect_ledger; END IF;
		END $$;`+schemaSQL)
		return err
	})
}

// hasLedger tells a ledger, no ledger, and a ledger that has lost its keyring apart.
func (s *pgStore) hasLedger(ctx context.Context, c conn) (bool, error) {
	if found, err := hasSchema(ctx, c); !found || err != nil {
		return false, err
	}
	var found, remains bool
	err := c.row(ctx, `SELECT EXISTS (SELECT FROM effect_ledger.ledgers WHERE id = $1),
		EXISTS (SELECT FROM effect_ledger.writers WHERE ledger = $1) OR EXISTS (SELECT FROM effect_ledger.records WHERE ledger = $1)`, s.id).Scan(&found, &remains)
	if err == nil && !found && remains {
		err = errKeyringMissing
	}
	return found, err
}

var errKeyringMissing = store.Damaged("keyring-missing", "the ledger's row in effect_ledger.ledgers is gone")

// create starts the ledger unless there is one. fill may add to it, in the same
// transaction.
func (s *pgStore) create(ctx context.Context, keyring func() ([]byte, error), fill func(conn) error) (created bool, err error) {
	if err := s.db.ensureSchema(ctx); err != nil {
		return false, err
	}
	err = s.db.transact(ctx, func(c conn) error {
		if _, err := c.exec(ctx, `SELECT pg_advisory_xact_lock($1)`, s.id); err != nil {
			return err
		}
		if found, err := s.hasLedger(ctx, c); found || err != nil {
			return err
		}
		first, err := keyring()
		if err != nil {
			return err
		}
		scope := s.opts.Scope
		_, err = c.exec(ctx, `INSERT INTO effect_ledger.ledgers (id, tenant, project, subsystem, keyring) VALUES ($1, $2, $3, $4, $5)`,
			s.id, scope.Tenant, scope.Project, scope.Subsystem, first)
		if created = true; err != nil || fill == nil {
			return err
		}
		return fill(c)
	})
	return created, err
}
