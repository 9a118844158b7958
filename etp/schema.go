package etp

import (
	"context"
	"strings"

	"github.com/effect-ledger/effect"
)

// storeFormat changes only when an earlier release could misread the tables.
const storeFormat = 1

// No row is ever deleted: a spent grant's row is its tombstone. The unique keys
// repeat what the code checks under the write lock.
var schema = []string{
	// clock_ms is the high-water mark of claims and markers.
	`CREATE TABLE etp_meta (format BIGINT NOT NULL, clock_ms BIGINT NOT NULL, policy_epoch BIGINT NOT NULL, configuration_epoch BIGINT NOT NULL)`,
	`CREATE TABLE etp_tasks (task_id TEXT PRIMARY KEY, task TEXT NOT NULL, commitment TEXT NOT NULL, revoked BIGINT NOT NULL)`,
	// records is the bundle up to its receipt. state only serves to list: it is
	// derived again whenever a row is read.
	`CREATE TABLE etp_transactions (proposal_id TEXT PRIMARY KEY, action TEXT NOT NULL, generation BIGINT NOT NULL, task_id TEXT NOT NULL,
		state TEXT NOT NULL, records TEXT NOT NULL, progress TEXT NOT NULL, result BLOB, UNIQUE (action, generation))`,
	`CREATE INDEX etp_transactions_state ON etp_transactions (state)`,
	`CREATE TABLE etp_effects (proposal_id TEXT PRIMARY KEY, arguments BLOB, pre_state BLOB, resource_claim BLOB, expected_effect BLOB, body BLOB)`,
	`CREATE TABLE etp_reconciliations (proposal_id TEXT NOT NULL, sequence BIGINT NOT NULL, record TEXT NOT NULL, evidence BLOB, PRIMARY KEY (proposal_id, sequence))`,
	// A name is a kind of record and an ID that is used up, or a request that a
	// person has refused.
	`CREATE TABLE etp_names (name TEXT PRIMARY KEY, proposal_id TEXT NOT NULL) KEYED`,
	`CREATE TABLE etp_snapshots (snapshot_key TEXT PRIMARY KEY, snapshot TEXT NOT NULL) KEYED`,
}

const (
	selectTransaction = `SELECT t.proposal_id, t.action, t.generation, t.task_id, t.records, t.progress, t.result,
		coalesce(k.revoked, 0), m.policy_epoch, m.configuration_epoch
		FROM etp_transactions t CROSS JOIN etp_meta m LEFT JOIN etp_tasks k ON k.task_id = t.task_id WHERE `
	selectByProposal  = selectTransaction + `t.proposal_id = $1`
	selectByName      = selectTransaction + `t.proposal_id = (SELECT proposal_id FROM etp_names WHERE name = $1)`
	selectLatest      = selectTransaction + `t.action = $1 ORDER BY t.generation DESC LIMIT 1`
	selectInState     = `SELECT proposal_id FROM etp_transactions WHERE state = $1 ORDER BY proposal_id`
	insertTransaction = `INSERT INTO etp_transactions VALUES ($1, $2, $3, $4, $5, $6, $7, NULL)`
	updateTransaction = `UPDATE etp_transactions SET state = $2, records = $3, progress = $4, result = $5 WHERE proposal_id = $1`

	selectEffect = `SELECT arguments, pre_state, resource_claim, expected_effect, body FROM etp_effects WHERE proposal_id = $1`
	insertEffect = `INSERT INTO etp_effects VALUES ($1, $2, $3, $4, $5, $6)`

	selectReconciliations = `SELECT record, evidence FROM etp_reconciliations WHERE proposal_id = $1 AND sequence <= $2 ORDER BY sequence`
	insertReconciliation  = `INSERT INTO etp_reconciliations VALUES ($1, $2, $3, $4)`

	countNames  = `SELECT (SELECT count(*) FROM etp_names WHERE name = $1), (SELECT count(*) FROM etp_names WHERE name = $2)`
	insertNames = `INSERT INTO etp_names VALUES ($1, $3), ($2, $3)`
	insertName  = `INSERT INTO etp_names VALUES ($1, $2) ON CONFLICT (name) DO NOTHING`

	selectSnapshot = `SELECT snapshot FROM etp_snapshots WHERE snapshot_key = $1`
	upsertSnapshot = `INSERT INTO etp_snapshots VALUES ($1, $2) ON CONFLICT (snapshot_key) DO UPDATE SET snapshot = excluded.snapshot`

	selectTask = `SELECT task, commitment, revoked FROM etp_tasks WHERE task_id = $1`
	upsertTask = `INSERT INTO etp_tasks VALUES ($1, $2, $3, 0) ON CONFLICT (task_id) DO UPDATE SET commitment = excluded.commitment`
	revokeTask = `UPDATE etp_tasks SET revoked = 1 WHERE task_id = $1`

	updateClock  = `UPDATE etp_meta SET clock_ms = $1`
	updateEpochs = `UPDATE etp_meta SET policy_epoch = $1, configuration_epoch = $2`
)

var statements = []string{
	selectByProposal, selectByName, selectLatest, selectInState, insertTransaction, updateTransaction, selectEffect, insertEffect,
	selectReconciliations, insertReconciliation, countNames, insertNames, insertName, selectSnapshot, upsertSnapshot,
	selectTask, upsertTask, revokeTask, updateClock, updateEpochs,
}

// checkSchema makes the tables if they are missing and create is set.
func (s *Store) checkSchema(ctx context.Context, create bool) error {
	var tables, format int64
	c := &conn{s: s, ctx: ctx}
	if c.scan(s.dialect.Exists, nil, &tables); c.err == nil && tables == 0 {
		if !create {
			return newError(effect.ErrUnavailable, "store_missing", "the database holds no ETP store; check its name, or have the program create it")
		}
		c.err = s.transact(ctx, s.dialect.LockSchema, func(c *conn) {
			if c.scan(s.dialect.Exists, nil, &tables); tables > 0 {
				return
			}
			for _, table := range schema {
				c.exec(strings.NewReplacer("BLOB", s.dialect.Blob, "KEYED", s.dialect.Keyed).Replace(table))
			}
			c.exec(`INSERT INTO etp_meta VALUES ($1, 0, 0, 0)`, storeFormat)
		})
	}
	if c.scan(`SELECT format FROM etp_meta`, nil, &format); c.err == nil && format != storeFormat {
		return newError(effect.ErrUnavailable, "store_format", "the store has format %d, and this release reads format %d", format, storeFormat)
	}
	return c.err
}
