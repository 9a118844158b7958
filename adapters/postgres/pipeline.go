package postgres

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/effect-ledger/effect/internal/store"
)

// A batch has at most maxBatch requests, and is not split below smallBatch.
const (
	maxBatch   = 256
	smallBatch = 16
)

// A pipeline gathers requests into batches, and seals one batch while the one
// before it is in the database, on the hope that that one commits.
type pipeline struct {
	callers atomic.Int64
	// admitting runs admit, which alone touches next: where the chain will be
	// once every admitted batch has committed.
	admitting store.Group[*request]
	next      position
	// sending guards the chain.
	sending sync.Mutex
}

// A position is all that a batch's lines depend on.
type position struct {
	head  store.Head
	fence int64
	// keyring is the one for as long as fence stands. It is nil if nothing is known.
	keyring []byte
}

func (p position) equal(q position) bool {
	return p.head == q.head && p.fence == q.fence && p.keyring != nil && q.keyring != nil
}

// A sealedBatch is requests with their lines.
type sealedBatch struct {
	requests []*request
	from     position
	lines    []store.Line
	end      store.Head
	done     chan struct{}
}

func (s *pgStore) seal(from position, requests []*request) (*sealedBatch, error) {
	b := &sealedBatch{requests: requests, from: from, end: from.head}
	var drafts []store.Draft
	for _, r := range requests {
		drafts = append(drafts, r.drafts...)
	}
	if drafts == nil {
		return b, nil
	}
	var err error
	if b.lines, err = s.opts.Codec.Seal(from.keyring, from.head, drafts); err != nil {
		return nil, err
	}
	b.end.Count, b.end.Hash = b.end.Count+int64(len(drafts)), b.lines[len(drafts)-1].Hash
	return b, nil
}

// commit makes one attempt at r, and leaves the result in r.err.
func (s *pgStore) commit(r *request) {
	s.callers.Add(1)
	defer s.callers.Add(-1)
	r.err, r.batch, r.sends = errUnfinished, nil, false
	s.admitting.Do(r)
	if r.sends {
		defer close(r.batch.done)
		defer s.sending.Unlock()
		s.commitBatch(r.batch.requests, r.batch)
	} else if r.batch != nil {
		<-r.batch.done
	}
}

// admit seals a batch, waits for its turn, and leaves the sending to one of its
// callers, so that the next batch can be sealed. A batch that is not routine is
// seen through here instead, which also puts next right.
func (s *pgStore) admit(batch []*request) {
	// Batches overlap only if no one of them takes every caller.
	s.admitting.Max = min(max(int(s.callers.Load()+1)/2, smallBatch), maxBatch)
	leader := batch[0]
	slices.SortFunc(batch, func(a, b *request) int { return cmp.Compare(a.effect, b.effect) })
	if s.wary.Load() > 0 && slices.ContainsFunc(batch, func(r *request) bool { return r.offered }) {
		s.wary.Add(-1)
		for _, r := range batch {
			r.unsure = r.unsure || r.offered
		}
	}
	var ahead *sealedBatch
	if s.next.keyring != nil && !slices.ContainsFunc(batch, func(r *request) bool { return r.unsure }) {
		ahead, _ = s.seal(s.next, batch) // commitBatch tries again, and reports a failure
	}
	s.sending.Lock()
	if ahead != nil && ahead.from.equal(s.chain.position) {
		s.next.head, ahead.done, leader.sends = ahead.end, make(chan struct{}), true
		for _, r := range batch {
			r.batch = ahead
		}
		return
	}
	defer s.sending.Unlock()
	s.commitBatch(batch, nil)
	s.next = s.chain.position
}
