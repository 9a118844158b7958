package dirstore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/effect-ledger/effect/internal/store"
	"github.com/effect-ledger/effect/internal/vfs"
)

// A watchedFile stays open, so that its inode cannot pass to its replacement.
type watchedFile struct {
	file vfs.File
	info vfs.Info
}

// A listing is when segments/ was last read.
type listing struct {
	modTime time.Time
	// settled: modTime was old enough then that any change since has moved it.
	settled bool
}

// spelledWith reports whether s has only bytes of an alphabet.
func spelledWith(alphabet, s string) bool { return strings.Trim(s, alphabet) == "" }

func isWriterID(s string) bool {
	return len(s) >= 1 && len(s) <= 64 && s[0] != '-' && spelledWith("abcdefghijklmnopqrstuvwxyz0123456789-", s)
}

func writerOf(name, suffix string) (string, bool) {
	writer, ok := strings.CutSuffix(name, suffix)
	return writer, ok && isWriterID(writer)
}

func (s *dirStore) segmentPath(writer string) string { return s.path("segments", writer+".jsonl") }

// refresh catches up on other writers, and repairs what a dead one left. It runs
// under the commit lock, where no writer of ours is in the middle of a batch.
// Damage is left in the view. Unless thorough, it trusts the modification time of
// segments/, which may only delay the news of a new writer.
func (s *dirStore) refresh(thorough bool) error {
	if err := s.refreshKeyring(); err != nil {
		return err
	}
	pending, err := s.listSegments(thorough)
	if err != nil {
		return err
	}
	for _, seg := range s.inOrder {
		if seg.damage != nil {
			continue
		}
		err := s.catchUp(seg)
		if d, ok := errors.AsType[*store.Damage](err); ok {
			s.mu.Lock()
			seg.damage, s.damaged = d, true
			s.mu.Unlock()
		} else if err != nil {
			return err
		}
	}
	for _, writer := range pending {
		if err := s.settlePending(writer); err != nil {
			return err
		}
	}
	return nil
}

func (s *dirStore) refreshKeyring() error {
	path := s.path("keyring.json")
	info, err := s.fs.Stat(path)
	if err != nil || s.keyring.file != nil && info == s.keyring.info {
		return err
	}
	f, err := s.fs.Open(path, os.O_RDONLY)
	if err != nil {
		return err
	}
	var data []byte
	if info, err = f.Stat(); err == nil {
		data, err = vfs.ReadAll(f, store.MaxDocument)
	}
	if errors.Is(err, vfs.ErrTooLarge) {
		err = store.Damaged("keyring-malformed", "the keyring is larger than %d bytes", store.MaxDocument)
	}
	// A rotation may have died before syncing, and its key must outlive what it signs.
	if err == nil && !s.opts.ReadOnly {
		err = s.fs.SyncDir(s.dir)
	}
	if err != nil {
		closeFile(f)
		return err
	}
	closeFile(s.keyring.file)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keyring, s.view.keyring = watchedFile{f, info}, data
	return nil
}

// listSegments adds new segments to the view, and returns the writers that have
// a pending file of the reference's.
func (s *dirStore) listSegments(thorough bool) (pending []string, err error) {
	dir := s.path("segments")
	info, err := s.fs.Stat(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil || !thorough && s.listed.settled && info.ModTime.Equal(s.listed.modTime) {
		return nil, err
	}
	tick := 50 * time.Millisecond
	if info.ModTime.Nanosecond() == 0 {
		tick = 2500 * time.Millisecond
	}
	listed := listing{info.ModTime, time.Since(info.ModTime) > tick}
	names, err := vfs.Names(s.fs, dir)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if writer, ok := writerOf(name, ".jsonl"); ok {
			s.segment(writer)
		} else if writer, ok := writerOf(name, ".pending"); ok {
			pending = append(pending, writer)
		}
	}
	s.listed = listed
	return pending, nil
}

func (seg *segment) damaged(reason string, seq int64, detail string) error {
	return &store.Damage{Reason: reason, Writer: seg.writer, Seq: seq, Detail: detail}
}

func (s *dirStore) catchUp(seg *segment) error {
	info, err := s.fs.Stat(s.segmentPath(seg.writer))
	missing := errors.Is(err, fs.ErrNotExist)
	if err != nil && !missing || seg.file != nil && info.ID == seg.id && info.Size == seg.size && seg.count >= seg.floor && !seg.torn {
		return err
	}
	h, err := s.readHead(seg.writer)
	if err != nil {
		return err
	}
	floor := max(seg.floor, h.synced)
	if missing {
		if max(floor, seg.count) > 0 || seg == s.own {
			return seg.damaged("segment-missing", 0, "the segment is gone")
		}
		return nil
	}
	if seg.file == nil || info.ID != seg.id || info.Size < seg.size {
		if info, err = s.reopen(seg); err != nil {
			return err
		}
	}
	next := &advance{segment: *seg}
	next.floor, next.torn = floor, false
	bad := s.scan(next, info.Size)
	if _, damaged := errors.AsType[*store.Damage](bad); bad != nil && !damaged {
		return bad
	}
	if next.count < floor {
		return cmp.Or(bad, seg.damaged("segment-truncated", next.count, "the segment had "+strconv.FormatInt(floor, 10)+" records"))
	}
	if bad != nil {
		if err := s.repairTail(next, h, info.Size, bad); err != nil {
			return err
		}
	}
	if next.count > floor && !s.opts.ReadOnly {
		if err := s.adopt(&next.segment, h, seg.size); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	seg.progress = next.progress
	for _, e := range next.entries {
		s.tail.add(e)
	}
	return nil
}

// An advance is a copy of a segment that has been read further. It enters the
// view only once its lines are durable, so that no answer rests on a line that a
// power loss could take back, and a catch-up that fails starts again from the top.
type advance struct {
	segment
	entries []entry
}

// reopen follows a segment that is new to the view or was replaced by a purge,
// and finds the end of the known lines in it.
func (s *dirStore) reopen(seg *segment) (vfs.Info, error) {
	flag := os.O_RDWR
	if s.opts.ReadOnly {
		flag = os.O_RDONLY
	}
	f, err := s.fs.Open(s.segmentPath(seg.writer), flag)
	if err != nil {
		return vfs.Info{}, err
	}
	info, err := f.Stat()
	// Whoever gave the file this name may have died before syncing that.
	if err == nil && !s.opts.ReadOnly {
		err = s.fs.SyncDir(s.path("segments"))
	}
	var last span
	if err == nil && seg.count > 0 {
		if last, err = seek(f, info.Size, seg.count, seg.count-1); errors.Is(err, errNoLine) {
			err = seg.damaged("segment-truncated", seg.count-1, "the record is gone")
		} else if err == nil {
			m, inspectErr := s.opts.Codec.Inspect(last.raw)
			if err = store.At(inspectErr, seg.writer, seg.count-1); err == nil && m.Hash != seg.hash {
				err = seg.damaged("chain-broken", m.Seq, "another record was here before")
			}
		}
	}
	if err != nil {
		closeFile(f)
		return info, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	closeFile(seg.file)
	if seg.file, seg.id, seg.size = f, info.ID, 0; seg.count > 0 {
		seg.size = last.end()
	}
	return info, nil
}

// scan adds the good lines up to size, and returns what is wrong with the next.
func (s *dirStore) scan(a *advance, size int64) error {
	for sp, err := range spans(a.file, a.size, size) {
		var m store.Meta
		if err == nil {
			m, err = s.follows(&a.segment, sp.raw)
		}
		if err != nil {
			return store.At(err, a.writer, a.count)
		}
		a.entries = append(a.entries, a.extend(m, len(sp.raw)))
	}
	return nil
}

// follows checks that raw is the next line of a segment.
func (s *dirStore) follows(seg *segment, raw []byte) (store.Meta, error) {
	m, err := s.opts.Codec.Inspect(raw)
	switch {
	case err != nil:
	case m.Writer != seg.writer:
		err = store.Damaged("writer-mismatch", "the record belongs to writer %s", m.Writer)
	case m.Seq != seg.count:
		err = store.Damaged("seq-mismatch", "the record belongs at seq %d", m.Seq)
	case m.Prev != seg.hash:
		err = store.Damaged("chain-broken", "the record does not follow the one before it")
	}
	return m, err
}

// repairTail cuts what follows the good lines if it can only be a batch that was
// never acknowledged, and otherwise returns bad.
func (s *dirStore) repairTail(a *advance, h head, size int64, bad error) error {
	seg := &a.segment
	if size-seg.size > maxBatchBytes {
		return bad
	}
	rest := make([]byte, size-seg.size)
	if _, err := seg.file.ReadAt(rest, seg.size); err != nil {
		return err
	}
	// An unsynced write ends early, or has zeros where it did not land. A flipped
	// bit looks like neither.
	first, others, ended := bytes.Cut(rest, []byte("\n"))
	if ended && !(h.open && bytes.IndexByte(first, 0) >= 0) { //nolint:staticcheck // reads as the rule does
		return bad
	}
	if covered, err := s.checkpointCovers(seg); covered || err != nil {
		return cmp.Or(err, bad)
	}
	// Claims follow the sync, so a line that has one was synced, with all before it.
	for raw := range bytes.SplitSeq(others, []byte("\n")) {
		if m, err := s.opts.Codec.Inspect(raw); err == nil {
			if claimed, err := s.claims.names(s, m); claimed || err != nil {
				return cmp.Or(err, bad)
			}
		}
	}
	foreign, err := s.foreignLock(seg.writer)
	if err != nil {
		return err
	}
	// Another implementation's writer may have finished the line meanwhile.
	info, err := seg.file.Stat()
	if seg.torn = foreign || s.opts.ReadOnly || info.Size != size; seg.torn || err != nil {
		return err
	}
	if _, broken := s.follows(seg, rest); broken == nil && !ended {
		if _, err := seg.file.WriteAt([]byte("\n"), size); err != nil {
			return err
		}
		return s.scan(a, size+1)
	}
	return seg.cut()
}

// cut durably drops what follows the good lines. One byte of it stays until the
// rest is gone for good: if this fails, whoever comes next still finds a torn
// tail, and does not build on a cut that a power loss could undo.
func (seg *segment) cut() error {
	for _, size := range []int64{seg.size + 1, seg.size} {
		if err := seg.file.Truncate(size); err != nil {
			return err
		}
		if err := seg.file.Sync(); err != nil {
			return err
		}
	}
	return nil
}

func (s *dirStore) checkpointCovers(seg *segment) (bool, error) {
	ctx := context.Background()
	n, err := s.LastCheckpoint(ctx)
	if n < 0 || err != nil {
		return false, err
	}
	data, err := s.Get(ctx, store.Checkpoints, strconv.FormatInt(n, 10))
	if err != nil {
		return false, err
	}
	heads, err := s.opts.Codec.CheckpointHeads(data)
	for _, h := range heads {
		if h.Writer == seg.writer && h.Count > seg.count {
			return true, nil
		}
	}
	return false, err
}

// adopt makes durable the lines that their writer did not live to sync, before
// anything is built on them. It writes them again, because after a failed sync
// Linux keeps such pages in memory but takes them for clean.
func (s *dirStore) adopt(seg *segment, h head, from int64) error {
	from = max(from, seg.size-maxBatchBytes)
	data := make([]byte, seg.size-from)
	if _, err := seg.file.ReadAt(data, from); err != nil {
		return err
	}
	if _, err := seg.file.WriteAt(data, from); err != nil {
		return err
	}
	if err := seg.file.Sync(); err != nil {
		return err
	}
	if seg.floor, h.synced = seg.count, seg.count; h.ours {
		_ = vfs.WriteFile(s.fs, s.headPath(seg.writer), 0, h.format(), false) // a lower bound either way
	}
	return nil
}
