package dirstore

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"hash"
	"io"
	"io/fs"
	"os"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/effect-ledger/effect/internal/canon"
	"github.com/effect-ledger/effect/internal/store"
	"github.com/effect-ledger/effect/internal/vfs"
)

// claims is the contract's index: one exclusively created file for an effect's
// first intent and one for its first outcome. The name is
//
//	hex(HMAC-SHA256(index.key, "aiwg.effect.index/v1/" role NUL JCS(scope) NUL id))
//
// and the content is what formatClaim writes. It is the only exclusion between
// our writers and the reference's.
type claims struct {
	// naming is nil while index.key is missing or malformed; keyFault says which.
	naming   atomic.Pointer[naming]
	keyFault string

	// ownFrom is this process's first seq. unmade holds those whose claim is not
	// known to exist.
	ownFrom int64
	mu      sync.Mutex
	unmade  map[int64]bool
}

type naming struct {
	dir   string
	scope []byte
	macs  sync.Pool
}

const maxClaim = 1024

func roleName(role store.Role) string {
	if role == store.RoleIntent {
		return "intent"
	}
	return "outcome"
}

func (c *claims) loadKey(s *dirStore) error {
	text, err := vfs.ReadFile(s.fs, s.path("index.key"), 256)
	key, hexErr := hex.DecodeString(string(bytes.TrimSpace(text)))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		c.keyFault = "index-key-missing"
	case err != nil && !errors.Is(err, vfs.ErrTooLarge):
		return err
	case hexErr != nil || len(key) != 32:
		c.keyFault = "index-key-malformed"
	default:
		scope, err := json.Marshal(s.opts.Scope)
		n := &naming{dir: s.path("index", ""), scope: scope}
		n.macs.New = func() any { return hmac.New(sha256.New, key) }
		c.naming.Store(n)
		c.keyFault = ""
		return err
	}
	return nil
}

// newKey starts an empty index. The old files cannot be found without their key.
func (c *claims) newKey(s *dirStore) error {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // it cannot fail
	if err := vfs.RemoveDir(s.fs, s.path("index")); err != nil {
		return err
	}
	if err := s.fs.SyncDir(s.dir); err != nil {
		return err
	}
	if err := vfs.WriteAtomic(s.fs, s.path("index.key"), append(hex.AppendEncode(nil, key), '\n')); err != nil {
		return err
	}
	return c.loadKey(s)
}

// path is empty without a key.
func (c *claims) path(role store.Role, effect string) string {
	n := c.naming.Load()
	if n == nil {
		return ""
	}
	mac := n.macs.Get().(hash.Hash)
	defer n.macs.Put(mac)
	mac.Reset()
	b := append(append(make([]byte, 0, 320), "aiwg.effect.index/v1/"...), roleName(role)...)
	mac.Write(append(append(append(append(b, 0), n.scope...), 0), effect...))
	var sum [sha256.Size]byte
	return string(append(hex.AppendEncode(append(b[:0], n.dir...), mac.Sum(sum[:0])), ".json"...))
}

func formatClaim(m store.Meta) []byte {
	b := canon.AppendString(append(make([]byte, 0, 400), `{"effectId":`...), m.Effect)
	b = canon.AppendString(append(b, `,"payloadDigest":`...), m.PayloadDigest)
	b = canon.AppendString(append(b, `,"phase":`...), m.Phase)
	b = canon.AppendString(append(b, `,"recordHash":`...), m.Hash)
	b = canon.AppendString(append(b, `,"role":`...), roleName(store.RoleOf(m.Phase)))
	b = strconv.AppendInt(append(b, `,"schemaVersion":"aiwg.effect.index.v1","seq":`...), m.Seq, 10)
	return append(canon.AppendString(append(b, `,"writer":`...), m.Writer), "}\n"...)
}

// parseClaim takes only what formatClaim writes.
func parseClaim(data []byte) (store.Meta, bool) {
	var doc struct {
		EffectID, PayloadDigest, Phase, RecordHash, Writer string
		Seq                                                int64
	}
	if json.Unmarshal(data, &doc) != nil {
		return store.Meta{}, false
	}
	m := store.Meta{Effect: doc.EffectID, PayloadDigest: doc.PayloadDigest, Phase: doc.Phase, Hash: doc.RecordHash, Writer: doc.Writer, Seq: doc.Seq}
	return m, isWriterID(m.Writer) && m.Seq >= 0 && store.RoleOf(m.Phase) != store.RoleOther && bytes.Equal(formatClaim(m), data)
}

// readClaim returns nil if there is no such file.
func (s *dirStore) readClaim(path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	f, err := s.fs.Open(path, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer closeFile(f)
	data := make([]byte, maxClaim)
	n, err := f.ReadAt(data, 0)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:n], err
}

// names reports whether m's claim exists and is m's own.
func (c *claims) names(s *dirStore, m store.Meta) (bool, error) {
	role := store.RoleOf(m.Phase)
	if role == store.RoleOther {
		return false, nil
	}
	data, err := s.readClaim(c.path(role, m.Effect))
	return bytes.Equal(data, formatClaim(m)), err
}

// claim makes m's claim, and reports false if another record has it. A file that
// is not a claim is one that a crash cut short, or that another process is
// writing for the same record; either way it gets these bytes. With rewrite it
// gets them even if it has them.
func (s *dirStore) claim(m store.Meta, rewrite bool) (won bool, err error) {
	path, want := s.claims.path(store.RoleOf(m.Phase), m.Effect), formatClaim(m)
	if err = vfs.WriteFile(s.fs, path, os.O_EXCL, want, false); !errors.Is(err, fs.ErrExist) {
		return err == nil, err
	}
	have, err := s.readClaim(path)
	same := bytes.Equal(have, want)
	if err != nil || same && !rewrite {
		return err == nil, err
	}
	if _, ok := parseClaim(have); ok && !same {
		return false, nil
	}
	flag := 0
	if len(have) > len(want) {
		flag = os.O_TRUNC
	}
	err = vfs.WriteFile(s.fs, path, flag, want, false)
	return err == nil, err
}

func (c *claims) setUnmade(seq int64, unmade bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unmade == nil {
		c.unmade = map[int64]bool{}
	}
	if unmade {
		c.unmade[seq] = true
	} else {
		delete(c.unmade, seq)
	}
}

// madeHere reports that this process made e's claim.
func (s *dirStore) madeHere(e entry) bool {
	s.claims.mu.Lock()
	defer s.claims.mu.Unlock()
	return s.own != nil && e.writer == s.own.key && e.seq >= s.claims.ownFrom && !s.claims.unmade[e.seq]
}

func (s *dirStore) metaOf(e entry) (store.Meta, error) {
	s.mu.RLock()
	line, err := s.read(e)
	s.mu.RUnlock()
	if err != nil {
		return store.Meta{}, err
	}
	m, err := s.opts.Codec.Inspect(line.Raw)
	return m, store.At(err, line.Writer, line.Seq)
}

// A trust is how much makeClaims takes for granted.
type trust int

const (
	trustOwn     trust = iota // the claims that this process made are there
	trustReads                // a claim that reads right is right
	trustNothing              // one that reads right may not be on its way to the disk
)

// makeClaims makes the missing claims of entries.
func (s *dirStore) makeClaims(entries []entry, t trust) error {
	for _, e := range entries {
		if e.role == store.RoleOther || t == trustOwn && s.madeHere(e) {
			continue
		}
		m, err := s.metaOf(e)
		if err == nil {
			_, err = s.claim(m, t == trustNothing)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// replayClaims runs at Open. Claims past the watermark may not have survived a
// power loss, even after a clean Close.
func (s *dirStore) replayClaims() error {
	found, err := vfs.Exists(s.fs, s.path("index"))
	if err != nil {
		return err
	}
	if !found || s.claims.naming.Load() == nil {
		return s.rebuild(true)
	}
	if len(s.tail.entries) >= s.flushThreshold() {
		return s.flush()
	}
	return s.makeClaims(s.tail.entries, trustReads)
}
