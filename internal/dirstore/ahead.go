package dirstore

import (
	"bytes"
	"time"

	"github.com/effect-ledger/effect/internal/store"
)

// A position is all that a batch's lines depend on.
type position struct {
	keyring []byte
	head    store.Head
}

func (p position) equal(q position) bool {
	return p.head == q.head && bytes.Equal(p.keyring, q.keyring)
}

func (s *dirStore) position() position {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return position{s.view.keyring, store.Head{Writer: s.own.writer, Count: s.own.count, Hash: s.own.hash}}
}

// A sealed batch has lines for all of its drafts.
type sealed struct {
	from  position
	lines []store.Line
	at    time.Time
}

// maxAhead bounds how long a sealed record waits for its commit, since verifiers
// count the age of a dispatch from its time. The signing does not count: doing it
// again would take as long.
const maxAhead = 100 * time.Millisecond

// fits reports that b is what sealing that many drafts at from would give.
func (b *sealed) fits(from position, drafts int) bool {
	return b != nil && len(b.lines) == drafts && b.from.equal(from) && time.Since(b.at) < maxAhead
}

// admit seals a batch outside the commit lock, on the hope that the batch before
// it commits as it was sealed. Where that hope has failed it sees the batch
// through itself, which also puts s.next right.
func (s *dirStore) admit(batch []*request, awaitTurn func()) (commit func()) {
	var drafts []store.Draft
	for _, r := range batch {
		drafts = append(drafts, r.Drafts...)
	}
	var ahead *sealed
	if s.next.keyring != nil && len(drafts) > 0 {
		// commitBatch meets a failure again, and reports it.
		if lines, err := s.opts.Codec.Seal(s.next.keyring, s.next.head, drafts); err == nil {
			ahead = &sealed{s.next, lines, time.Now()}
		}
	}
	awaitTurn()
	if ahead.fits(s.position(), len(drafts)) {
		last := ahead.lines[len(drafts)-1]
		s.next.head.Count, s.next.head.Hash = last.Seq+1, last.Hash
		return func() { s.commitBatch(batch, ahead) }
	}
	s.commitBatch(batch, nil)
	s.next = s.position()
	return nil
}
