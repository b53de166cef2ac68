package merge

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
)

// A chain links the writes to a key, or to a cell.
type chain bool

const (
	byKey  chain = false
	byCell chain = true
)

func (c chain) head(x *index, n name) uint32 {
	if c == byCell {
		return x.cells.find(n).head
	}
	return x.keys.find(n).head
}

func (c chain) prev(e *entry) uint32 {
	if c == byCell {
		return e.prevCell
	}
	return e.prevKey
}

// A bound gives a time for each stream.
type bound func(*stream) clock.Time

// gather reads back, in timestamp order, the writes to the key of c that are on one
// chain and later than after. Those later than present, if given, are not present.
//
// A hot key has far more writes than cells. So a write that its own stream went on
// to overwrite is never read, and a run of increments comes back as one.
func (p *Plan) gather(c *change.Change, n name, by chain, after, present bound) ([]write, error) {
	g := gathering{Plan: p, of: c, key: keyName(c), after: after, runs: map[uint32]*run{}}
	for _, s := range p.window.streams {
		g.stream, g.present = s, s.index.through
		if present != nil {
			g.present = present(s)
		}
		if err := g.walk(by.head(&s.index, n), by); err != nil {
			return nil, err
		}
	}
	for _, r := range g.sums {
		g.writes[r.write].Value = strconv.AppendInt(nil, r.sum, 10)
	}
	slices.SortFunc(g.writes, func(a, b write) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.rank, b.rank)) })
	return g.writes, nil
}

type gathering struct {
	*Plan
	of     *change.Change
	key    name
	after  bound
	writes []write
	sums   []*run

	stream  *stream
	present clock.Time
	// runs has, by the entry that comes before it in its cell, each run that may grow.
	runs map[uint32]*run
}

// A run is a write that stands for those before it in its cell and stream.
type run struct {
	write      int
	overwrites bool
	sum        int64
}

// walk goes back in time from an entry.
func (g *gathering) walk(i uint32, by chain) error {
	clear(g.runs)
	entries, since := g.stream.index.entries.Items, max(g.after(g.stream), g.stream.floor)
	for r := (*run)(nil); i != 0 && entries[i].at > since; i = by.prev(&entries[i]) {
		e := &entries[i]
		if r == nil {
			r = g.runs[i]
			delete(g.runs, i)
		}
		if r == nil || !g.absorb(r, e) {
			var err error
			if r, err = g.read(e); err != nil || e.op.Effect() == change.Replaces {
				return err
			}
		}
		if r != nil && e.prevCell != by.prev(e) {
			g.runs[e.prevCell], r = r, nil
		}
	}
	return nil
}

func (g *gathering) absorb(r *run, e *entry) bool {
	if r.overwrites {
		return true
	}
	x, sum := &g.writes[r.write], r.sum+e.by
	if e.op != x.Op || x.present != (e.at <= g.present) || (sum > r.sum) != (e.by > 0) {
		return false
	}
	r.sum = sum
	return true
}

// read takes an entry's write, and returns the run that it begins, if any.
func (g *gathering) read(e *entry) (*run, error) {
	x := write{Change: change.Change{DB: g.of.DB, Key: g.of.Key}, at: e.at, rank: uint16(g.stream.rank), present: e.at <= g.present}
	encoded := make([]byte, e.size)
	if err := g.stream.log.ReadAt(encoded, e.offset); err != nil {
		return nil, err
	}
	if _, err := x.Decode(encoded); err != nil {
		return nil, err
	}
	g.writes = append(g.writes, x)
	r := &run{write: len(g.writes) - 1, overwrites: overwritesCell(x.Op), sum: e.by}
	switch {
	case r.overwrites:
	case isIncrement(x.Op) && !x.Deadline.Timed() && g.commutes(&x):
		g.sums = append(g.sums, r)
	default:
		return nil, nil //nolint:nilnil // most writes begin no run
	}
	return r, nil
}

// commutes reports whether an increment's cell has only increments among the writes
// being gathered, and whether no deadline can come between them.
func (g *gathering) commutes(x *write) bool {
	cell, soonest, shrunk := cellName(g.key, &x.Change), sooner(g.of.Deadline, change.None), false
	for _, s := range g.window.streams {
		k, after := s.index.keys.find(g.key), g.after(s)
		if s.index.cells.find(cell).unlike(uint8(x.Op)) > after || k.unlike(uint8(x.Op.Type())) > after || k.overwritten > after {
			return false
		}
		if s.index.cells.find(cell).retimed > after {
			return false
		}
		if shrunk = shrunk || k.shrunk > after; k.timed > after {
			soonest = sooner(soonest, k.soonest)
		}
	}
	return !soonest.Timed() || !shrunk && !soonest.Passed(max(g.Now, x.at))
}
