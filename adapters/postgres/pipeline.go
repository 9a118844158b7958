package postgres

import (
	"cmp"
	"slices"

	"github.com/effect-ledger/effect/internal/store"
)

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
	r.err = errUnfinished
	s.commits.Do(r)
}

// admit seals a batch on the hope that the one before it commits. A batch that is
// not routine is seen through here, which also puts s.next right.
func (s *pgStore) admit(batch []*request, awaitTurn func()) (commit func()) {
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
	awaitTurn()
	if ahead != nil && ahead.from.equal(s.chain.position) {
		s.next.head = ahead.end
		return func() { s.commitBatch(batch, ahead) }
	}
	s.commitBatch(batch, nil)
	s.next = s.chain.position
	return nil
}
