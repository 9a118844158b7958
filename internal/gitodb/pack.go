package gitodb

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"github.com/go-git/go-git/v5/plumbing/format/packfile"
)

// An index of version 2 is, with every number big-endian:
//
//	magic and version   8 bytes
//	fan-out             256 × 4: how many IDs start with this byte or a lower one
//	IDs                 sorted
//	CRCs                4 each
//	offsets             4 each; the top bit makes the rest an index into the next table
//	large offsets       8 each
//	the pack's checksum, which the pack also ends with, and the index's own
const (
	indexMagic = "\xfftOc\x00\x00\x00\x02"
	idsAt      = int64(len(indexMagic) + 256*4)
)

// A pack is a pack file and its index, which belong together.
type pack struct {
	index, data *os.File
	idSize      int64
	header      [idsAt]byte
	scanner     *packfile.Scanner
}

func openPack(base string, idSize int) (*pack, error) {
	p := &pack{idSize: int64(idSize)}
	var indexErr, dataErr error
	p.index, indexErr = os.Open(base + ".idx")
	p.data, dataErr = os.Open(base + ".pack")
	err := cmp.Or(indexErr, dataErr)
	if err == nil {
		err = p.checkPair()
	}
	if err != nil {
		p.close()
		return nil, fmt.Errorf("pack %s: %w", base, err)
	}
	return p, nil
}

func (p *pack) close() {
	p.index.Close()
	p.data.Close()
}

func (p *pack) checkPair() error {
	indexInfo, err := p.index.Stat()
	if err != nil {
		return err
	}
	dataInfo, err := p.data.Stat()
	if err != nil {
		return err
	}
	if _, err := p.index.ReadAt(p.header[:], 0); err != nil || string(p.header[:len(indexMagic)]) != indexMagic {
		return errors.New("its index is damaged, or not of version 2")
	}
	count := p.upTo(255)
	if large := indexInfo.Size() - idsAt - count*(p.idSize+8) - 2*p.idSize; large < 0 || large > 8*count {
		return errors.New("its index has the wrong length")
	}
	want, got := make([]byte, p.idSize), make([]byte, p.idSize)
	_, indexErr := p.index.ReadAt(want, indexInfo.Size()-2*p.idSize)
	_, dataErr := p.data.ReadAt(got, dataInfo.Size()-p.idSize)
	if indexErr != nil || dataErr != nil || !bytes.Equal(want, got) {
		return errors.New("it does not end with the checksum that its index has")
	}
	return nil
}

// upTo returns how many IDs start with first or a lower byte.
func (p *pack) upTo(first int) int64 {
	if first < 0 {
		return 0
	}
	return int64(binary.BigEndian.Uint32(p.header[len(indexMagic)+4*first:]))
}

// find returns where in the pack the object starts.
func (p *pack) find(id []byte) (int64, error) {
	buf := make([]byte, p.idSize)
	for low, high := p.upTo(int(id[0])-1), p.upTo(int(id[0])); low < high; {
		middle := (low + high) / 2
		if _, err := p.index.ReadAt(buf, idsAt+middle*p.idSize); err != nil {
			return 0, err
		}
		switch bytes.Compare(buf, id) {
		case 0:
			return p.offset(middle)
		case -1:
			low = middle + 1
		default:
			high = middle
		}
	}
	return 0, ErrMissing
}

func (p *pack) offset(position int64) (int64, error) {
	const large = 1 << 31
	var buf [8]byte
	count := p.upTo(255)
	offsetsAt := idsAt + count*(p.idSize+4)
	_, err := p.index.ReadAt(buf[:4], offsetsAt+4*position)
	offset := int64(binary.BigEndian.Uint32(buf[:]))
	if err == nil && offset >= large {
		_, err = p.index.ReadAt(buf[:], offsetsAt+4*count+8*(offset-large))
		offset = int64(binary.BigEndian.Uint64(buf[:]))
	}
	return offset, err
}
