package effect

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/effect-ledger/effect/internal/store"
)

// Retention says what [Ledger.Purge] removes.
type Retention struct {
	// Period is how long an effect is kept after its newest record. It is required.
	Period time.Duration
	// IDs, if set, are the only effects to purge, and each must be purgeable.
	IDs []ID
	// Hold is a legal hold: an effect for which it returns true is kept.
	Hold func(Entry) bool
	// Policy is recorded in each tombstone. The default is decision-lifecycle/v1#receipt.
	Policy string
	// DryRun reports what would be purged, and changes nothing.
	DryRun bool
}

// Purged is the result of [Ledger.Purge].
type Purged struct {
	IDs     []ID
	Records int
	// Kept counts the other effects by reason: retention-active, legal-hold,
	// unreconciled or in-flight.
	Kept map[string]int
}

// Purge replaces the records of old effects with signed tombstones, which drop
// the target and context, and deletes their stored results. A purged ID never
// runs again. An effect with no outcome is purged only if a verifier's last word
// on it was absent or present. Writers go on beside it; after a crash, call it again.
func (l *Ledger) Purge(ctx context.Context, r Retention) (Purged, error) {
	r.Policy = cmp.Or(r.Policy, "decision-lifecycle/v1#receipt")
	switch {
	case r.Period <= 0:
		return Purged{}, invalid("invalid-retention", "Retention.Period must be positive")
	case !isPolicy(r.Policy) || len(r.Policy) > 256:
		return Purged{}, invalid("invalid-retention", "Retention.Policy must be decision-lifecycle/v1# and a name in a-z -")
	}
	p := &purge{l: l, Retention: r, now: l.now(), seqs: map[string][]int64{}, blobs: map[store.Class][]string{}, done: Purged{Kept: map[string]int{}}}
	run := func() error {
		defer p.release()
		if err := p.choose(ctx); err != nil || r.DryRun {
			return err
		}
		return p.rewrite(ctx)
	}
	var err error
	if r.DryRun {
		err = classify("", run())
	} else {
		// The keyring lock keeps the key's window open while tombstones are signed.
		err = l.exclusive(ctx, []string{store.LockKeyring}, run)
	}
	if err != nil {
		return Purged{}, err
	}
	return p.done, nil
}

type purge struct {
	Retention
	l     *Ledger
	now   time.Time
	seqs  map[string][]int64
	blobs map[store.Class][]string
	held  []*session // open effects, which must not be dispatched meanwhile
	done  Purged
	// stillExpected names the expectations of open effects. They go last, or after
	// an interruption a verifier could complete such an effect without its own.
	stillExpected []string
}

func (p *purge) release() {
	for _, s := range p.held {
		s.end()
	}
}

func (p *purge) choose(ctx context.Context) error {
	if p.IDs == nil {
		for h, err := range p.l.histories(ctx, false) {
			if err == nil {
				_, err = p.consider(ctx, h)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(p.IDs))) {
		if _, err := ParseID(string(id)); err != nil {
			return err
		}
		h, err := p.l.history(ctx, id)
		kept := "intent-missing"
		if err == nil && !h.empty() {
			kept, err = p.consider(ctx, h)
		}
		if err == nil && kept != "" {
			e := newError(ErrInvalid, kept, "it cannot be purged, so nothing was")
			e.Code, err = "purge-refused", e
		}
		if err != nil {
			return classify(id, err)
		}
	}
	return nil
}

// consider plans the purge of one effect, or returns the reason to keep it.
func (p *purge) consider(ctx context.Context, h *history) (string, error) {
	id := ID(strings.Clone(string(h.first().ID)))
	if !slices.ContainsFunc(h.records, func(st *statement) bool { return st.Tombstone == nil }) {
		if h.outcome == nil { // the purge that did this may have stopped before its last step
			p.stillExpected = append(p.stillExpected, store.ExpectationName(string(id), h.first().PayloadDigest))
		}
		return "", nil
	}
	reason := p.keeps(h)
	if reason == "" && h.open() && !p.DryRun {
		s := &session{l: p.l, id: id, history: &history{}}
		if _, err := s.begin(ctx, false, false); errors.Is(err, ErrInFlight) {
			reason = "in-flight"
		} else if err != nil {
			return "", err
		} else {
			p.held, h = append(p.held, s), s.history
			reason = p.keeps(h)
		}
	}
	if reason != "" {
		p.done.Kept[reason]++
		return reason, nil
	}
	p.done.IDs = append(p.done.IDs, id)
	p.blobs[store.Results] = append(p.blobs[store.Results], string(id))
	if name := store.ExpectationName(string(id), h.first().PayloadDigest); h.open() {
		p.stillExpected = append(p.stillExpected, name)
	} else {
		p.blobs[store.Expectations] = append(p.blobs[store.Expectations], name)
	}
	for _, st := range h.records {
		if st.Tombstone == nil {
			writer := strings.Clone(st.Writer)
			p.seqs[writer] = append(p.seqs[writer], st.Seq)
			p.done.Records++
		}
	}
	return "", nil
}

func (p *purge) keeps(h *history) string {
	switch {
	case p.Hold != nil && p.Hold(h.entry(h.first().ID)):
		return "legal-hold"
	case h.purged:
		return "" // an interrupted purge
	case h.open() && (h.acknowledged() || h.receipt("").Verification.Result == Unknown):
		return "unreconciled"
	case p.now.Sub(h.newest().RecordedAt) < p.Period:
		return "retention-active"
	}
	return ""
}

func (p *purge) rewrite(ctx context.Context) error {
	defer p.l.finished.clear()
	// Results go first: once the records are tombstones, no later run would
	// come back for a result that a crash left behind.
	for _, class := range []store.Class{store.Results, store.Expectations} {
		if err := p.l.store.Delete(ctx, class, p.blobs[class]...); err != nil {
			return err
		}
	}
	keyring, err := p.l.store.Keyring(ctx)
	if err != nil {
		return err
	}
	key, now, err := p.l.keys.signing(keyring, p.now)
	if err != nil {
		return err
	}
	for _, writer := range slices.Sorted(maps.Keys(p.seqs)) {
		slices.Sort(p.seqs[writer])
		err := p.l.store.Replace(ctx, writer, p.seqs[writer], func(raws [][]byte) ([][]byte, error) {
			out := make([][]byte, len(raws))
			return out, cmp.Or(ctx.Err(), parallel(len(raws), func(i int) (err error) {
				out[i], err = entomb(raws[i], key, now, p.Policy)
				return err
			}))
		})
		if err != nil {
			return err
		}
	}
	return p.l.store.Delete(ctx, store.Expectations, p.stillExpected...)
}

// entomb returns the tombstone of a line whose signature choose has checked.
func entomb(raw []byte, key *signer, now time.Time, policy string) ([]byte, error) {
	line, err := parseLine(raw)
	if err != nil || line.Tombstone != nil {
		return raw, err
	}
	st := line.statement
	st.Tombstone, st.purgedAt = &Tombstone{st.KeyID, st.Phase, st.Hash, now, policy}, formatTime(now)
	st.Phase, st.Verification, st.Failure = PhaseTombstone, nil, nil
	payload := st.encode()
	sig, err := key.sign(pae(payloadTypeRecord, payload))
	return formatLine(st.Writer, st.Seq, st.Hash, payload, sig), err
}
