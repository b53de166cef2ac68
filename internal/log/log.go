// Package log keeps streams on disk: the sidecar's own, and a copy of each one
// that it receives. A log is a folder of segment files, each a header and blocks.
package log

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
)

var (
	// ErrTrimmed reports a position that the log no longer reaches back to.
	ErrTrimmed = errors.New("the log no longer holds that position")
	// ErrGap reports a block that does not continue the log.
	ErrGap = errors.New("changes are missing before this block")
)

// A Log is one stream on disk. It is safe for concurrent use.
type Log struct {
	dir    *Dir
	path   string
	stream change.Stream
	torn   bool

	// appending serialises writers, so that readers never wait for the disk.
	appending sync.Mutex
	scanning  sync.Mutex
	scanner   Reader

	mu       sync.Mutex
	segments []*segment // never empty
	tail     change.Position
	applied  int64
	stale    clock.Time
	grown    chan struct{} // nil while nobody waits
}

// Stream returns the stream that the log holds.
func (l *Log) Stream() change.Stream { return l.stream }

// Torn reports whether opening the log cut off blocks that had once been whole.
func (l *Log) Torn() bool { return l.torn }

// First returns the earliest position that can be read from.
func (l *Log) First() change.Position {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.segments[0].before
}

// Tail returns the position after the last block.
func (l *Log) Tail() change.Position {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tail
}

// Size returns the bytes of blocks on disk.
func (l *Log) Size() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.last().end - l.segments[0].start
}

// Unapplied returns the bytes after the offset last given to SetApplied.
func (l *Log) Unapplied() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.last().end - l.applied
}

// SetApplied records that the store holds everything before an offset.
func (l *Log) SetApplied(offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.applied = offset
}

// SetStale records that the stream up to t waited out an outage. Its messages
// are then not delivered.
func (l *Log) SetStale(t clock.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stale = max(l.stale, t)
}

// LiveAfter returns the latest time given to SetStale.
func (l *Log) LiveAfter() clock.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.stale
}

var alreadyGrown = func() chan struct{} { c := make(chan struct{}); close(c); return c }()

// Grown returns a channel that is closed once the log has a block later than t.
func (l *Log) Grown(t clock.Time) <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tail.Time > t {
		return alreadyGrown
	}
	if l.grown == nil {
		l.grown = make(chan struct{})
	}
	return l.grown
}

// Append checks and writes whole blocks. It drops those that the log already
// has, and returns how many changes they held. On an error nothing is added.
func (l *Log) Append(blocks []byte) (duplicates int, err error) {
	l.appending.Lock()
	defer l.appending.Unlock()
	before := l.Tail()
	tail := before
	for rest := blocks; len(rest) > 0; {
		var b change.Block
		if b, rest, err = change.Cut(rest); err != nil {
			return 0, err
		}
		switch {
		case b == nil:
			return 0, errCutShort
		case tail == before && b.End().Time <= tail.Time:
			duplicates += b.Count()
			blocks = rest
		case b.Seq() != tail.Seq || b.Time() <= tail.Time:
			return 0, fmt.Errorf("%w: stream %s has %d, the block follows %d", ErrGap, l.stream, tail.Seq, b.Seq())
		default:
			tail = b.End()
		}
	}
	if len(blocks) == 0 {
		return duplicates, nil
	}
	return duplicates, l.write(blocks, before, tail)
}

func (l *Log) write(blocks []byte, before, tail change.Position) error {
	l.mu.Lock()
	s := l.last()
	l.mu.Unlock()
	if s.end-s.start >= l.dir.options.SegmentSize {
		next, err := createSegment(l.path, l.stream, before, s.end, l.dir.options.SyncAlways)
		if err != nil {
			return err
		}
		l.mu.Lock()
		l.segments = append(l.segments, next)
		l.mu.Unlock()
		s = next
	}
	if err := s.write(blocks, l.dir.options.SyncAlways); err != nil {
		return err
	}
	l.mu.Lock()
	s.advance(len(blocks), before.Time)
	l.tail = tail
	if l.grown != nil {
		close(l.grown)
		l.grown = nil
	}
	l.mu.Unlock()
	l.dir.appended(l)
	return nil
}

// Trim deletes the oldest segments that hold nothing later than t, while more
// than spare bytes remain.
func (l *Log) Trim(t clock.Time, spare int64) error {
	l.mu.Lock()
	n := 0
	for n+1 < len(l.segments) && l.segments[n+1].before.Time <= t && l.last().end-l.segments[n].start > spare {
		n++
	}
	old := l.segments[:n]
	if n > 0 {
		l.segments = slices.Clone(l.segments[n:])
	}
	l.mu.Unlock()
	for _, s := range old {
		// Oldest first, and no further after a failure, so that no hole opens.
		if err := errors.Join(os.Remove(s.file.Name()), s.file.Close()); err != nil {
			return err
		}
	}
	return nil
}

// Sync makes what has been appended survive a power loss.
func (l *Log) Sync() error {
	l.mu.Lock()
	segments := l.segments
	l.mu.Unlock()
	for _, s := range segments {
		if !s.dirty.Swap(false) {
			continue
		}
		if err := s.file.Sync(); err != nil && !errors.Is(err, fs.ErrClosed) {
			s.dirty.Store(true)
			return err
		}
	}
	return nil
}

func (l *Log) close() (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.segments {
		err = errors.Join(err, s.file.Close())
	}
	return err
}

func (l *Log) last() *segment { return l.segments[len(l.segments)-1] }
