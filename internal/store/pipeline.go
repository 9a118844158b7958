package store

import (
	"sync"
	"sync/atomic"
)

// A Pipeline is a [Group] in two stages, so that one batch is signed while the
// one before it waits for the disk or the database.
type Pipeline[T any] struct {
	admit     Admit[T]
	admitting Group[*ticket[T]]
	callers   atomic.Int64
	turn      sync.Mutex
}

// Admit prepares a batch, and then calls awaitTurn, which returns once the batch
// before it has ended. It either returns the commit, which runs beside the next
// Admit, or commits the batch itself and returns nil. One Admit runs at a time.
type Admit[T any] func(batch []T, awaitTurn func()) (commit func())

// A batch has at most MaxBatch requests, and is not split below smallBatch.
const (
	MaxBatch   = 256
	smallBatch = 16
)

type ticket[T any] struct {
	req T
	// commit is set for the one caller that runs it, and done for all of its batch.
	commit func()
	done   chan struct{}
}

// NewPipeline returns a pipeline whose batches go to admit.
func NewPipeline[T any](admit Admit[T]) *Pipeline[T] {
	p := &Pipeline[T]{admit: admit}
	p.admitting.Run, p.admitting.Max = p.run, smallBatch
	return p
}

// Do returns once a batch that holds req has ended.
func (p *Pipeline[T]) Do(req T) {
	p.callers.Add(1)
	defer p.callers.Add(-1)
	t := &ticket[T]{req: req}
	p.admitting.Do(t)
	if t.commit != nil {
		defer close(t.done)
		defer p.turn.Unlock()
		t.commit()
	} else if t.done != nil {
		<-t.done
	}
}

func (p *Pipeline[T]) run(tickets []*ticket[T]) {
	// Batches overlap only if no one of them takes every caller.
	p.admitting.Max = min(max(int(p.callers.Load()+1)/2, smallBatch), MaxBatch)
	batch := make([]T, len(tickets))
	for i, t := range tickets {
		batch[i] = t.req
	}
	leader, hasTurn := tickets[0], false
	defer func() {
		if hasTurn && leader.commit == nil {
			p.turn.Unlock()
		}
	}()
	if leader.commit = p.admit(batch, func() { p.turn.Lock(); hasTurn = true }); leader.commit != nil {
		done := make(chan struct{})
		for _, t := range tickets {
			t.done = done
		}
	}
}
