package store

import "sync"

// A Group lets concurrent callers share one commit. A caller that finds no
// commit under way runs one itself, so a lone caller never changes goroutine.
type Group[T any] struct {
	// Run commits a batch and writes each result into its request.
	Run func(batch []T)
	// Max is the most requests in one batch.
	Max int

	mu      sync.Mutex
	running bool
	queue   []groupMember[T]
}

type groupMember[T any] struct {
	req  T
	wake chan bool // true: lead the next batch; false: done
}

// Do returns once a batch that holds req has run.
func (g *Group[T]) Do(req T) {
	wake := make(chan bool, 1)
	g.mu.Lock()
	g.queue = append(g.queue, groupMember[T]{req, wake})
	if g.running {
		g.mu.Unlock()
		if !<-wake {
			return
		}
		g.mu.Lock()
	}
	g.running = true
	n := min(len(g.queue), g.Max)
	members := g.queue[:n:n]
	g.queue = g.queue[n:]
	g.mu.Unlock()

	// Deferred, so that a panic in Run strands nobody. Requests therefore start
	// out failed, and Run marks the ones that it commits.
	defer func() {
		for _, m := range members[1:] {
			m.wake <- false
		}
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.running = len(g.queue) > 0; g.running {
			g.queue[0].wake <- true
		}
	}()
	batch := make([]T, n)
	for i, m := range members {
		batch[i] = m.req
	}
	g.Run(batch)
}
