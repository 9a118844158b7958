// Package vfs is the directory store's whole view of the file system, so that
// tests can fail any operation and cut the power between any two.
package vfs

import (
	"io"
	"io/fs"
	"iter"
	"time"
)

// An FS makes files 0600 and directories 0700. Nothing is durable until it is
// synced: a file's content by File.Sync, its name by SyncDir.
type FS interface {
	// Open takes the flags of os.OpenFile.
	Open(name string, flag int) (File, error)
	Stat(name string) (Info, error)
	// Lstat is Stat, but does not follow a symbolic link.
	Lstat(name string) (Info, error)
	// List yields the names in a directory, in no order.
	List(dir string) iter.Seq2[string, error]
	Mkdir(name string) error
	// Rename replaces a file, but never a directory.
	Rename(from, to string) error
	Link(from, to string) error
	// Remove removes a file or an empty directory.
	Remove(name string) error
	SyncDir(dir string) error
	// SyncFiles makes count files in dir durable, with their names. It may sync
	// more than that, and then need not read paths.
	SyncFiles(dir string, count int, paths iter.Seq[string]) error
}

// A File is safe for concurrent use.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Stat() (Info, error)
	Truncate(size int64) error
	Sync() error

	// The locks are the kernel's, on one byte each. They belong to this File, do
	// not exclude its own users from each other, and end with the process.

	TryLock(offset int64, shared bool) (bool, error)
	WaitLock(offset int64, shared bool) error
	Unlock(offset int64) error
	// Locked reports whether another File has an exclusive lock.
	Locked(offset int64) (bool, error)
}

// Info is what Stat tells.
type Info struct {
	Size    int64
	ID      uint64 // the inode
	ModTime time.Time
	// Mode is from Lstat. Elsewhere it may be zero.
	Mode fs.FileMode
}
