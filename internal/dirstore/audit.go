package dirstore

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/effect-ledger/effect/internal/store"
	"github.com/effect-ledger/effect/internal/vfs"
)

// An audit checks the index and the cache against a snapshot's lines. It keeps
// eight bytes a claim, and a sum that does not depend on the order of the lines.
type audit struct {
	*snapshot
	seed maphash.Seed

	mu        sync.Mutex
	lines     int64
	sum       uint64
	matched   []uint64     // hashes of the paths of claims that were accounted for
	unmatched []store.Meta // lines whose claim is not theirs
	err       error
}

// maxFindings bounds what an audit of a badly damaged ledger keeps.
const maxFindings = 10_000

func (snap *snapshot) Audit() store.Audit { return &audit{snapshot: snap, seed: maphash.MakeSeed()} }

func (a *audit) hash(e entry) uint64 {
	e.offset, e.length = 0, 0
	return maphash.Comparable(a.seed, e)
}

func (a *audit) Line(m store.Meta) {
	role := store.RoleOf(m.Phase)
	sum := a.hash(entry{key: keyOf(m.Effect), writer: a.segments[m.Writer].key, seq: m.Seq, role: role})
	var path string
	var claim []byte
	var err error
	if role != store.RoleOther {
		path = a.s.claims.path(role, m.Effect)
		claim, err = a.s.readClaim(path)
	}
	own := path == "" || bytes.Equal(claim, formatClaim(m))
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lines, a.sum, a.err = a.lines+1, a.sum+sum, cmp.Or(a.err, err)
	if path != "" {
		a.matched = append(a.matched, maphash.String(a.seed, path))
	}
	if !own && len(a.unmatched) < flushUnderLoad*4 {
		a.unmatched = append(a.unmatched, m)
	}
}

type findings struct {
	faults   []*store.Damage
	warnings []string
}

func (f *findings) fault(reason string, m store.Meta, detail string) {
	if len(f.faults) < maxFindings {
		f.faults = append(f.faults, &store.Damage{Reason: reason, Writer: m.Writer, Seq: m.Seq, Detail: detail})
	}
}

func (a *audit) Finish(ctx context.Context) ([]*store.Damage, []string, error) {
	f := &findings{faults: slices.Clone(a.damage)}
	var total int64
	for _, writer := range a.writers {
		seg := a.segments[writer]
		if total += seg.count; seg.torn {
			f.warnings = append(f.warnings, fmt.Sprintf("torn-tail:%s:%d", writer, seg.count))
		}
	}
	if a.s.claims.naming.Load() == nil && a.lines > 0 {
		f.fault(a.keyFault, store.Meta{}, "index.key cannot be used; repair rebuilds the index")
	}
	err := cmp.Or(a.err, a.checkUnmatched(ctx, f))
	// Where lines failed, their claims and cache entries would only repeat that.
	if err == nil && a.lines == total && len(a.damage) == 0 {
		err = cmp.Or(a.checkOrphans(ctx, f), a.checkCache(f))
	}
	return f.faults, f.warnings, err
}

func (a *audit) checkUnmatched(ctx context.Context, f *findings) error {
	s := a.s
	hasIndex, err := vfs.Exists(s.fs, s.path("index"))
	if err != nil {
		return err
	}
	slices.SortFunc(a.unmatched, func(x, y store.Meta) int { return cmp.Or(cmp.Compare(x.Writer, y.Writer), cmp.Compare(x.Seq, y.Seq)) })
	for _, m := range a.unmatched {
		role := store.RoleOf(m.Phase)
		data, err := s.readClaim(s.claims.path(role, m.Effect))
		h, headErr := s.readHead(m.Writer)
		if err := cmp.Or(err, headErr, ctx.Err()); err != nil {
			return err
		}
		winner, whole := parseClaim(data)
		lostRace := whole && (winner.Writer != m.Writer || winner.Seq != m.Seq)
		if lostRace {
			if lostRace, err = a.holds(ctx, m.Effect, winner); err != nil {
				return err
			}
		}
		switch {
		case bytes.Equal(data, formatClaim(m)): // its writer was about to make it
		case lostRace:
			f.warnings = append(f.warnings, fmt.Sprintf("duplicate-%s:%s:%d", roleName(role), m.Writer, m.Seq))
		case whole:
			f.fault("index-segment-mismatch", m, "the record's claim names another record")
		case hasIndex && h.ours && m.Seq >= a.watermark[writerKey(m.Writer)]:
			// Past the watermark a claim need not be there yet. Open makes it.
			if live, err := s.ownerLives("writer-" + m.Writer); err != nil {
				return err
			} else if !live {
				f.warnings = append(f.warnings, "index-behind:"+m.Writer)
			}
		case data == nil:
			f.fault("index-missing", m, "the record has no claim; repair rebuilds the index")
		default:
			f.fault("index-entry-malformed", m, "the record's claim is unreadable; repair rebuilds the index")
		}
	}
	return nil
}

// holds reports whether the ledger now has the record that a claim names.
func (a *audit) holds(ctx context.Context, effect string, claim store.Meta) (bool, error) {
	h, err := a.s.History(ctx, effect)
	if _, damaged := errors.AsType[*store.Damage](err); damaged {
		return false, nil
	}
	return err == nil && slices.ContainsFunc(h.Lines, func(line store.Line) bool {
		m, err := a.s.opts.Codec.Inspect(line.Raw)
		return err == nil && bytes.Equal(formatClaim(m), formatClaim(claim))
	}), err
}

func isClaimName(name string) bool {
	stem, ok := strings.CutSuffix(name, ".json")
	return ok && len(stem) == 64 && spelledWith("0123456789abcdef", stem)
}

// checkOrphans looks at each claim that no line accounted for. It is a newer
// line's, or it proves that a record was lost.
func (a *audit) checkOrphans(ctx context.Context, f *findings) error {
	s := a.s
	if s.claims.naming.Load() == nil {
		return nil
	}
	slices.Sort(a.matched)
	var orphans []string
	for name, err := range s.fs.List(s.path("index")) {
		if errors.Is(err, fs.ErrNotExist) {
			break
		} else if err != nil {
			return err
		}
		path := s.path("index", name)
		if _, ok := slices.BinarySearch(a.matched, maphash.String(a.seed, path)); !ok && isClaimName(name) {
			orphans = append(orphans, path)
		}
	}
	// Each of these files was made after its record, so a later snapshot has it.
	newer := map[string]bool{}
	if len(orphans) > 0 {
		later, err := s.Snapshot(ctx)
		if err != nil {
			return err
		}
		defer later.Close()
		for _, writer := range later.Writers() {
			var from int64
			if seg := a.segments[writer]; seg != nil {
				from = seg.count
			}
			for line := range later.Scan(writer, from) {
				if m, err := s.opts.Codec.Inspect(line.Raw); err == nil && store.RoleOf(m.Phase) != store.RoleOther {
					newer[s.claims.path(store.RoleOf(m.Phase), m.Effect)] = true
				}
			}
		}
	}
	for _, path := range orphans {
		if newer[path] {
			continue
		}
		data, err := s.readClaim(path)
		m, whole := parseClaim(data)
		pending, pendingErr := vfs.Exists(s.fs, s.path("segments", m.Writer+".pending"))
		switch err := cmp.Or(err, ctx.Err()); {
		case err != nil:
			return err
		case !whole:
			f.fault("index-entry-malformed", store.Meta{}, path+" is not a claim, and no record has its name")
		case path != s.claims.path(store.RoleOf(m.Phase), m.Effect):
			f.fault("index-name-mismatch", m, "the claim is stored under another name")
		case pendingErr != nil:
			return pendingErr
		case pending:
			f.warnings = append(f.warnings, fmt.Sprintf("pending-append:%s:%d", m.Writer, m.Seq))
		case len(f.faults) < maxFindings:
			if held, err := a.holds(ctx, m.Effect, m); err != nil {
				return err
			} else if !held {
				f.fault("index-dangling", m, "the index has a claim whose record is gone")
			}
		}
	}
	return nil
}

func (a *audit) checkCache(f *findings) error {
	s := a.s
	counts := map[uint64]int64{}
	for _, seg := range a.segments {
		counts[seg.key] = seg.count
	}
	var sum uint64
	add := func(e entry) {
		if e.seq < counts[e.writer] {
			sum += a.hash(e)
		}
	}
	read := func() error {
		s.flusher.busy.Lock()
		defer s.flusher.busy.Unlock()
		s.mu.RLock()
		c := s.cache
		for _, e := range s.tail.entries {
			add(e)
		}
		s.mu.RUnlock()
		for i := 0; c != nil && i < len(c.runs); i++ {
			for e, err := range merged(c.runs[i].cursor()) {
				if err != nil {
					return err
				}
				add(e)
			}
		}
		return nil
	}
	err := read()
	if errors.Is(err, errCacheCorrupt) {
		return s.rebuild(false)
	}
	if err == nil && sum != a.sum {
		f.fault("cache-mismatch", store.Meta{}, "the cache does not place the records that the segments hold; repair rebuilds it")
	}
	return err
}
