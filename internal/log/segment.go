package log

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
)

// A segment file is named after the time before its first block.
//
//	+-------------+-----------------+--------+--------------------+-------+--------+
//	| "OUTRIGLOG" | format(uvarint) | stream | position before it | crc32 | blocks |
//	+-------------+-----------------+--------+--------------------+-------+--------+
const (
	magic         = "OUTRIGLOG"
	segmentSuffix = ".log"
	maxHeader     = 4 << 10
	// signpostGap bounds what a reader scans to find its position.
	signpostGap = 32 << 10
)

// errCutShort is what a kill leaves during an append, which nobody has read.
var errCutShort = fmt.Errorf("%w: a block is cut short", change.ErrCorrupt)

// errNoHeader is what a crash leaves while it creates a segment.
var errNoHeader = errors.New("the segment has no valid header")

type segment struct {
	file   *os.File
	header int64
	before change.Position
	// start and end are offsets in the whole log. They last as long as the process.
	start, end int64
	signposts  []signpost
	dirty      atomic.Bool
}

// A signpost says that the blocks from offset on are those later than before.
type signpost struct {
	before clock.Time
	offset int64
}

func createSegment(dir string, stream change.Stream, before change.Position, start int64, sync bool) (*segment, error) {
	header := before.Encode(stream.Encode(binary.AppendUvarint([]byte(magic), change.Format)))
	header = binary.LittleEndian.AppendUint32(header, crc32.ChecksumIEEE(header))
	name := filepath.Join(dir, fmt.Sprintf("%016x%s", uint64(before.Time), segmentSuffix))
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	_, err = file.Write(header)
	if err == nil && sync {
		err = errors.Join(syncDir(dir), syncDir(filepath.Dir(dir)))
	}
	if err != nil {
		return nil, errors.Join(err, file.Close(), os.Remove(name))
	}
	s := &segment{file: file, header: int64(len(header)), before: before, start: start, end: start}
	s.dirty.Store(true)
	return s, nil
}

// syncDir makes the names in a folder survive a power loss.
func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func openSegment(name string, start int64) (_ *segment, _ change.Stream, err error) {
	file, err := os.OpenFile(name, os.O_RDWR, 0)
	if err != nil {
		return nil, change.Stream{}, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("%s: %w", name, err), file.Close())
		}
	}()
	header, err := io.ReadAll(io.LimitReader(file, maxHeader))
	if err != nil {
		return nil, change.Stream{}, err
	}
	rest, ok := bytes.CutPrefix(header, []byte(magic))
	d := change.Decoder{Rest: rest}
	if format := d.Uvarint(); ok && d.Err == nil && format != change.Format {
		return nil, change.Stream{}, fmt.Errorf("log format %d is unknown to this build, which reads format %d", format, change.Format)
	}
	stream, before := d.Stream(), d.Position()
	n := len(header) - len(d.Rest)
	if !ok || len(d.Rest) < 4 || binary.LittleEndian.Uint32(d.Rest) != crc32.ChecksumIEEE(header[:n]) {
		return nil, change.Stream{}, errNoHeader
	}
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, change.Stream{}, err
	}
	s := &segment{file: file, header: int64(n + 4), before: before, start: start}
	s.end = start + size - s.header
	return s, stream, nil
}

func (s *segment) fileOffset(offset int64) int64 { return s.header + offset - s.start }

func (s *segment) write(blocks []byte, sync bool) error {
	_, err := s.file.WriteAt(blocks, s.fileOffset(s.end))
	if err == nil && sync {
		err = s.file.Sync()
	}
	if err != nil {
		// What part was written must not be found after a restart.
		return errors.Join(err, s.file.Truncate(s.fileOffset(s.end)))
	}
	s.dirty.Store(true)
	return nil
}

func (s *segment) advance(n int, before clock.Time) {
	if len(s.signposts) == 0 || s.end-s.signposts[len(s.signposts)-1].offset >= signpostGap {
		s.signposts = append(s.signposts, signpost{before, s.end})
	}
	s.end += int64(n)
}

// read returns the whole blocks from offset that fit in limit bytes, or the
// first if that is larger. It reuses buf.
func (s *segment) read(buf []byte, offset, end int64, limit int) (change.Blocks, error) {
	for size := int(min(end-offset, int64(max(limit, change.HeaderSize)))); ; {
		if cap(buf) < size {
			buf = make([]byte, size)
		}
		buf = buf[:size]
		if _, err := s.file.ReadAt(buf, s.fileOffset(offset)); err != nil {
			return nil, err
		}
		block, rest, err := change.Cut(buf)
		for block != nil {
			block, rest, err = change.Cut(rest)
		}
		if whole := len(buf) - len(rest); whole > 0 {
			return buf[:whole], nil
		}
		if err == nil && size >= change.HeaderSize {
			if size, err = change.BlockSize(buf); err == nil && int64(size) <= end-offset {
				continue
			}
		}
		if err == nil {
			err = errCutShort
		}
		return nil, fmt.Errorf("%s at byte %d: %w", s.file.Name(), s.fileOffset(offset), err)
	}
}

// recover finds the segment's last readable block and cuts off what follows.
func (s *segment) recover() (tail change.Position, torn bool, err error) {
	size := s.end
	s.end, tail = s.start, s.before
	var buf change.Blocks
	for s.end < size {
		if buf, err = s.read(buf, s.end, size, 1<<20); errors.Is(err, change.ErrCorrupt) {
			return tail, !errors.Is(err, errCutShort), s.file.Truncate(s.fileOffset(s.end))
		} else if err != nil {
			return tail, false, err
		}
		for rest := buf; len(rest) > 0; {
			var b change.Block
			b, rest = rest.Next()
			s.advance(len(b), tail.Time)
			tail = b.End()
		}
	}
	return tail, false, nil
}
