package effect

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/effect-ledger/effect/internal/canon"
	"github.com/effect-ledger/effect/internal/store"
)

func sequenceName(n int64) string { return strconv.FormatInt(n, 10) }

// lastLocalCheckpoint returns nil if there is none. The keyring is read second,
// so that it is at least as new.
func (l *Ledger) lastLocalCheckpoint(ctx context.Context) (*checkpointDoc, error) {
	n, err := l.store.LastCheckpoint(ctx)
	if n < 0 || err != nil {
		return nil, err
	}
	data, err := l.store.Get(ctx, store.Checkpoints, sequenceName(n))
	if err != nil {
		return nil, err
	}
	ring, err := l.keyring(ctx)
	if err != nil {
		return nil, err
	}
	return ring.checkCheckpoint(data)
}

func (l *Ledger) lastCheckpointTime(ctx context.Context) (time.Time, error) {
	local, published, err := l.lastCheckpoints(ctx)
	var t time.Time
	for _, c := range []*checkpointDoc{local, published} {
		if c != nil {
			t = later(t, c.createdAt())
		}
	}
	return t, err
}

// lastCheckpoints returns the ledger's newest checkpoint and the sink's. A
// checkpoint goes to the sink first, so the sink's is read second and is never
// the older of the two.
func (l *Ledger) lastCheckpoints(ctx context.Context) (local, published *checkpointDoc, err error) {
	if local, err = l.lastLocalCheckpoint(ctx); err != nil {
		return nil, nil, err
	}
	data, err := l.readSink(ctx)
	if data == nil || err != nil {
		return local, nil, err
	}
	ring, err := l.keyring(ctx)
	if err != nil {
		return nil, nil, err
	}
	published, err = ring.checkCheckpoint(data)
	return local, published, inSink(err)
}

func inSink(err error) error {
	if d, ok := errors.AsType[*store.Damage](err); ok {
		return &store.Damage{Reason: "sink-" + d.Reason, Detail: d.Detail}
	}
	return err
}

// checkNotBehind refuses a ledger that has lost records which a checkpoint
// covers: they may be effects that would run again.
func (l *Ledger) checkNotBehind(ctx context.Context) error {
	local, published, err := l.lastCheckpoints(ctx)
	if err != nil || local == nil && published == nil {
		return err
	}
	snap, err := l.store.Snapshot(ctx)
	if err != nil {
		return err
	}
	defer snap.Close()
	for _, head := range slices.Concat(local.heads(), published.heads()) {
		if err := checkHead(snap, head); err != nil {
			return err
		}
	}
	return nil
}

// checkHead requires a segment to hold the record that a checkpoint names.
func checkHead(snap store.Snapshot, head store.Head) error {
	seq := head.Count - 1
	if !slices.Contains(snap.Writers(), head.Writer) {
		return store.At(store.Damaged("segment-missing", "a checkpoint covers %d records of this writer", head.Count), head.Writer, 0)
	}
	for line, err := range snap.Scan(head.Writer, seq) {
		if err != nil {
			return err
		}
		if parsed, err := parseLine(line.Raw); err != nil || parsed.Hash != head.Hash {
			return store.At(store.Damaged("checkpoint-head-mismatch", "a checkpoint names another record here"), head.Writer, seq)
		}
		return nil
	}
	return store.At(store.Damaged("segment-truncated", "a checkpoint covers this record, but the segment ends before it"), head.Writer, seq)
}

// Checkpoint verifies the records since the last checkpoint, signs the end of
// every segment, publishes that to the sink, and keeps a copy. Writers go on
// beside it. It needs Config.Sink and at least one record.
func (l *Ledger) Checkpoint(ctx context.Context) (Checkpoint, error) {
	if l.cfg.Sink == nil {
		return Checkpoint{}, invalid("sink-missing", "a checkpoint needs Config.Sink, since a copy inside the ledger proves nothing about it")
	}
	var cp Checkpoint
	err := l.exclusive(ctx, []string{store.LockCheckpoint}, func() (err error) {
		cp, err = l.checkpoint(ctx, false)
		return err
	})
	return cp, err
}

// checkpoint runs under the checkpoint lock. With ifNew, it takes none of a
// ledger that is as the last one left it.
func (l *Ledger) checkpoint(ctx context.Context, ifNew bool) (Checkpoint, error) {
	previous, err := l.previousCheckpoint(ctx)
	if err != nil {
		return Checkpoint{}, err
	}
	snap, err := l.store.Snapshot(ctx)
	if err != nil {
		return Checkpoint{}, err
	}
	defer snap.Close()
	ring, err := l.keys.keyring(snap.Keyring())
	if err != nil {
		return Checkpoint{}, err
	}
	doc := &checkpointDoc{SchemaVersion: checkpointSchema, Scope: ring.Scope, KeyringDigest: canon.Digest(mustCanonical(ring.doc))}
	if doc.Writers, err = verifiedEnds(ctx, snap, ring, previous.heads()); err != nil {
		return Checkpoint{}, err
	}
	doc.Root = canon.Digest(mustCanonical(doc.Writers))
	switch {
	case ifNew && (len(doc.Writers) == 0 || previous != nil && previous.Root == doc.Root && previous.KeyringDigest == doc.KeyringDigest):
		return Checkpoint{}, nil
	case len(doc.Writers) == 0:
		return Checkpoint{}, invalid("ledger-empty", "the ledger has no record to checkpoint")
	case previous != nil:
		doc.Sequence, doc.PreviousCheckpoint = previous.Sequence+1, new(previous.digest())
	}
	key, now, err := l.keys.signing(snap.Keyring(), l.now())
	if err != nil {
		return Checkpoint{}, err
	}
	if previous != nil {
		// A rotation ends the key's window after the newest checkpoint, so whatever
		// the clock did, no earlier one may have a later time.
		now = later(now, ceilMillisecond(previous.createdAt()))
	}
	doc.CreatedAt = formatTime(now)
	sig, err := key.sign(doc.signed())
	if err != nil {
		return Checkpoint{}, err
	}
	doc.Signatures = []signature{sig}
	return l.publish(ctx, doc)
}

// previousCheckpoint returns the checkpoint to follow, and keeps the sink's if a
// crash came between publishing it and keeping it.
func (l *Ledger) previousCheckpoint(ctx context.Context) (*checkpointDoc, error) {
	local, published, err := l.lastCheckpoints(ctx)
	if err != nil || published == nil {
		return local, err
	}
	if err := compareWithSink(local, published); err != nil {
		return nil, err
	}
	if local == nil || local.Sequence < published.Sequence {
		err = l.keepCheckpoint(ctx, published)
	}
	return published, err
}

// compareWithSink requires the sink's checkpoint to be the local one or the next.
func compareWithSink(local, published *checkpointDoc) error {
	sequence, digest := int64(-1), ""
	if local != nil {
		sequence, digest = local.Sequence, local.digest()
	}
	switch cp := published.public(); {
	case cp.Sequence < sequence:
		return store.Damaged("checkpoint-sink-behind", "the sink has checkpoint %d, and the ledger %d", cp.Sequence, sequence)
	case cp.Sequence > sequence+1:
		return store.Damaged("checkpoint-sequence-gap", "the sink has checkpoint %d, and the ledger lacks the one before it", cp.Sequence)
	case cp.Sequence == sequence && cp.Digest != digest, cp.Sequence > sequence && cp.Previous != digest:
		return store.Damaged("checkpoint-divergence", "the sink's checkpoint %d does not belong to the ledger's chain", cp.Sequence)
	}
	return nil
}

// verifiedEnds checks every line past the heads of the previous checkpoint.
func verifiedEnds(ctx context.Context, snap store.Snapshot, ring *Keyring, previous []store.Head) ([]checkpointEnd, error) {
	from := map[string]store.Head{}
	for _, head := range previous {
		if err := checkHead(snap, head); err != nil {
			return nil, err
		}
		from[head.Writer] = head
	}
	var ends []checkpointEnd
	for _, writer := range snap.Writers() {
		head := from[writer]
		head.Writer = writer
		var first error
		head, err := verifySegment(ctx, snap, ring, head, nil, func(d *store.Damage) { first = cmp.Or(first, error(d)) })
		if err = cmp.Or(err, first); err != nil {
			return nil, err
		}
		if head.Count > 0 {
			ends = append(ends, checkpointEnd{WriterHead{writer, head.Count, head.Hash}, segmentPath(writer)})
		}
	}
	return ends, nil
}

func (l *Ledger) publish(ctx context.Context, doc *checkpointDoc) (Checkpoint, error) {
	cp := doc.public()
	if err := l.cosign(ctx, cp); err != nil {
		return Checkpoint{}, err
	}
	var err error
	if cp.Reference, err = l.cfg.Sink.Publish(ctx, cp); err != nil {
		return Checkpoint{}, sinkError("cannot publish the checkpoint", err)
	}
	return cp, l.keepCheckpoint(context.WithoutCancel(ctx), doc)
}

// cosign runs before the checkpoint is published, so that none is without its
// co-signature. It also drops one that an abandoned attempt left at this sequence.
func (l *Ledger) cosign(ctx context.Context, cp Checkpoint) error {
	name := sequenceName(cp.Sequence)
	if l.cfg.Cosigner == nil {
		return l.store.Delete(ctx, store.Cosignatures, name)
	}
	sig, err := l.cfg.Cosigner.Cosign(ctx, cp.Data)
	if err != nil {
		return keyError("cosign-failed", err, "cannot co-sign the checkpoint: %v", err)
	}
	return l.store.Put(ctx, store.Cosignatures, name, sig)
}

// checkCosignature reports whether the checkpoint has one.
func (l *Ledger) checkCosignature(ctx context.Context, cp Checkpoint) (bool, error) {
	sig, err := l.store.Get(ctx, store.Cosignatures, sequenceName(cp.Sequence))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if err := l.cfg.Cosigner.CheckCosignature(ctx, cp.Data, sig); err != nil {
		return true, store.Damaged("checkpoint-cosignature-invalid", "%v", err)
	}
	return true, nil
}

func (l *Ledger) keepCheckpoint(ctx context.Context, doc *checkpointDoc) error {
	data, err := formatDocument(doc)
	if err != nil {
		return err
	}
	return l.store.Put(ctx, store.Checkpoints, sequenceName(doc.Sequence), data)
}

func (l *Ledger) automaticCheckpoints() bool {
	return l.cfg.Sink != nil && l.cfg.Key != nil && l.cfg.CheckpointEvery >= 0
}

func (l *Ledger) checkpointIfNew(ctx context.Context) error {
	return l.underLocks(ctx, []string{store.LockCheckpoint}, func() error {
		_, err := l.checkpoint(ctx, true)
		return err
	})
}

func (l *Ledger) startCheckpoints() {
	if !l.automaticCheckpoints() {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	l.stopCheckpoints = func() { cancel(); wg.Wait() }
	wg.Go(func() {
		for sleep(ctx, cmp.Or(l.cfg.CheckpointEvery, 5*time.Minute)) {
			if err := l.checkpointIfNew(ctx); err != nil && ctx.Err() == nil {
				l.cfg.Logger.Error("effect: the automatic checkpoint failed", "error", classify("", err))
			}
		}
	})
}

func (l *Ledger) lastCheckpoint() error {
	if !l.automaticCheckpoints() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	return l.checkpointIfNew(ctx)
}
