package gitodb

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// maxAlternateDepth is as far as git follows alternates of alternates.
const maxAlternateDepth = 5

// Audit checks that dir and its alternates cannot be hiding the object with that
// ID, of 20 or 32 bytes. Both git and go-git call an object missing when its pack
// is cut short, or its index is lost or damaged. promisor reports a pack from a
// partial clone, which may leave objects out on purpose.
func Audit(dir string, id []byte) (promisor bool, err error) { return audit(dir, id, 0) }

func audit(dir string, id []byte, depth int) (promisor bool, err error) {
	files, err := PackFiles(dir)
	if err != nil {
		return false, err
	}
	checked := ""
	for _, file := range files {
		ext := filepath.Ext(file)
		promisor = promisor || ext == ".promisor"
		if base := strings.TrimSuffix(file, ext); (ext == ".idx" || ext == ".pack") && base != checked {
			if err := auditPack(base, id); err != nil {
				return false, err
			}
			checked = base
		}
	}
	alternates, err := os.ReadFile(filepath.Join(dir, "info", "alternates"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	for line := range strings.SplitSeq(string(alternates), "\n") {
		if line == "" || line[0] == '#' {
			continue
		}
		if !filepath.IsAbs(line) {
			line = filepath.Join(dir, line)
		}
		if _, err := os.Stat(line); err != nil || depth > maxAlternateDepth {
			return false, fmt.Errorf("an alternate of %s is gone, or they nest too deeply", dir)
		}
		borrowed, err := audit(line, id, depth+1)
		if err != nil {
			return false, err
		}
		promisor = promisor || borrowed
	}
	return promisor, nil
}

// auditPack reads the IDs that share id's first byte, and one on either side.
// Damage anywhere else cannot hide id, and the index's checksum would cost 256
// times the reading.
func auditPack(base string, id []byte) error {
	p, err := openPack(base, len(id))
	if err != nil {
		return err
	}
	defer p.close()
	damaged := fmt.Errorf("pack %s: its index is damaged", base)
	low, high, count := p.upTo(int(id[0])-1), p.upTo(int(id[0])), p.upTo(255)
	if low > high || high > count {
		return damaged
	}
	from, to := max(low-1, 0), min(high+1, count)
	ids := make([]byte, (to-from)*p.idSize)
	if _, err := p.index.ReadAt(ids, idsAt+from*p.idSize); err != nil {
		return err
	}
	var previous []byte
	for i := from; i < to; i++ {
		listed := ids[(i-from)*p.idSize:][:p.idSize]
		inPlace := (listed[0] < id[0]) == (i < low) && (listed[0] > id[0]) == (i >= high)
		if !inPlace || bytes.Compare(previous, listed) >= 0 || resembles(listed, id) {
			return damaged
		}
		previous = listed
	}
	return nil
}

// resembles reports that two IDs share eight bytes, which no two hashes do by
// chance: one is a damaged copy of the other.
func resembles(a, b []byte) bool {
	same := 0
	for i := range a {
		if a[i] == b[i] {
			same++
		}
	}
	return same >= 8 && same < len(a)
}
