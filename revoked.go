package effect

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/effect-ledger/effect/internal/store"
)

// Whoever steals a key can date a record inside that key's window. But a
// checkpoint by a later key counts every line that the key ever wrote, so a line
// of its that lies past such a checkpoint is forged, whatever its date. Only
// revoked keys are held to this, since the reference implementation can finish
// an append after a rotation.

// revokedUse keeps how far into each segment each revoked key has signed.
type revokedUse struct {
	mu   sync.Mutex
	last map[keyUse]int64
}

type keyUse struct {
	writer string
	key    int // index in the keyring
}

func (k *Keyring) index(keyID string) int {
	return slices.IndexFunc(k.Keys, func(key Key) bool { return key.ID == keyID })
}

// note takes a record whose signature has been checked.
func (u *revokedUse) note(ring *Keyring, r *Record) {
	if ring.key(r.KeyID).Status != keyRevoked {
		return
	}
	use := keyUse{strings.Clone(r.Writer), ring.index(r.KeyID)}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.last == nil {
		u.last = map[keyUse]int64{}
	}
	u.last[use] = max(u.last[use], r.Seq)
}

// checkRevoked is called with each checkpoint, oldest first, after the last
// record. The first one by a later key is the tightest bound, and settles a use.
func (v *verification) checkRevoked(ring *Keyring, c *checkpointDoc) {
	signer := ring.index(c.Signatures[0].KeyID)
	for _, use := range slices.SortedFunc(maps.Keys(v.revoked.last), func(a, b keyUse) int {
		return cmp.Or(cmp.Compare(a.writer, b.writer), cmp.Compare(a.key, b.key))
	}) {
		if use.key >= signer {
			continue
		}
		seq := v.revoked.last[use]
		delete(v.revoked.last, use)
		if !slices.ContainsFunc(c.Writers, func(w checkpointEnd) bool { return w.Writer == use.writer && seq < w.Count }) {
			d := store.Damaged("key-revoked", "revoked key %s signed this after its successor's checkpoint", ring.Keys[use.key].ID)
			_ = v.fault(store.At(d, use.writer, seq), new(c.Sequence)) // only ever damage
		}
	}
}
