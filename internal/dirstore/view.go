package dirstore

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/effect-ledger/effect/internal/store"
	"github.com/effect-ledger/effect/internal/vfs"
)

// A view is what this process knows of the ledger: where each line is, from the
// cache up to its watermark and from the tail after it.
type view struct {
	keyring  []byte
	segments map[uint64]*segment
	inOrder  []*segment // by writer
	cache    *cache     // nil: the watermark is at the start
	tail     tail
	damaged  bool
}

type segment struct {
	writer string
	key    uint64
	file   vfs.File
	id     uint64
	damage *store.Damage
	progress
}

type progress struct {
	// The good lines: how many, the last one's hash, and where they end.
	count int64
	hash  string
	size  int64
	// floor is a count that the segment is known to have had on stable storage.
	floor int64
	// torn: bytes follow the good lines that this process may not cut.
	torn bool
}

type effectKey [16]byte

func keyOf(effect string) effectKey {
	sum := sha256.Sum256([]byte(effect))
	return effectKey(sum[:16])
}

func writerKey(writer string) uint64 {
	sum := sha256.Sum256([]byte(writer))
	return binary.BigEndian.Uint64(sum[:])
}

// An entry places one line.
type entry struct {
	key    effectKey
	writer uint64
	seq    int64
	offset int64
	length uint32
	role   store.Role
}

type tail struct {
	entries []entry
	// last and before chain the entries of one effect, as indexes from 1.
	last   map[effectKey]int32
	before []int32
}

func (t *tail) add(e entry) {
	if t.last == nil {
		t.last = map[effectKey]int32{}
	}
	t.entries, t.before = append(t.entries, e), append(t.before, t.last[e.key])
	t.last[e.key] = int32(len(t.entries))
}

func (t *tail) find(key effectKey, found []entry) []entry {
	for i := t.last[key]; i > 0; i = t.before[i-1] {
		found = append(found, t.entries[i-1])
	}
	return found
}

// segment returns a writer's segment, which it adds to the view if need be.
func (s *dirStore) segment(writer string) *segment {
	key := writerKey(writer)
	if s.segments[key] == nil {
		s.mu.Lock()
		s.segments[key] = &segment{writer: writer, key: key}
		i, _ := slices.BinarySearchFunc(s.inOrder, writer, func(seg *segment, writer string) int { return cmp.Compare(seg.writer, writer) })
		s.inOrder = slices.Insert(s.inOrder, i, s.segments[key])
		s.mu.Unlock()
	}
	return s.segments[key]
}

// extend takes a segment's next good line, and returns its entry.
func (seg *segment) extend(m store.Meta, length int) entry {
	e := entry{keyOf(m.Effect), seg.key, m.Seq, seg.size, uint32(length), store.RoleOf(m.Phase)}
	seg.count, seg.hash, seg.size = m.Seq+1, m.Hash, seg.size+int64(length)+1
	return e
}

// damage is why no question about an effect can be answered: a segment that
// cannot be read to its end may hide any record.
func (v *view) damage() error {
	if !v.damaged {
		return nil
	}
	for _, seg := range v.inOrder {
		if seg.damage != nil {
			return seg.damage
		}
	}
	return nil
}

func (v *view) find(key effectKey) ([]entry, error) {
	found, err := v.cache.find(key)
	return v.tail.find(key, found), err
}

func (s *dirStore) tailLength() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.tail.entries)
}

// read returns the line that e places, unchecked.
func (v *view) read(e entry) (store.Line, error) {
	seg := v.segments[e.writer]
	if seg == nil || seg.file == nil {
		return store.Line{}, errCacheCorrupt
	}
	line := store.Line{Meta: store.Meta{Writer: seg.writer, Seq: e.seq}}
	// The hint holds if one whole line with this seq is there.
	lead := min(e.offset, 1)
	buf := make([]byte, lead+int64(e.length)+1)
	n, err := seg.file.ReadAt(buf, e.offset-lead)
	if err != nil && !errors.Is(err, io.EOF) {
		return line, err
	}
	if line.Raw = buf[lead : len(buf)-1]; n == len(buf) && bytes.IndexByte(buf[lead:], '\n') == len(line.Raw) && (lead == 0 || buf[0] == '\n') {
		if seq, ok := seqOf(line.Raw); ok && seq == e.seq {
			return line, nil
		}
	}
	sp, err := seek(seg.file, seg.size, seg.count, e.seq)
	if errors.Is(err, errNoLine) {
		err = store.At(store.Damaged("segment-line-malformed", "the line is missing or unreadable"), seg.writer, e.seq)
	}
	line.Raw = sp.raw
	return line, err
}

// reading runs fn on the view. A cache that turns out corrupt is rebuilt from
// the segments, and fn runs again.
func (s *dirStore) reading(fn func() error) error {
	run := func() error {
		s.mu.RLock()
		defer s.mu.RUnlock()
		if s.closed.Load() {
			return store.ErrClosed
		}
		if err := s.damage(); err != nil {
			return err
		}
		return fn()
	}
	err := run()
	if errors.Is(err, errCacheCorrupt) {
		if err = s.rebuild(false); err == nil {
			err = run()
		}
	}
	return err
}
