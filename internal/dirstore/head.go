package dirstore

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"strconv"

	"github.com/effect-ledger/effect/internal/vfs"
)

// A head is state/<writer>.head, one line of fixed length:
//
//	<o for open, c for closed><synced lines, 19 digits> <CRC-32C of that, hex>
//
// It is rewritten after each sync of the segment but not synced itself. So it is
// exact after a kill, and after a power loss still a lower bound.
type head struct {
	// open: a writer of ours may have left an unfinished batch.
	open   bool
	synced int64
	// ours: the file exists.
	ours bool
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (s *dirStore) headPath(writer string) string { return s.path("state", writer+".head") }

func (h head) format() []byte {
	state := 'c'
	if h.open {
		state = 'o'
	}
	b := fmt.Appendf(make([]byte, 0, 32), "%c%019d", state, h.synced)
	return fmt.Appendf(b, " %08x\n", crc32.Checksum(b, castagnoli))
}

// parseHead takes a head that is torn for open, with nothing known to be synced.
func parseHead(data []byte) head {
	if len(data) > 20 {
		synced, err := strconv.ParseInt(string(data[1:20]), 10, 64)
		if h := (head{data[0] == 'o', synced, true}); err == nil && synced >= 0 && string(h.format()) == string(data) {
			return h
		}
	}
	return head{open: true, ours: true}
}

func writeHead(f vfs.File, h head) error {
	_, err := f.WriteAt(h.format(), 0)
	return err
}

func (s *dirStore) readHead(writer string) (head, error) {
	data, err := vfs.ReadFile(s.fs, s.headPath(writer), 64)
	if errors.Is(err, fs.ErrNotExist) {
		return head{}, nil
	} else if err != nil && !errors.Is(err, vfs.ErrTooLarge) {
		return head{}, err
	}
	return parseHead(data), nil
}
