package dirstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/effect-ledger/effect/internal/canon"
	"github.com/effect-ledger/effect/internal/store"
	"github.com/effect-ledger/effect/internal/vfs"
)

// A named lock is the contract's locks/<name>.lock directory, which shuts out
// the reference, and a kernel lock, which is taken first and dropped last. The
// file "kernel" in the directory says that its owner took both. If that file is
// there and the kernel lock is free, the owner is dead, whatever became of its PID.
const (
	guardName  = "recover-guard"
	markerFile = "kernel"
)

type heldLock struct {
	// published is false while the directory is still a dead owner's.
	published bool
}

func (s *dirStore) lockDir(name string) string {
	if name == guardName {
		return s.path("locks", ".recover.guard")
	}
	return s.path("locks", name+".lock")
}

// takeKernel takes the kernel half of a named lock.
func (s *dirStore) takeKernel(name string) (bool, error) {
	k := &s.kernel
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.named[name] != nil {
		return false, nil
	}
	if err := k.inPlace(); err != nil {
		return false, err
	}
	ok, err := k.tryLock(lockByte(name))
	if ok {
		k.named[name] = &heldLock{}
	}
	return ok, err
}

func (s *dirStore) held(name string) (lock heldLock, ok bool) {
	s.kernel.mu.Lock()
	defer s.kernel.mu.Unlock()
	if h := s.kernel.named[name]; h != nil {
		return *h, true
	}
	return lock, false
}

// tryNamed takes a named lock or returns ErrBusy. With ErrStaleLock the caller
// holds the kernel half, and a dead owner the directory.
func (s *dirStore) tryNamed(name string) error {
	if ok, err := s.takeKernel(name); !ok {
		return cmp.Or(err, store.ErrBusy)
	}
	stale, err := vfs.Exists(s.fs, filepath.Join(s.lockDir(name), markerFile))
	if stale {
		return store.ErrStaleLock
	}
	if err == nil {
		err = s.publish(name)
	}
	if err != nil {
		_ = s.dropNamed(name) // nothing was published
	}
	return err
}

// publish renames a finished directory into place, so that no crash leaves a
// lock without an owner.
func (s *dirStore) publish(name string) error {
	dir := s.lockDir(name)
	if taken, err := vfs.Exists(s.fs, dir); taken || err != nil {
		return cmp.Or(err, store.ErrBusy)
	}
	var id [16]byte
	_, _ = rand.Read(id[:]) // it cannot fail
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
	owner := fmt.Appendf(nil, "%d:%x-%x-%x-%x-%x\n", os.Getpid(), id[:4], id[4:6], id[6:8], id[8:10], id[10:])
	temp := s.path("locks", "."+name+vfs.TempSuffix)
	for _, step := range []func() error{
		func() error { return s.discard(temp) },
		func() error { return s.fs.Mkdir(temp) },
		func() error { return vfs.WriteFile(s.fs, filepath.Join(temp, markerFile), os.O_EXCL, nil, true) },
		func() error { return vfs.WriteFile(s.fs, filepath.Join(temp, "owner"), os.O_EXCL, owner, true) },
		func() error { return s.fs.SyncDir(temp) },
		func() error { return s.fs.Rename(temp, dir) },
	} {
		if err := step(); errors.Is(err, fs.ErrExist) {
			return store.ErrBusy
		} else if err != nil {
			return err
		}
	}
	s.kernel.mu.Lock()
	defer s.kernel.mu.Unlock()
	s.kernel.named[name].published = true
	return nil
}

func (s *dirStore) unpublish(name string) error {
	temp := s.path("locks", "."+name+vfs.TempSuffix)
	if err := s.discard(temp); err != nil {
		return err
	}
	if err := s.fs.Rename(s.lockDir(name), temp); err != nil {
		return err
	}
	return s.discard(temp)
}

// discard empties a directory only once it has durably left the lock's name, where
// a power loss would otherwise leave it with no owner.
func (s *dirStore) discard(temp string) error {
	if found, err := vfs.Exists(s.fs, temp); !found {
		return err
	}
	if err := s.fs.SyncDir(s.path("locks")); err != nil {
		return err
	}
	return vfs.RemoveDir(s.fs, temp)
}

func (s *dirStore) dropNamed(name string) (err error) {
	lock, ok := s.held(name)
	if !ok {
		return nil
	}
	if lock.published {
		if err = s.kernel.inPlace(); err == nil {
			err = s.unpublish(name)
		}
	}
	s.kernel.mu.Lock()
	defer s.kernel.mu.Unlock()
	s.kernel.unlock(lockByte(name))
	delete(s.kernel.named, name)
	return err
}

// dropper releases a lock. If that fails, the directory stays as a dead owner's
// would, and is recovered in the same way.
func (s *dirStore) dropper(name string) func() { return func() { _ = s.dropNamed(name) } }

func (s *dirStore) releaseLocks() error {
	s.kernel.mu.Lock()
	var names []string
	for name := range s.kernel.named {
		names = append(names, name)
	}
	s.kernel.mu.Unlock()
	var err error
	for _, name := range names {
		err = cmp.Or(err, s.dropNamed(name))
	}
	return err
}

// waitFor retries try while it returns ErrBusy.
func waitFor(ctx context.Context, name string, try func() error) error {
	pause := backoff.NewExponentialBackOff(backoff.WithInitialInterval(time.Millisecond),
		backoff.WithMaxInterval(20*time.Millisecond), backoff.WithMaxElapsedTime(lockTimeout))
	err := backoff.Retry(func() error {
		err := try()
		if errors.Is(err, store.ErrBusy) {
			return err
		}
		return backoff.Permanent(err)
	}, backoff.WithContext(pause, ctx))
	if errors.Is(err, store.ErrBusy) {
		return fmt.Errorf("%w: %s is held; if its owner is dead, remove it with recover-lock", store.ErrLockTimeout, name)
	}
	return err
}

func staleLock(name string) error {
	return fmt.Errorf("%w %s; remove it with recover-lock", store.ErrStaleLock, name)
}

func (s *dirStore) Lock(ctx context.Context, name string) (func(), error) {
	err := waitFor(ctx, name, func() error { return s.tryNamed(name) })
	if errors.Is(err, store.ErrStaleLock) {
		return nil, cmp.Or(s.dropNamed(name), staleLock(name))
	} else if err != nil {
		return nil, err
	}
	if name == store.LockCheckpoint {
		// The last holder may have died before its checkpoint's name was durable.
		if err := s.fs.SyncDir(s.path(string(store.Checkpoints))); err != nil {
			return nil, cmp.Or(err, s.dropNamed(name))
		}
	}
	return s.dropper(name), nil
}

// takeWriter takes the configured writer's lock, or the first free one. It may
// inherit a dead owner's directory, which the ledger then recovers on the record.
func (s *dirStore) takeWriter(ctx context.Context) (string, error) {
	try := func(writer string) error {
		name := "writer-" + writer
		err := s.tryNamed(name)
		switch {
		case !errors.Is(err, store.ErrStaleLock):
			return err
		case s.opts.ManualLockRecovery:
			return cmp.Or(s.dropNamed(name), staleLock(name))
		}
		return nil
	}
	if writer := s.opts.Writer; writer != "" {
		return writer, waitFor(ctx, "writer-"+writer, func() error { return try(writer) })
	}
	for n := 0; ; n++ {
		writer := "w" + strconv.Itoa(n)
		if err := try(writer); !errors.Is(err, store.ErrBusy) && !errors.Is(err, store.ErrStaleLock) {
			return writer, err
		}
	}
}

// foreignLock reports whether another implementation holds a writer's lock. Such
// a writer appends without the commit lock.
func (s *dirStore) foreignLock(writer string) (bool, error) {
	dir := s.lockDir("writer-" + writer)
	if ours, err := vfs.Exists(s.fs, filepath.Join(dir, markerFile)); ours || err != nil {
		return false, err
	}
	return vfs.Exists(s.fs, dir)
}

// shutOutForeign keeps other implementations off a segment until release, or
// returns ErrBusy. A lock of ours does that already.
func (s *dirStore) shutOutForeign(writer string) (release func(), err error) {
	name := "writer-" + writer
	if ours, err := vfs.Exists(s.fs, filepath.Join(s.lockDir(name), markerFile)); ours || err != nil {
		return func() {}, err
	}
	if err := s.tryNamed(name); err != nil && !errors.Is(err, store.ErrStaleLock) {
		return nil, err
	}
	return s.dropper(name), nil
}

type lockTable struct{ *dirStore }

func (s *dirStore) Locks() store.LockTable { return lockTable{s} }

func isLockName(name string) bool {
	writer, ok := strings.CutPrefix(name, "writer-")
	return ok && isWriterID(writer) || name == store.LockCheckpoint || name == store.LockKeyring
}

// The host name is in the form that a later reference writes.
var lockOwner = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^([1-9][0-9]{0,8}):[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(?::(\S+))?\n?$`)
})

func (t lockTable) Held() ([]store.LockInfo, error) {
	names, err := vfs.Names(t.fs, t.path("locks"))
	if err != nil {
		return nil, err
	}
	slices.Sort(names)
	var held []store.LockInfo
	for _, entry := range names {
		if name, ok := strings.CutSuffix(entry, ".lock"); ok && isLockName(name) {
			info, err := t.Inspect(name)
			if err != nil {
				return nil, err
			}
			if info.Held {
				held = append(held, info)
			}
		}
	}
	return held, nil
}

func (t lockTable) Inspect(name string) (store.LockInfo, error) {
	if !isLockName(name) {
		return store.LockInfo{}, errors.New("not the name of a lock")
	}
	// Two looks that agree saw one owner throughout.
	info, err := t.look(name)
	for attempt := 0; err == nil && info.Held && attempt < 100; attempt++ {
		previous := info
		if info, err = t.look(name); info.OwnerDigest == previous.OwnerDigest && info.State == previous.State {
			break
		}
	}
	return info, err
}

func (t lockTable) look(name string) (info store.LockInfo, err error) {
	info = store.LockInfo{Name: name, Reason: "not-held"}
	dir := t.lockDir(name)
	if info.Held, err = vfs.Exists(t.fs, dir); !info.Held {
		return info, err
	}
	info.State, info.Reason = "unverifiable", "owner-unreadable"
	path := filepath.Join(dir, "owner")
	owner, readErr := vfs.ReadFile(t.fs, path, 1024)
	stat, statErr := t.fs.Stat(path)
	ours, markerErr := vfs.Exists(t.fs, filepath.Join(dir, markerFile))
	if err := cmp.Or(markerErr, readErr, statErr); err != nil {
		if ours && !errors.Is(err, fs.ErrNotExist) || markerErr != nil {
			return info, err
		}
		return info, nil
	}
	match := lockOwner().FindSubmatch(owner)
	if match == nil {
		info.Reason = "owner-malformed"
		return info, nil
	}
	info.PID, _ = strconv.Atoi(string(match[1]))
	info.OwnerDigest, info.LockedAt = canon.Digest([]byte(strings.TrimSpace(string(owner)))), stat.ModTime
	if !ours {
		if host, _ := os.Hostname(); match[2] != nil && string(match[2]) != host {
			info.Reason = "owner-on-another-host"
			return info, nil
		}
		info.State, info.Reason = processState(info.PID, info.LockedAt)
		return info, nil
	}
	live, err := t.ownerLives(name)
	if info.State, info.Reason = "live", "owner-live"; !live {
		info.State, info.Reason, info.Proven = "dead", "owner-dead", true
	}
	return info, err
}

// ownerLives asks the kernel about a lock of ours.
func (s *dirStore) ownerLives(name string) (bool, error) {
	if lock, mine := s.held(name); mine {
		return lock.published, nil
	}
	err := s.kernel.open()
	f := s.kernel.handle.Load()
	if f == nil {
		return false, err
	}
	return f.Locked(lockByte(name))
}

func (t lockTable) Guard() (func(), error) {
	err := t.tryNamed(guardName)
	if errors.Is(err, store.ErrStaleLock) {
		if err = t.unpublish(guardName); err == nil {
			err = t.publish(guardName)
		}
		if err != nil {
			_ = t.dropNamed(guardName) // nothing was published
		}
	}
	if err != nil {
		return nil, err
	}
	return t.dropper(guardName), nil
}

func (t lockTable) Break(name, ownerDigest string) error {
	inherited := t.own != nil && name == "writer-"+t.own.writer
	if !inherited {
		if ok, err := t.takeKernel(name); !ok {
			return cmp.Or(err, store.ErrChanged)
		}
		defer t.dropper(name)()
	}
	switch info, err := t.Inspect(name); {
	case err != nil:
		return err
	case !info.Held || info.State != "dead" || info.OwnerDigest != ownerDigest:
		return store.ErrChanged
	}
	if err := t.unpublish(name); err != nil || !inherited {
		return err
	}
	return waitFor(context.Background(), name, func() error { return t.publish(name) })
}
