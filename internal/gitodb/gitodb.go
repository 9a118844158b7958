// Package gitodb reads single objects from a SHA-1 object directory, with
// go-git's decoders. It searches a pack's index where it lies: go-git's storage
// loads every index whole, and takes a pack that it cannot read for one that
// lacks the object.
package gitodb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/objfile"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

const (
	// MaxObject is the size of the largest commit or tag that is read.
	MaxObject = 16 << 20
	// maxDeltaDepth is the longest chain that git writes.
	maxDeltaDepth = 4095
)

// ErrMissing says that no readable file has the object. Only [Audit] can
// tell whether that is so of the whole directory.
var ErrMissing = errors.New("no such object")

var errTooLarge = fmt.Errorf("the object is larger than %d bytes", MaxObject)

// An Object is a git object. Only a commit or a tag has Data.
type Object struct {
	Type plumbing.ObjectType
	Data []byte
}

func hasData(t plumbing.ObjectType) bool {
	return t == plumbing.CommitObject || t == plumbing.TagObject
}

// A DB is an object directory, with the packs that it had when they were first
// needed. It serves one goroutine.
type DB struct {
	Dir    string
	packs  []*pack
	listed bool
}

// Close closes the packs. The next Read lists them again.
func (db *DB) Close() {
	for _, p := range db.packs {
		p.close()
	}
	db.packs, db.listed = nil, false
}

// Read returns the object with that ID, whose Data it checks against the ID.
func (db *DB) Read(id plumbing.Hash) (Object, error) {
	// Loose first: git packs an object before it deletes the loose copy.
	o, err := db.readLoose(id)
	if errors.Is(err, fs.ErrNotExist) {
		o, err = db.readPacked(id)
	}
	if err == nil && hasData(o.Type) && plumbing.ComputeHash(o.Type, o.Data) != id {
		err = errors.New("its content has another ID")
	}
	if err != nil {
		return Object{}, fmt.Errorf("object %s: %w", id, err)
	}
	return o, nil
}

func (db *DB) readLoose(id plumbing.Hash) (o Object, err error) {
	name := id.String()
	f, err := os.Open(filepath.Join(db.Dir, name[:2], name[2:]))
	if err != nil {
		return o, err
	}
	defer f.Close()
	r, err := objfile.NewReader(f)
	if err != nil {
		return o, err
	}
	defer r.Close()
	var size int64
	switch o.Type, size, err = r.Header(); {
	case err != nil || !hasData(o.Type):
		return o, err
	case size < 0 || size > MaxObject:
		return o, errTooLarge
	}
	o.Data = make([]byte, size)
	_, err = io.ReadFull(r, o.Data)
	return o, err
}

func (db *DB) readPacked(id plumbing.Hash) (Object, error) {
	if !db.listed {
		names, err := PackFiles(db.Dir)
		if err != nil {
			return Object{}, err
		}
		for _, name := range names {
			// A damaged pack hides nothing that another one holds. The audit reports it.
			if base, ok := strings.CutSuffix(name, ".idx"); ok {
				if p, err := openPack(base, len(id)); err == nil {
					db.packs = append(db.packs, p)
				}
			}
		}
		db.listed = true
	}
	for _, p := range db.packs {
		if offset, err := p.find(id[:]); err == nil {
			return p.read(offset)
		} else if !errors.Is(err, ErrMissing) {
			return Object{}, err
		}
	}
	return Object{}, ErrMissing
}

// PackFiles lists dir/pack, without the dot files that a repack is still writing.
func PackFiles(dir string) ([]string, error) {
	entries, err := os.ReadDir(filepath.Join(dir, "pack"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var paths []string
	for _, e := range entries {
		if !strings.HasPrefix(e.Name(), ".") {
			paths = append(paths, filepath.Join(dir, "pack", e.Name()))
		}
	}
	return paths, err
}

// read follows the deltas at offset down to a whole object, and applies them.
func (p *pack) read(offset int64) (Object, error) {
	if p.scanner == nil {
		p.scanner = packfile.NewScanner(p.data)
	}
	var deltas []int64
	for len(deltas) <= maxDeltaDepth {
		header, err := p.scanner.SeekObjectHeader(offset)
		if err != nil {
			return Object{}, err
		}
		switch header.Type {
		case plumbing.OFSDeltaObject:
			deltas, offset = append(deltas, offset), header.OffsetReference
		case plumbing.REFDeltaObject:
			deltas = append(deltas, offset)
			if offset, err = p.find(header.Reference[:]); err != nil {
				return Object{}, errors.New("its pack lacks the base of a delta")
			}
		case plumbing.CommitObject, plumbing.TagObject:
			data, err := p.undelta(offset, deltas)
			return Object{header.Type, data}, err
		case plumbing.TreeObject, plumbing.BlobObject:
			return Object{Type: header.Type}, nil
		default:
			return Object{}, errors.New("its pack entry has no valid type")
		}
	}
	return Object{}, errors.New("its deltas have no end")
}

func (p *pack) undelta(base int64, deltas []int64) ([]byte, error) {
	data, err := p.inflate(base)
	for i := len(deltas) - 1; i >= 0 && err == nil; i-- {
		var delta []byte
		if delta, err = p.inflate(deltas[i]); err != nil {
			break
		}
		if resultSize(delta) > MaxObject {
			return nil, errTooLarge
		}
		data, err = packfile.PatchDelta(data, delta)
	}
	return data, err
}

// resultSize reads the second of the two sizes that a delta starts with.
func resultSize(delta []byte) uint64 {
	r := bytes.NewReader(delta)
	_, _ = binary.ReadUvarint(r) // PatchDelta refuses a delta that is cut short
	size, _ := binary.ReadUvarint(r)
	return size
}

func (p *pack) inflate(offset int64) ([]byte, error) {
	header, err := p.scanner.SeekObjectHeader(offset)
	if err != nil {
		return nil, err
	}
	if header.Length < 0 || header.Length > MaxObject {
		return nil, errTooLarge
	}
	buf := bytes.NewBuffer(make([]byte, 0, header.Length))
	_, _, err = p.scanner.NextObject(buf)
	return buf.Bytes(), err
}
