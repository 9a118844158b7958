package effect

import (
	"context"
	"iter"
	"time"

	"github.com/effect-ledger/effect/internal/store"
)

// An Entry is all that the ledger holds about one effect.
type Entry struct {
	Receipt
	// Target and Context are empty once the effect is purged.
	Kind, Target  string
	Context       map[string]any
	PayloadDigest string
	IntentAt      time.Time

	// Outcome is completed or failed, also after a purge, and otherwise empty.
	Outcome Phase
	// Latest is a verifier's newest answer, which may be newer than the outcome.
	Latest *Verification
	// Dispatches counts the times that fn was about to run.
	Dispatches int
	// Open: the effect has no outcome and is not purged. Of an open effect,
	// Acknowledged: fn returned nil. Retryable: no dispatch had any effect, so Do
	// will run fn. Dismissed: an operator took it off the open list.
	Open, Acknowledged, Retryable, Dismissed bool

	// Revision changes with every record. [Ledger.Resolve] needs it.
	Revision string
	// Records is oldest first.
	Records []Record
}

// Lookup reads an effect, and asks no verifier. An ID that the ledger does not
// hold has [StatusNone], which says nothing about the target.
func (l *Ledger) Lookup(ctx context.Context, id ID) (Entry, error) {
	if _, err := ParseID(string(id)); err != nil {
		return Entry{}, err
	}
	h, err := l.history(ctx, id)
	if err != nil {
		return Entry{Receipt: Receipt{ID: id}}, classify(id, err)
	}
	return h.entry(id), nil
}

func (l *Ledger) history(ctx context.Context, id ID) (*history, error) {
	stored, err := l.store.History(ctx, string(id))
	if err != nil {
		return nil, err
	}
	return l.readHistory(stored)
}

func (h *history) entry(id ID) Entry {
	e := Entry{Receipt: h.receipt(id)}
	if h.empty() {
		return e
	}
	first := h.first()
	e.Kind, e.PayloadDigest, e.IntentAt = first.Kind, first.PayloadDigest, first.RecordedAt
	if !h.purged {
		e.Target, e.Context = first.Target, first.Context
	}
	if h.outcome != nil {
		e.Outcome = h.outcome.phase()
	}
	e.Latest, e.Dispatches, e.Revision = h.lastAnswer(0), len(h.dispatches), h.newest().Hash
	if e.Open = h.open(); e.Open {
		e.Acknowledged, e.Retryable, e.Dismissed = h.acknowledged(), h.clear() && h.sighting() == nil, h.dismissed()
	}
	e.Records = make([]Record, len(h.records))
	for i, st := range h.records {
		e.Records[i] = st.Record
	}
	return e
}

// A Filter narrows [Ledger.List]. The zero value lists every effect.
type Filter struct {
	// Open keeps the open effects that no operator has dismissed. Its cost does
	// not depend on the size of the ledger.
	Open bool
	// Kind keeps the effects of one kind.
	Kind string
}

// listChunk is how many effects List checks at a time, on all cores.
const listChunk = 128

// List yields effects in no set order, each checked as by [Ledger.Lookup]. It
// goes on after an error that concerns one effect. The loop may use the ledger.
func (l *Ledger) List(ctx context.Context, filter Filter) iter.Seq2[Entry, error] {
	return func(yield func(Entry, error) bool) {
		for h, err := range l.histories(ctx, filter.Open) {
			if err != nil {
				if !yield(Entry{}, err) {
					return
				}
				continue
			}
			e := h.entry(h.first().ID)
			if (!filter.Open || e.Open && !e.Dismissed) && (filter.Kind == "" || e.Kind == filter.Kind) && !yield(e, nil) {
				return
			}
		}
	}
}

func (l *Ledger) histories(ctx context.Context, openOnly bool) iter.Seq2[*history, error] {
	return func(yield func(*history, error) bool) {
		type item struct {
			stored store.History
			read   *history
			err    error
		}
		var chunk []item
		flush := func() bool {
			_ = parallel(len(chunk), func(i int) error { // each item keeps its own error
				if it := &chunk[i]; it.err == nil {
					it.read, it.err = l.readHistory(it.stored)
				}
				return nil
			})
			for _, it := range chunk {
				if it.err == nil && it.read.empty() {
					continue
				}
				if !yield(it.read, classify(ID(it.stored.Effect), it.err)) {
					return false
				}
			}
			chunk = chunk[:0]
			return true
		}
		for stored, err := range l.store.Histories(ctx, openOnly) {
			if ctx.Err() != nil {
				yield(nil, classify("", ctx.Err()))
				return
			}
			if chunk = append(chunk, item{stored: stored, err: err}); len(chunk) == listChunk && !flush() {
				return
			}
		}
		flush()
	}
}
