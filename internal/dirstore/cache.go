package dirstore

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"strings"
	"sync"

	"github.com/effect-ledger/effect/internal/store"
	"github.com/effect-ledger/effect/internal/vfs"
)

// A cache places every line below the watermark, so that no read grows with the
// ledger. It is derived: one that is missing or corrupt is rebuilt.
type cache struct {
	manifest
	text []byte
	runs []*run
	open *run
}

// manifest is cache/manifest: a line of JSON and a line with its CRC-32C.
type manifest struct {
	Version int `json:"v"`
	// Marks is the watermark. The claims below it are on stable storage.
	Marks []mark `json:"marks"`
	// Runs is largest first, and each is over twice the size of the next.
	Runs []runInfo `json:"runs"`
	// Open lists the intents that have no outcome.
	Open runInfo `json:"open"`
}

type mark struct {
	Writer string `json:"writer"`
	Count  int64  `json:"count"`
	Hash   string `json:"hash"`
	Size   int64  `json:"size"`
}

func isRunName(name string) bool {
	stem, ok := strings.CutSuffix(name, ".run")
	return ok && len(stem) == 26 && spelledWith("ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", stem)
}

func checksumLine(line []byte) []byte {
	return fmt.Appendf(bytes.Clone(line), "\n%08x\n", crc32.Checksum(line, castagnoli))
}

func (m manifest) format() ([]byte, error) {
	line, err := json.Marshal(m)
	return checksumLine(line), err
}

func parseManifest(text []byte) (m manifest, ok bool) {
	line, _, _ := bytes.Cut(text, []byte("\n"))
	ok = bytes.Equal(checksumLine(line), text) && json.Unmarshal(line, &m) == nil && m.Version == 1 && isRunName(m.Open.Name) && len(m.Runs) <= 64
	for _, r := range m.Runs {
		ok = ok && isRunName(r.Name)
	}
	for _, mk := range m.Marks {
		ok = ok && isWriterID(mk.Writer) && mk.Count > 0 && mk.Size > 0
	}
	return m, ok
}

// readManifest returns nothing for one that is missing or too large.
func (s *dirStore) readManifest() ([]byte, error) {
	text, err := vfs.ReadFile(s.fs, s.path("cache", "manifest"), store.MaxDocument)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, vfs.ErrTooLarge) {
		return nil, nil
	}
	return text, err
}

// openCache returns nil if there is no usable cache.
func (s *dirStore) openCache() (*cache, error) {
	var previous []byte
	for {
		text, err := s.readManifest()
		if err != nil {
			return nil, err
		}
		m, ok := parseManifest(text)
		if !ok || bytes.Equal(text, previous) {
			return nil, nil
		}
		c, err := s.openRuns(m, text)
		if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, errCacheCorrupt) {
			return c, err
		}
		previous = text // another process may have just replaced it
	}
}

func (s *dirStore) openRuns(m manifest, text []byte) (c *cache, err error) {
	c = &cache{manifest: m, text: text}
	c.open, err = openRun(s.fs, s.path("cache", m.Open.Name), m.Open)
	for i := 0; i < len(m.Runs) && err == nil; i++ {
		var r *run
		if r, err = openRun(s.fs, s.path("cache", m.Runs[i].Name), m.Runs[i]); err == nil {
			c.runs = append(c.runs, r)
		}
	}
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *cache) close() {
	if c == nil || c.open == nil {
		return
	}
	closeFile(c.open.file)
	for _, r := range c.runs {
		closeFile(r.file)
	}
}

var blockBuffers = sync.Pool{New: func() any { return new([blockSize]byte) }}

func (c *cache) find(key effectKey) (found []entry, err error) {
	if c == nil {
		return nil, nil
	}
	buf := blockBuffers.Get().(*[blockSize]byte)
	defer blockBuffers.Put(buf)
	for _, r := range c.runs {
		if found, err = r.find(key, found, buf[:]); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// watermark maps each writer's key to the count of its lines that c covers.
func (c *cache) watermark() map[uint64]int64 {
	counts := map[uint64]int64{}
	if c != nil {
		for _, m := range c.Marks {
			counts[writerKey(m.Writer)] = m.Count
		}
	}
	return counts
}

// covers reports whether c's watermark is at or past other's.
func (c *cache) covers(other *cache) bool {
	counts := c.watermark()
	for writer, count := range other.watermark() {
		if counts[writer] < count {
			return false
		}
	}
	return true
}
