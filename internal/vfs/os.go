package vfs

import (
	"cmp"
	"errors"
	"io"
	"iter"
	"os"
	"syscall"
)

// OS is the real file system.
var OS FS = osFS{}

type osFS struct{}

type osFile struct{ *os.File }

func (osFS) Mkdir(name string) error    { return os.Mkdir(name, 0o700) }
func (osFS) Link(from, to string) error { return os.Link(from, to) }
func (osFS) Remove(name string) error   { return os.Remove(name) }

func (osFS) List(dir string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		f, err := openDir(dir)
		if err != nil {
			yield("", err)
			return
		}
		defer f.Close()
		for {
			names, err := f.Readdirnames(512)
			for _, name := range names {
				if !yield(name, nil) {
					return
				}
			}
			if err != nil {
				if !errors.Is(err, io.EOF) {
					yield("", err)
				}
				return
			}
		}
	}
}

// control runs a system call on the descriptor, which Close cannot recycle meanwhile.
func (f osFile) control(op string, call func(fd uintptr) error) error {
	conn, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var callErr error
	err = conn.Control(func(fd uintptr) {
		for callErr = call(fd); errors.Is(callErr, syscall.EINTR); {
			callErr = call(fd)
		}
	})
	if err != nil {
		callErr = os.ErrClosed // the one way that Control fails, under a name of its own
	}
	if callErr != nil {
		return &os.PathError{Op: op, Path: f.Name(), Err: callErr}
	}
	return nil
}

// syncEach opens each path and runs sync on it, then syncs dir.
func (o osFS) syncEach(dir string, paths iter.Seq[string], sync func(osFile) error) error {
	for path := range paths {
		f, err := o.open(path, os.O_RDWR)
		if err != nil {
			return err
		}
		if err := cmp.Or(sync(f), f.Close()); err != nil {
			return err
		}
	}
	return o.SyncDir(dir)
}

func (o osFS) Open(name string, flag int) (File, error) {
	f, err := o.open(name, flag)
	if err != nil {
		return nil, err
	}
	return f, nil
}
