package merge

import (
	"errors"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
)

// A write is a change, with its place in its stream and its log.
type write struct {
	change.Change
	at     clock.Time
	offset int64
	size   uint32
	rank   uint16
	// present says that the value being merged into already has the write.
	present bool
}

// decode calls visit with each change of a block that starts at offset.
func decode(b change.Block, offset int64, visit func(*write) error) error {
	_, rest, err := b.Body()
	w := write{at: b.Time()}
	for ; err == nil && len(rest) > 0; w.at++ {
		before := len(rest)
		if rest, err = w.Decode(rest); err == nil {
			w.offset, w.size = offset+int64(len(b)-before), uint32(before-len(rest))
			err = visit(&w)
		}
	}
	return err
}

// ErrUnindexed says that much of the window must be indexed first, which is better
// done by Window.Index while local writes go on.
var ErrUnindexed = errors.New("the window is not indexed")

// indexBudget is how much of a log is indexed without that.
const indexBudget = 1 << 20

// indexApplied brings the index up to what has been applied.
func (s *stream) indexApplied() error {
	if s.index.through >= s.applied.Time {
		return nil
	}
	read := 0
	err := s.log.Scan(max(s.index.through, s.floor), func(b change.Block, offset int64) (bool, error) {
		if b.Time() > s.applied.Time {
			return false, nil
		}
		if read += len(b); read > indexBudget && !s.overBudget {
			s.overBudget = true
			return false, ErrUnindexed
		}
		return true, decode(b, offset, s.index.add)
	})
	if err == nil {
		s.index.through, s.overBudget = s.applied.Time, false
	}
	return err
}

// Index does the work that ErrUnindexed asked for.
func (w *Window) Index() error {
	for _, s := range w.streams {
		if s.overBudget {
			if err := s.indexApplied(); err != nil {
				return err
			}
		}
	}
	return nil
}

// lastBefore returns the last time in s that comes before a time in another stream.
func (s *stream) lastBefore(at clock.Time, other *stream) clock.Time {
	if s.rank > other.rank {
		return at - 1
	}
	return at
}
