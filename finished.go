package effect

import (
	"strings"
	"sync"
)

// finishedCache remembers recent completions, which never change, so that a
// repeat costs no lock, read or signature check. It keeps two generations and
// drops the older when the newer is full.
type finishedCache struct {
	mu           sync.Mutex
	newer, older map[ID]*completion
}

const finishedGeneration = 8192

type completion struct {
	payloadDigest string
	receipt       Receipt
}

func (c *finishedCache) get(id ID) *completion {
	c.mu.Lock()
	defer c.mu.Unlock()
	if done := c.newer[id]; done != nil {
		return done
	}
	return c.older[id]
}

func (c *finishedCache) put(id ID, h *history) {
	done := &completion{h.first().PayloadDigest, h.receipt(id)}
	v := &done.receipt.Verification
	v.Evidence = nil
	if h.outcome.parsed {
		// A parsed record's strings would keep its whole payload alive.
		for _, s := range []*string{&done.payloadDigest, &done.receipt.RecordHash, (*string)(&done.receipt.Status), (*string)(&v.Reason), &v.EvidenceDigest, &v.Verifier.Kind, &v.Verifier.Version} {
			*s = strings.Clone(*s)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.newer == nil || len(c.newer) >= finishedGeneration {
		c.newer, c.older = map[ID]*completion{}, c.newer
	}
	c.newer[id] = done
}

func (c *finishedCache) clear() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.newer, c.older = nil, nil
}
