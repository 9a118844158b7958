package dirstore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/effect-ledger/effect/internal/store"
	"github.com/effect-ledger/effect/internal/vfs"
)

// The tail is what every Open replays. The watermark moves when the tail is this
// long under load, at rest, and at Close.
const (
	flushUnderLoad = 16384
	flushAtRest    = 256
	flushAtClose   = 32
	restPeriod     = 2 * time.Second
)

// flusher moves the watermark in the background.
type flusher struct {
	// busy is held by whoever replaces the cache, and keeps its runs open.
	busy sync.Mutex

	mu      sync.Mutex
	running bool
	stopped bool
	wake    chan struct{}
	done    sync.WaitGroup
}

func (f *flusher) stop() {
	f.mu.Lock()
	f.stopped = true
	f.signal()
	f.mu.Unlock()
	f.done.Wait()
}

func (f *flusher) signal() {
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

func (s *dirStore) flushThreshold() int { return cmp.Or(s.flushAt, flushUnderLoad) }

// considerFlush runs after the tail has grown, with no lock held. A flush that
// fails costs only a longer replay, and is tried again.
func (s *dirStore) considerFlush() {
	length := s.tailLength()
	if s.flushAt > 0 {
		if length >= s.flushAt {
			_ = s.flush()
		}
		return
	}
	if length < flushAtRest {
		return
	}
	f := &s.flusher
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.running && !f.stopped {
		f.running, f.wake = true, make(chan struct{}, 1)
		f.done.Go(func() { s.flushWhenDue(length) })
	}
	if length >= flushUnderLoad {
		f.signal()
	}
}

func (s *dirStore) flushWhenDue(length int) {
	f := &s.flusher
	// wait reports whether the store is still open.
	wait := func(wake <-chan struct{}) bool {
		select {
		case <-wake:
		case <-time.After(restPeriod):
		}
		f.mu.Lock()
		defer f.mu.Unlock()
		return !f.stopped
	}
	for wait(f.wake) {
		before := length
		if length = s.tailLength(); length != before && length < flushUnderLoad {
			continue
		}
		if s.flush() != nil || s.tailLength() >= length {
			// Not again at once, however many commits ask for it.
			for start := time.Now(); time.Since(start) < restPeriod && wait(f.wake); {
			}
		}
		break
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.running = false
}

// replacingCache runs fn as the only one that may replace the cache: in this
// process and, for a writer, in any.
func (s *dirStore) replacingCache(wait bool, fn func() error) error {
	s.flusher.busy.Lock()
	defer s.flusher.busy.Unlock()
	if s.opts.ReadOnly {
		return fn()
	}
	try := func() error {
		if ok, err := s.kernel.tryLock(flushByte); !ok {
			return cmp.Or(err, store.ErrBusy)
		}
		return nil
	}
	err := try()
	if errors.Is(err, store.ErrBusy) {
		if !wait {
			return nil // that process's flush will do
		}
		err = waitFor(context.Background(), "the cache", try)
	}
	if err != nil {
		return err
	}
	defer s.kernel.unlock(flushByte)
	return fn()
}

// flush takes over the newest cache on disk, and as a writer adds the tail to it.
func (s *dirStore) flush() error {
	return s.replacingCache(false, func() error {
		newest, err := s.openCache()
		if err != nil {
			return err
		}
		switch {
		case newest.covers(s.cache) && (newest == nil || s.cache != nil && bytes.Equal(newest.text, s.cache.text)):
			newest.close()
		case newest.covers(s.cache):
			if err := s.committing(func() error { return s.setCache(newest) }); err != nil {
				newest.close()
				return err
			}
		case s.opts.ReadOnly:
			newest.close()
		default:
			// The cache was deleted or put back, perhaps along with the index.
			newest.close()
			return s.rescan(true)
		}
		if s.opts.ReadOnly {
			return nil
		}
		if err = s.moveWatermark(trustOwn); errors.Is(err, errCacheCorrupt) {
			return s.rescan(true)
		}
		return err
	})
}

// setCache runs under the commit lock, on a view that is current.
func (s *dirStore) setCache(c *cache) error {
	counts := c.watermark()
	for writer, count := range counts {
		if seg := s.segments[writer]; seg == nil || seg.count < count {
			return errCacheCorrupt
		}
	}
	var rest tail
	for _, e := range s.tail.entries {
		if e.seq >= counts[e.writer] {
			rest.add(e)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cache.close()
	s.cache, s.tail = c, rest
	return nil
}

// rebuild derives the view again from the segments alone. With persist, or as a
// writer that can, it rebuilds the cache and the index too.
func (s *dirStore) rebuild(persist bool) error {
	return s.replacingCache(true, func() error { return s.rescan(persist) })
}

func (s *dirStore) Repair(context.Context) error { return s.rebuild(true) }

func (s *dirStore) rescan(mustPersist bool) error {
	if err := s.locked(s.forgetCache); err != nil || s.opts.ReadOnly {
		return err
	}
	err := s.locked(func() error {
		// The watermark goes first: it vouches for claims that may be missing.
		if err := vfs.Mkdir(s.fs, s.path("cache")); err != nil {
			return err
		}
		if err := cmp.Or(vfs.Remove(s.fs, s.path("cache", "manifest")), s.fs.SyncDir(s.path("cache"))); err != nil {
			return err
		}
		if err := s.claims.loadKey(s); err != nil {
			return err
		}
		if s.claims.keyFault != "" {
			if err := s.claims.newKey(s); err != nil {
				return err
			}
		}
		return cmp.Or(vfs.Mkdir(s.fs, s.path("index")), s.fs.SyncDir(s.dir))
	})
	if err == nil {
		err = s.moveWatermark(trustReads)
	}
	if !mustPersist {
		return nil
	}
	return err
}

// forgetCache reads every segment into the tail. Readers keep the old view until
// the new one is whole.
func (s *dirStore) forgetCache() error {
	if err := cmp.Or(s.refresh(true), s.damage()); err != nil {
		return err
	}
	var fresh tail
	for _, seg := range s.inOrder {
		again := &advance{segment: segment{writer: seg.writer, key: seg.key, file: seg.file}}
		if err := s.scan(again, seg.size); err != nil {
			return err
		}
		for _, e := range again.entries {
			fresh.add(e)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cache.close()
	s.cache, s.tail = nil, fresh
	return nil
}

// moveWatermark makes the tail's claims durable, and then writes it to the cache.
func (s *dirStore) moveWatermark(t trust) error {
	m := manifest{Version: 1}
	var entries []entry
	err := s.committing(func() error {
		entries = slices.Clone(s.tail.entries)
		for _, seg := range s.inOrder {
			if seg.count > 0 {
				m.Marks = append(m.Marks, mark{seg.writer, seg.count, seg.hash, seg.size})
			}
		}
		return s.poisoned()
	})
	if err != nil || len(entries) == 0 {
		return err
	}
	if err := s.settleClaims(entries, t); err != nil {
		return err
	}
	defer s.pruneRuns()
	slices.SortFunc(entries, compareEntries)
	if m.Runs, m.Open, err = s.writeRuns(entries); err != nil {
		return err
	}
	text, err := m.format()
	if err != nil {
		return err
	}
	if err := s.fs.SyncDir(s.path("cache")); err != nil {
		return err
	}
	if err := vfs.WriteAtomic(s.fs, s.path("cache", "manifest"), text); err != nil {
		return err
	}
	c, err := s.openRuns(m, text)
	if err != nil {
		return err
	}
	if err = s.locked(func() error { return s.setCache(c) }); err != nil {
		c.close()
	}
	return err
}

// pruneRuns removes the runs that the manifest does not name: merged ones, and
// those of a flush that failed, which must not fill what is left of a disk. What
// it cannot remove, the next flush does.
func (s *dirStore) pruneRuns() {
	text, err := s.readManifest()
	if err != nil {
		return
	}
	m, _ := parseManifest(text)
	names, _ := vfs.Names(s.fs, s.path("cache"))
	for _, name := range names {
		if isRunName(name) && name != m.Open.Name && !slices.ContainsFunc(m.Runs, func(r runInfo) bool { return r.Name == name }) {
			_ = s.fs.Remove(s.path("cache", name))
		}
	}
}

// settleClaims makes the claims of entries durable. A sync that fails drops its
// data, and the next one succeeds without writing it, in whichever process. So
// cache/syncing stands while a sync has not been seen to succeed, and whoever
// finds it writes every claim again. It need not outlast the page cache.
func (s *dirStore) settleClaims(entries []entry, t trust) error {
	marker := s.path("cache", "syncing")
	if err := vfs.Mkdir(s.fs, s.path("cache")); err != nil {
		return err
	}
	if err := vfs.WriteFile(s.fs, marker, os.O_EXCL, nil, false); errors.Is(err, fs.ErrExist) {
		t = trustNothing
	} else if err != nil {
		return err
	}
	if err := s.makeClaims(entries, t); err != nil {
		return err
	}
	if err := s.syncClaims(entries); err != nil {
		return err
	}
	return s.fs.Remove(marker)
}

func (s *dirStore) syncClaims(entries []entry) (err error) {
	syncErr := s.fs.SyncFiles(s.path("index"), len(entries), func(yield func(string) bool) {
		for _, e := range entries {
			if e.role == store.RoleOther {
				continue
			}
			var m store.Meta
			if m, err = s.metaOf(e); err != nil || !yield(s.claims.path(e.role, m.Effect)) {
				return
			}
		}
	})
	return cmp.Or(err, syncErr)
}

// writeRuns merges sorted entries into the cache's runs and its open list.
func (s *dirStore) writeRuns(entries []entry) (runs []runInfo, open runInfo, err error) {
	var kept []*run
	if s.cache != nil {
		kept = s.cache.runs
	}
	cursors, size := []cursor{sliceCursor(entries)}, len(entries)
	for len(kept) > 0 && kept[len(kept)-1].Entries <= 2*size {
		last := kept[len(kept)-1]
		kept, cursors, size = kept[:len(kept)-1], append(cursors, last.cursor()), size+last.Entries
	}
	for _, r := range kept {
		runs = append(runs, r.runInfo)
	}
	intents, err := openIntents(s.cache, entries)
	if err != nil {
		return nil, open, err
	}
	slices.SortFunc(intents, compareEntries)
	if open, err = s.writeRun(sliceCursor(intents)); err != nil {
		return nil, open, err
	}
	added, err := s.writeRun(cursors...)
	return append(runs, added), open, err
}

// openIntents lists one intent of each effect that has no outcome.
func openIntents(c *cache, recent []entry) ([]entry, error) {
	seen := map[effectKey]bool{}
	for _, e := range recent {
		if e.role == store.RoleOutcome {
			seen[e.key] = true
		}
	}
	var open []entry
	if c != nil {
		for e, err := range merged(c.open.cursor()) {
			if err != nil {
				return nil, err
			}
			if !seen[e.key] {
				open, seen[e.key] = append(open, e), true
			}
		}
	}
	for _, e := range recent {
		if e.role != store.RoleIntent || seen[e.key] {
			continue
		}
		older, err := c.find(e.key)
		if err != nil {
			return nil, err
		}
		if seen[e.key] = true; !slices.ContainsFunc(older, isOutcome) {
			open = append(open, e)
		}
	}
	return open, nil
}

func isOutcome(e entry) bool { return e.role == store.RoleOutcome }
