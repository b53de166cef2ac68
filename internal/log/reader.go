package log

import (
	"errors"
	"fmt"
	"io/fs"
	"sort"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
)

// keptBuffer is the most memory that a Reader holds on to after a large block.
const keptBuffer = 4 << 20

// A Reader follows a log. It is for one goroutine.
type Reader struct {
	log    *Log
	after  clock.Time
	offset int64 // negative until the reader has found its place
	buf    []byte
}

// Reader returns a reader of the blocks later than after.
func (l *Log) Reader(after clock.Time) *Reader { return &Reader{log: l, after: after, offset: -1} }

// After returns the time of the last block read, for Log.Grown.
func (r *Reader) After() clock.Time { return r.after }

// Offset returns the offset in the log at which the last blocks read end.
func (r *Reader) Offset() int64 { return max(r.offset, 0) }

// Seek moves the reader to the blocks later than after.
func (r *Reader) Seek(after clock.Time) { r.after, r.offset = after, -1 }

// Next returns the next whole blocks that fit in limit bytes, or the next one if
// that is larger. It returns none at the tail. They are valid until the next call.
func (r *Reader) Next(limit int) (change.Blocks, error) {
	if cap(r.buf) > max(keptBuffer, limit) {
		r.buf = nil
	}
	for {
		s, end, err := r.locate()
		if err != nil || r.offset == end {
			return nil, err
		}
		blocks, err := s.read(r.buf, r.offset, end, limit)
		if errors.Is(err, fs.ErrClosed) {
			return nil, r.trimmed()
		} else if err != nil {
			return nil, err
		}
		r.buf = blocks
		r.offset += int64(len(blocks))
		for rest := blocks; len(rest) > 0; {
			var b change.Block
			b, rest = rest.Next()
			if t := b.End().Time; t > r.after {
				r.after = t
			} else {
				blocks = rest
			}
		}
		if len(blocks) > 0 {
			return blocks, nil
		}
	}
}

// locate returns the segment that the reader is in, and where that ends.
func (r *Reader) locate() (*segment, int64, error) {
	l := r.log
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.offset < 0 {
		i := sort.Search(len(l.segments), func(i int) bool { return l.segments[i].before.Time > r.after })
		if i == 0 {
			return nil, 0, r.trimmed()
		}
		s := l.segments[i-1]
		r.offset = s.start
		if j := sort.Search(len(s.signposts), func(j int) bool { return s.signposts[j].before > r.after }); j > 0 {
			r.offset = s.signposts[j-1].offset
		}
	}
	s := l.segmentAt(r.offset)
	if s == nil {
		return nil, 0, r.trimmed()
	}
	return s, s.end, nil
}

func (r *Reader) trimmed() error { return fmt.Errorf("stream %s: %w", r.log.stream, ErrTrimmed) }

// ReadAt fills p from one block, at an offset worked out from Reader.Offset.
func (l *Log) ReadAt(p []byte, offset int64) error {
	l.mu.Lock()
	s := l.segmentAt(offset)
	l.mu.Unlock()
	if s == nil {
		return ErrTrimmed
	}
	_, err := s.file.ReadAt(p, s.fileOffset(offset))
	return err
}

// Scan calls visit with each block later than after that the log still holds,
// until visit returns false.
func (l *Log) Scan(after clock.Time, visit func(b change.Block, offset int64) (bool, error)) error {
	l.scanning.Lock()
	defer l.scanning.Unlock()
	r := &l.scanner
	if after = max(after, l.First().Time); r.log == nil || r.after != after {
		r.log = l
		r.Seek(after)
	}
	for {
		blocks, err := r.Next(256 << 10)
		if len(blocks) == 0 {
			return err
		}
		for len(blocks) > 0 {
			offset := r.offset - int64(len(blocks))
			var b change.Block
			b, blocks = blocks.Next()
			if more, err := visit(b, offset); err != nil || !more {
				// The next scan often starts at this block.
				r.after, r.offset = after, offset
				return err
			}
			after = b.End().Time
		}
	}
}

func (l *Log) segmentAt(offset int64) *segment {
	if i := sort.Search(len(l.segments), func(i int) bool { return l.segments[i].start > offset }); i > 0 {
		return l.segments[i-1]
	}
	return nil
}
