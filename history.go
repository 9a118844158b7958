package effect

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/effect-ledger/effect/internal/canon"
	"github.com/effect-ledger/effect/internal/store"
)

// The contract has no record for "about to run again" or "was not sent". A note
// says such a thing about one dispatch, as a reconciled record that every other
// reader takes for unknown: verifier version 0.0.0, and the evidence digest of
//
//	{"dispatch":"<note>","n":<dispatch number>}
//
// The intent starts dispatch 1, and a started note each later one.
const (
	noteStarted      = "started"
	noteAcknowledged = "acknowledged" // fn returned nil
	noteNotApplied   = "not-applied"
	noteReleased     = "released"  // an operator says that it did not happen
	noteDismissed    = "dismissed" // an operator has stopped looking
)

var noteNames = []string{noteStarted, noteAcknowledged, noteNotApplied, noteReleased, noteDismissed}

func noteDigest(note string, n int) string {
	return canon.Digest([]byte(`{"dispatch":"` + note + `","n":` + strconv.Itoa(n) + `}`))
}

// A history is one effect's checked records, and what follows from them.
type history struct {
	records []*statement // oldest first
	intent  *statement   // nil if there is no record, or only the outcome was read
	outcome *statement   // completed or failed, or its tombstone
	purged  bool
	// dispatches[n-1] is dispatch n.
	dispatches []dispatchState
}

type dispatchState struct {
	start                                         int // index in records
	acknowledged, notApplied, released, dismissed bool
}

// clear reports that the dispatch is known to have had no effect.
func (d dispatchState) clear() bool { return d.released || d.notApplied && !d.acknowledged }

// readHistory checks every line before anything is concluded from it.
func (l *Ledger) readHistory(stored store.History) (*history, error) {
	h := &history{}
	if len(stored.Lines) == 0 {
		return h, nil
	}
	ring, err := l.keys.keyring(stored.Keyring)
	if err != nil {
		return nil, err
	}
	records := make([]*statement, len(stored.Lines))
	for i, line := range stored.Lines {
		line.Effect = stored.Effect
		if records[i], err = ring.checkStored(line); err != nil {
			return nil, err
		}
	}
	if h.add(records...); h.intent == nil && h.outcome == nil {
		return nil, store.At(store.Damaged("intent-missing", "the record's effect has no intent"), records[0].Writer, records[0].Seq)
	}
	return h, nil
}

// add takes records in the store's order, where a claim's winner comes first.
func (h *history) add(records ...*statement) {
	for _, st := range records {
		switch store.RoleOf(string(st.phase())) {
		case store.RoleIntent:
			h.intent = cmp.Or(h.intent, st)
		case store.RoleOutcome:
			h.outcome = cmp.Or(h.outcome, st)
		case store.RoleOther:
		}
		h.purged = h.purged || st.Tombstone != nil
	}
	h.records = append(h.records, records...)
	slices.SortStableFunc(h.records, func(a, b *statement) int {
		return cmp.Or(cmp.Compare(a.RecordedAt.UnixMilli(), b.RecordedAt.UnixMilli()), cmp.Compare(a.Writer, b.Writer), cmp.Compare(a.Seq, b.Seq))
	})
	h.nameNotes()
	h.foldNotes()
}

// nameNotes inverts note digests. Each dispatch but the first has a note of its
// own, which bounds the numbers to try.
func (h *history) nameNotes() {
	unnamed, notes := map[string][]*statement{}, 0
	for _, st := range h.records {
		if v := st.Verification; st.Phase == PhaseReconciled && v.Verifier.Version == ledgerVersion && v.EvidenceDigest != "" {
			if notes++; st.Note == "" {
				unnamed[v.EvidenceDigest] = append(unnamed[v.EvidenceDigest], st)
			}
		}
	}
	for n := 1; n <= notes+1 && len(unnamed) > 0; n++ {
		for _, note := range noteNames {
			digest := noteDigest(note, n)
			for _, st := range unnamed[digest] {
				st.Note, st.Dispatch = note, n
			}
			delete(unnamed, digest)
		}
	}
}

// foldNotes goes by dispatch numbers, so that neither the order of the records
// nor their times can make an effect free to run.
func (h *history) foldNotes() {
	h.dispatches = h.dispatches[:0]
	intents := 0
	for i, st := range h.records {
		n := st.Dispatch
		if st.phase() == PhaseIntent {
			n = 1
			intents++
		}
		for len(h.dispatches) < n {
			h.dispatches = append(h.dispatches, dispatchState{start: i})
		}
		if n == 0 {
			continue
		}
		switch d := &h.dispatches[n-1]; st.Note {
		case noteAcknowledged:
			d.acknowledged = true
		case noteNotApplied:
			d.notApplied = true
		case noteReleased:
			d.released = true
		case noteDismissed:
			d.dismissed = true
		default:
			d.start = i
		}
	}
	if intents > 1 {
		// Another implementation's writer may have dispatched too.
		h.dispatches[0].notApplied = false
	}
}

func (h *history) empty() bool { return len(h.records) == 0 }

// first is a record that has the effect's identity and payload digest.
func (h *history) first() *statement { return cmp.Or(h.intent, h.outcome) }

func (h *history) newest() *statement { return h.records[len(h.records)-1] }

func (h *history) completed() bool { return h.outcome != nil && h.outcome.phase() == PhaseCompleted }

func (h *history) failedForGood() bool { return h.outcome != nil && !h.completed() }

func (h *history) open() bool { return !h.empty() && h.outcome == nil && !h.purged }

// acknowledged reports that fn once returned nil, and no operator overruled it.
func (h *history) acknowledged() bool {
	return slices.ContainsFunc(h.dispatches, func(d dispatchState) bool { return d.acknowledged && !d.released })
}

// clearBefore reports that no dispatch below n can have taken effect.
func (h *history) clearBefore(n int) bool {
	return !slices.ContainsFunc(h.dispatches[:min(n-1, len(h.dispatches))], func(d dispatchState) bool { return !d.clear() })
}

func (h *history) clear() bool { return h.clearBefore(len(h.dispatches) + 1) }

// clearOtherThan reports that only dispatch n can have taken effect, that it is
// the latest, and that nobody has reported its success.
func (h *history) clearOtherThan(n int) bool {
	return len(h.dispatches) == n && h.clearBefore(n) && !h.acknowledged()
}

func (h *history) dismissed() bool {
	return len(h.dispatches) > 0 && h.dispatches[len(h.dispatches)-1].dismissed
}

func (h *history) lastStart() int { return h.dispatches[len(h.dispatches)-1].start }

// dispatchEnded is the time of the first record after the last dispatch. Only
// the flight lock's holder appends, so the dispatch was over by then.
func (h *history) dispatchEnded() (time.Time, bool) {
	if next := h.lastStart() + 1; next < len(h.records) {
		return h.records[next].RecordedAt, true
	}
	return time.Time{}, false
}

// lastAnswer is the newest answer of a verifier, from record index from on.
func (h *history) lastAnswer(from int) *Verification {
	for _, st := range slices.Backward(h.records[from:]) {
		if v := st.Verification; v != nil && (v.Verifier.Version != ledgerVersion || v.EvidenceDigest == "" || st.Phase == PhaseCompleted) {
			return v
		}
	}
	return nil
}

// sighting is a present that has no completed, which a crash between the two
// records can leave.
func (h *history) sighting() *Verification {
	for _, st := range h.records {
		if st.Verification != nil && st.Verification.Result == Present {
			return st.Verification
		}
	}
	return nil
}

// deciding is the record that a lookup reports: completed stands, and otherwise
// the newest record that is not an intent.
func (h *history) deciding() *statement {
	if h.completed() || h.purged && h.outcome != nil {
		return h.outcome
	}
	for _, st := range slices.Backward(h.records) {
		if st.phase() != PhaseIntent {
			return st
		}
	}
	return h.intent
}

func (h *history) receipt(id ID) Receipt {
	if h.empty() {
		return Receipt{ID: id, Status: StatusNone}
	}
	st := h.deciding()
	r := Receipt{ID: id, Status: Status(st.Phase), RecordHash: st.Hash}
	switch {
	case h.purged:
		r.Status = StatusTombstoned
	case h.completed():
		r.Verification, r.Verified = *st.Verification, st.Verification.sawEffect()
	case h.outcome != nil && st == h.outcome:
	case len(h.dispatches) > 0:
		if v := h.lastAnswer(h.lastStart()); v != nil {
			r.Verification = *v
		}
	}
	return r
}
