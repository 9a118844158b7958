package dirstore

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/effect-ledger/effect/internal/store"
	"github.com/effect-ledger/effect/internal/vfs"
)

// Bytes of locks/kernel. Every other lock is at the hash of its name.
const (
	commitByte = iota
	// gateByte is held by whoever waits for the commit lock. A busy writer has to
	// pass it, and so cannot starve the others by retaking the lock at once.
	gateByte
	flushByte
)

func lockByte(name string) int64 {
	sum := sha256.Sum256([]byte(name))
	return int64(binary.BigEndian.Uint64(sum[:])>>3) + 16
}

// kernelLocks is this store's handle on locks/kernel, which is never deleted.
type kernelLocks struct {
	fs       vfs.FS
	path     string
	readOnly bool
	handle   atomic.Pointer[lockHandle] // nil for a reader of a ledger that has no such file
	commit   chan struct{}              // the in-process half of the commit lock

	mu    sync.Mutex
	named map[string]*heldLock
}

type lockHandle struct {
	vfs.File
	id uint64
}

func (k *kernelLocks) init(fsys vfs.FS, path string, readOnly bool) {
	k.fs, k.path, k.readOnly = fsys, path, readOnly
	k.commit, k.named = make(chan struct{}, 1), map[string]*heldLock{}
}

func (k *kernelLocks) open() error {
	if k.handle.Load() != nil {
		return nil
	}
	flag := os.O_RDWR | os.O_CREATE
	if k.readOnly {
		flag = os.O_RDONLY
	}
	f, err := k.fs.Open(k.path, flag)
	if k.readOnly && errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	info, err := f.Stat()
	if err != nil || !k.handle.CompareAndSwap(nil, &lockHandle{f, info.ID}) {
		closeFile(f)
	}
	return err
}

// close runs last with no commit under way, unless one is stuck.
func (k *kernelLocks) close(last func()) {
	select {
	case k.commit <- struct{}{}:
		last()
		<-k.commit
	case <-time.After(time.Second):
		go func() {
			k.commit <- struct{}{}
			last()
			<-k.commit
		}()
	}
	if f := k.handle.Load(); f != nil {
		closeFile(f)
	}
}

var errCommitTimeout = fmt.Errorf("%w: another process has held the commit lock for %v", store.ErrLockTimeout, lockTimeout)

// lockCommit takes the ledger-wide commit lock. Readers share it.
func (k *kernelLocks) lockCommit() error {
	select {
	case k.commit <- struct{}{}:
	default:
		select {
		case k.commit <- struct{}{}:
		case <-time.After(lockTimeout):
			return errCommitTimeout
		}
	}
	err := k.open()
	f := k.handle.Load()
	if f == nil {
		if err != nil {
			<-k.commit
		}
		return err
	}
	waiting, err := f.Locked(gateByte)
	taken := false
	if err == nil && !waiting {
		taken, err = f.TryLock(commitByte, k.readOnly)
	}
	if err == nil && !taken {
		if err = k.waitForCommit(f); errors.Is(err, store.ErrLockTimeout) {
			return err
		}
	}
	if err == nil {
		err = k.inPlace()
	}
	if errors.Is(err, fs.ErrClosed) {
		err = store.ErrClosed
	}
	if err != nil {
		k.unlockCommit()
	}
	return err
}

// inPlace reports a ledger that was removed or replaced since it was opened. Its
// locks then exclude nobody, and its paths may be another ledger's. The error never
// matches fs.ErrNotExist, which would read as a missing file in a ledger that is there.
func (k *kernelLocks) inPlace() error {
	f := k.handle.Load()
	if f == nil {
		return nil
	}
	info, err := k.fs.Stat(k.path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.ID != f.id {
		return fmt.Errorf("%s was removed or replaced while the ledger was open; reopen it", k.path)
	}
	return err
}

// waitForCommit blocks in the kernel, which cannot be cancelled. After a timeout
// its goroutine keeps the in-process lock until it has got and dropped the other.
func (k *kernelLocks) waitForCommit(f vfs.File) error {
	got, abandoned := make(chan error), make(chan struct{})
	go func() {
		err := f.WaitLock(gateByte, k.readOnly)
		if err == nil {
			err = errors.Join(f.WaitLock(commitByte, k.readOnly), f.Unlock(gateByte))
		}
		select {
		case got <- err:
		case <-abandoned:
			k.unlockCommit()
		}
	}()
	select {
	case err := <-got:
		return err
	case <-time.After(lockTimeout):
		close(abandoned)
		return errCommitTimeout
	}
}

func (k *kernelLocks) unlockCommit() {
	k.unlock(commitByte)
	<-k.commit
}

func (k *kernelLocks) tryLock(offset int64) (bool, error) {
	if k.readOnly {
		return false, store.ErrReadOnly
	}
	ok, err := k.handle.Load().TryLock(offset, false)
	if errors.Is(err, fs.ErrClosed) {
		err = store.ErrClosed
	}
	return ok, err
}

func (k *kernelLocks) unlock(offset int64) {
	if f := k.handle.Load(); f != nil {
		_ = f.Unlock(offset) // it fails only on a closed file, which has no locks
	}
}
