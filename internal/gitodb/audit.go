package gitodb

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

const (
	// maxAlternateDepth is as far as git follows alternates of alternates.
	maxAlternateDepth = 5
	maxRemembered     = 4096
)

// An Auditor checks that an object directory hides nothing. Both git and go-git
// call an object missing when its pack is cut short or has lost its index. The
// zero Auditor is ready, and is safe for concurrent use.
type Auditor struct {
	mu sync.Mutex
	// sound has the indexes whose checksums were right, so that each is read once.
	sound map[string]fs.FileInfo
}

// An Audit is what else a missing object could mean in a sound directory.
type Audit struct {
	// Alternates says that it borrows from other directories, which are sound too.
	Alternates bool
	// Promisor says that it has a pack from a partial clone.
	Promisor bool
}

// Audit fails unless each pack in dir and its alternates has its index, each
// index has its pack, and their checksums are right. idSize is 20 or 32.
func (a *Auditor) Audit(dir string, idSize int) (Audit, error) {
	var audit Audit
	err := a.audit(dir, idSize, 0, &audit)
	return audit, err
}

func (a *Auditor) audit(dir string, idSize, depth int, audit *Audit) error {
	files, err := PackFiles(dir)
	if err != nil {
		return err
	}
	checked := ""
	for _, file := range files {
		ext := filepath.Ext(file)
		audit.Promisor = audit.Promisor || ext == ".promisor"
		if base := strings.TrimSuffix(file, ext); (ext == ".idx" || ext == ".pack") && base != checked {
			if err := a.checkPack(base, idSize); err != nil {
				return err
			}
			checked = base
		}
	}
	alternates, err := os.ReadFile(filepath.Join(dir, "info", "alternates"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for line := range strings.SplitSeq(string(alternates), "\n") {
		if line == "" || line[0] == '#' {
			continue
		}
		if depth > maxAlternateDepth {
			return fmt.Errorf("the alternates of %s nest too deeply", dir)
		}
		if audit.Alternates = true; !filepath.IsAbs(line) {
			line = filepath.Join(dir, line)
		}
		if err := a.audit(line, idSize, depth+1, audit); err != nil {
			return err
		}
	}
	return nil
}

func (a *Auditor) checkPack(base string, idSize int) error {
	p, err := openPack(base, idSize)
	if err != nil {
		return err
	}
	defer p.close()
	a.mu.Lock()
	defer a.mu.Unlock()
	now := p.indexInfo
	if was := a.sound[base]; was != nil && os.SameFile(was, now) && was.Size() == now.Size() && was.ModTime().Equal(now.ModTime()) {
		return nil
	}
	hash, want := sha1.New(), make([]byte, idSize)
	if idSize == sha256.Size {
		hash = sha256.New()
	}
	if _, err := io.CopyN(hash, p.index, now.Size()-p.idSize); err != nil {
		return err
	}
	if _, err := io.ReadFull(p.index, want); err != nil || !bytes.Equal(hash.Sum(nil), want) {
		return fmt.Errorf("pack %s: its index has a wrong checksum", base)
	}
	if a.sound == nil || len(a.sound) >= maxRemembered {
		a.sound = map[string]fs.FileInfo{}
	}
	a.sound[base] = now
	return nil
}
