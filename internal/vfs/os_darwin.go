package vfs

import (
	"iter"

	"golang.org/x/sys/unix"
)

// F_OFD_SETLK, F_OFD_SETLKW and F_OFD_GETLK of <sys/fcntl.h>, from macOS 10.13 on.
const (
	ofdSetLock  = 90
	ofdWaitLock = 91
	ofdGetLock  = 92
)

// SyncFiles hands each file to the drive, and has the directory's F_FULLFSYNC
// flush the drive once for all.
func (o osFS) SyncFiles(dir string, _ int, paths iter.Seq[string]) error {
	return o.syncEach(dir, paths, func(f osFile) error {
		return f.control("sync", func(fd uintptr) error { return unix.Fsync(int(fd)) })
	})
}
