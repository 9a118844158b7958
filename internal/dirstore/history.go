package dirstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/effect-ledger/effect/internal/store"
	"github.com/effect-ledger/effect/internal/vfs"
)

func (s *dirStore) History(_ context.Context, effect string) (store.History, error) {
	// A claim is made after its record, so one that is read before the catch-up
	// must find that record in the view.
	var claimed []store.Meta
	for _, role := range []store.Role{store.RoleIntent, store.RoleOutcome} {
		data, err := s.readClaim(s.claims.path(role, effect))
		if err != nil {
			return store.History{}, err
		}
		if m, ok := parseClaim(data); ok {
			claimed = append(claimed, m)
		} else if data != nil {
			claimed = append(claimed, store.Meta{Phase: []string{store.RoleIntent: "intent", store.RoleOutcome: "completed"}[role]})
		}
	}
	h, err := s.claimedHistory(effect, claimed)
	if _, dangling := errors.AsType[*danglingClaim](err); dangling {
		// The reference claims first, and may have appended just now.
		h, err = s.claimedHistory(effect, claimed)
	}
	return h, err
}

type danglingClaim struct{ damage *store.Damage }

func (d *danglingClaim) Error() string { return d.damage.Error() }
func (d *danglingClaim) Unwrap() error { return d.damage }

// claimedHistory holds the view to the claims. One that is unreadable has no
// writer, and any line of its role meets it.
func (s *dirStore) claimedHistory(effect string, claimed []store.Meta) (store.History, error) {
	if err := s.current(); err != nil {
		return store.History{}, err
	}
	h, entries, err := s.viewHistory(effect)
	if err != nil {
		return h, err
	}
	for _, m := range claimed {
		i := -1
		for j, line := range h.Lines {
			if entries[j].role == store.RoleOf(m.Phase) && (m.Writer == "" || line.Writer == m.Writer && line.Seq == m.Seq) {
				i = j
				break
			}
		}
		if i < 0 {
			if pending, err := vfs.Exists(s.fs, s.path("segments", m.Writer+".pending")); pending || err != nil {
				return h, cmp.Or(err, fmt.Errorf("%w: writer %s has an unfinished append; if it has crashed, run recover-lock", store.ErrBusy, m.Writer))
			}
			return h, &danglingClaim{&store.Damage{Reason: "index-dangling", Writer: m.Writer, Seq: m.Seq, Detail: "the index has a claim whose record is gone"}}
		}
		h.Lines[i].Hash = m.Hash
		// The winner goes before any other line of its role.
		first := slices.IndexFunc(entries, func(e entry) bool { return e.role == entries[i].role })
		h.Lines[first], h.Lines[i] = h.Lines[i], h.Lines[first]
	}
	return h, nil
}

// viewHistory reads an effect's lines as far as the view has them.
func (s *dirStore) viewHistory(effect string) (h store.History, entries []entry, err error) {
	h.Effect = effect
	err = s.reading(func() error {
		if entries, err = s.find(keyOf(effect)); err != nil {
			return err
		}
		slices.SortFunc(entries, compareEntries)
		h.Keyring, h.Lines = s.view.keyring, make([]store.Line, len(entries))
		for i, e := range entries {
			if h.Lines[i], err = s.read(e); err != nil {
				return err
			}
		}
		return nil
	})
	return h, entries, err
}

func (s *dirStore) Histories(ctx context.Context, openOnly bool) iter.Seq2[store.History, error] {
	intents := s.allIntents
	if openOnly {
		intents = s.openIntents
	}
	return func(yield func(store.History, error) bool) {
		if err := s.current(); err != nil {
			yield(store.History{}, err)
			return
		}
		for intent, err := range intents {
			var h store.History
			if err == nil {
				var entries []entry
				if h, entries, err = s.viewHistory(intent.Effect); err == nil && contested(entries) {
					// Only the claims can say which intent or outcome counts.
					if first := slices.IndexFunc(entries, isIntent); !openOnly && (h.Lines[first].Writer != intent.Writer || h.Lines[first].Seq != intent.Seq) {
						continue
					}
					h, err = s.History(ctx, intent.Effect)
				}
			}
			if !yield(h, err) || errors.Is(err, store.ErrClosed) {
				return
			}
		}
	}
}

func isIntent(e entry) bool { return e.role == store.RoleIntent }

func contested(entries []entry) bool {
	var count [store.RoleOutcome + 1]int
	for _, e := range entries {
		count[e.role]++
	}
	return count[store.RoleIntent] > 1 || count[store.RoleIntent] == 1 && count[store.RoleOutcome] > 1
}

func (s *dirStore) openIntents(yield func(store.Meta, error) bool) {
	var open []entry
	err := s.reading(func() (err error) {
		open, err = openIntents(s.cache, s.tail.entries)
		return err
	})
	if err != nil {
		yield(store.Meta{}, err)
		return
	}
	slices.SortFunc(open, func(a, b entry) int { return cmp.Or(cmp.Compare(a.writer, b.writer), cmp.Compare(a.seq, b.seq)) })
	for _, e := range open {
		if !yield(s.metaOf(e)) {
			return
		}
	}
}

func (s *dirStore) allIntents(yield func(store.Meta, error) bool) {
	snap, err := s.Snapshot(context.Background())
	if err != nil {
		yield(store.Meta{}, err)
		return
	}
	defer snap.Close()
	for _, writer := range snap.Writers() {
		for line, err := range snap.Scan(writer, 0) {
			var m store.Meta
			if err == nil {
				m, err = s.opts.Codec.Inspect(line.Raw)
			}
			if (err != nil || store.RoleOf(m.Phase) == store.RoleIntent) && !yield(m, store.At(err, writer, line.Seq)) {
				return
			}
		}
	}
}
