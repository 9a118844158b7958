package postgres

import (
	"cmp"
	"context"
	"crypto/sha256"
	"iter"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/effect-ledger/effect/internal/store"
)

// The claims of a record, beside the number of the dispatch that it starts.
const (
	claimOutcome = 0
	claimNone    = -1
)

// A state is an effect's rows at one instant.
type state struct {
	records []record // by ordinal
	holder  int64
	held    bool // the holder's lease is live
	damage  error
}

type record struct {
	store.Line
	ordinal, claim int
	origin         int64
}

func (st *state) history(effect string, keyring []byte) store.History {
	h := store.History{Effect: effect, Keyring: keyring}
	for _, r := range st.records {
		h.Lines = append(h.Lines, r.Line)
	}
	return h
}

// A knownKeyring spares the server sending an unchanged keyring with every read.
type knownKeyring struct{ data, digest []byte }

// read returns each effect's state, and a keyring that is at least as new.
func (s *pgStore) read(ctx context.Context, effects []string) ([]state, []byte, error) {
	var (
		known   = s.keyring.Load()
		keyring []byte
		states  = make([]state, len(effects))
		counted = make([]int, len(effects))

		place                                                         int
		ledger, count, holder, itsLedger, ordinal, claim, origin, seq pgtype.Int8
		held                                                          pgtype.Bool
		writer, phase                                                 pgtype.Text
		line                                                          []byte
	)
	rows := s.db.query(ctx, `SELECT * FROM effect_ledger.read($1, $2, $3)`, s.id, known.digest, effects)
	_, err := pgx.ForEachRow(rows, []any{&place, &ledger, &count, &holder, &held, &itsLedger, &ordinal, &claim, &origin, &writer, &seq, &phase, &line}, func() error {
		if place == 0 {
			if keyring = known.data; line != nil {
				digest := sha256.Sum256(line)
				keyring = line
				s.keyring.Store(&knownKeyring{line, digest[:]})
			}
			return nil
		}
		st := &states[place-1]
		if ledger.Int64 == s.id {
			counted[place-1], st.holder, st.held = int(count.Int64), holder.Int64, held.Bool
		}
		if itsLedger.Int64 == s.id {
			if !claim.Valid {
				claim.Int64 = claimNone
			}
			meta := store.Meta{Effect: effects[place-1], Phase: phase.String, Writer: writer.String, Seq: seq.Int64}
			st.records = append(st.records, record{store.Line{Meta: meta, Raw: line}, int(ordinal.Int64), int(claim.Int64), origin.Int64})
		}
		return nil
	})
	if err == nil && keyring == nil {
		err = errKeyringMissing
	}
	for i := range states {
		states[i].check(counted[i])
	}
	return states, keyring, err
}

// check holds the records to the count in effect_ledger.effects, so that an
// effect which has lost a row in either table never reads as new or as younger.
func (st *state) check(counted int) {
	slices.SortFunc(st.records, func(a, b record) int { return cmp.Compare(a.ordinal, b.ordinal) })
	sound := len(st.records) == counted
	for i, r := range st.records {
		sound = sound && r.ordinal == i
	}
	if !sound {
		st.damage = store.Damaged("index-segment-mismatch", "effect_ledger.effects counts %d records of this effect, which is not what effect_ledger.records has", counted)
	}
}

func (s *pgStore) History(ctx context.Context, effect string) (h store.History, err error) {
	err = s.try(ctx, func(ctx context.Context) error {
		states, keyring, err := s.read(ctx, []string{effect})
		if err != nil {
			return err
		}
		h = states[0].history(effect, keyring)
		return states[0].damage
	})
	return h, err
}

// historiesPage is how many effects Histories reads in one round trip.
const historiesPage = 256

func (s *pgStore) Histories(ctx context.Context, openOnly bool) iter.Seq2[store.History, error] {
	return func(yield func(store.History, error) bool) {
		type cursor struct {
			Effect, Writer string
			Seq            int64
		}
		for after := (cursor{Seq: -1}); ; {
			var (
				page    []cursor
				states  []state
				keyring []byte
			)
			err := s.try(ctx, func(ctx context.Context) (err error) {
				var rows pgx.Rows
				if openOnly {
					rows = s.db.query(ctx, `SELECT effect, '', 0 FROM effect_ledger.effects
						WHERE open AND ledger = $1 AND effect > $2 ORDER BY effect LIMIT $3`, s.id, after.Effect, historiesPage)
				} else {
					rows = s.db.query(ctx, `SELECT effect, writer, seq FROM effect_ledger.records
						WHERE ordinal = 0 AND ledger = $1 AND (writer, seq) > ($2, $3) ORDER BY writer, seq LIMIT $4`, s.id, after.Writer, after.Seq, historiesPage)
				}
				if page, err = pgx.CollectRows(rows, pgx.RowToStructByPos[cursor]); err != nil {
					return err
				}
				effects := make([]string, len(page))
				for i, c := range page {
					effects[i] = c.Effect
				}
				states, keyring, err = s.read(ctx, effects)
				return err
			})
			if err != nil {
				yield(store.History{}, err)
				return
			}
			for i, st := range states {
				if after = page[i]; !yield(st.history(after.Effect, keyring), st.damage) {
					return
				}
			}
			if len(page) < historiesPage {
				return
			}
		}
	}
}
