package simulation

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/apply"
	"github.com/outrigger/outrigger/capture"
	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
	"github.com/outrigger/outrigger/internal/log"
	"github.com/outrigger/outrigger/internal/spill"
)

// A world is some sites, the time, and the history of acknowledged writes.
type world struct {
	t       *testing.T
	rand    *rand.Rand
	now     clock.Time
	names   []string
	sites   []*site
	history []written
	// unlogged are the writes that ran and had no outcome logged.
	unlogged          []written
	trace             bool
	losesDirs, faulty bool
	dir               string
}

type written struct {
	change.Change
	at   clock.Time
	site string
}

type site struct {
	*world
	name    string
	epoch   uint64
	skew    time.Duration
	store   *store
	memory  apply.Memory
	logs    *log.Dir
	capture *capture.Capture
	applier *apply.Applier
}

const (
	start       = clock.Time(1_000_000 * time.Second)
	segmentSize = 2 << 10
)

func newWorld(t *testing.T, random *rand.Rand, losesDirs bool, skews ...time.Duration) *world {
	t.Helper()
	w := &world{t: t, rand: random, losesDirs: losesDirs, now: start, names: []string{"a", "b", "c", "d"}[:len(skews)], dir: t.TempDir()}
	for i, name := range w.names {
		s := &site{world: w, name: name, epoch: 1, skew: skews[i]}
		s.store = &store{data: data{}, now: s.wall}
		s.boot()
		w.sites = append(w.sites, s)
	}
	return w
}

func (w *world) close() {
	for _, s := range w.sites {
		s.kill()
	}
	require.NoError(w.t, os.RemoveAll(w.dir))
}

func (s *site) wall() clock.Time { return s.now.Add(s.skew) }

func (s *site) tracef(format string, args ...any) {
	if s.trace {
		s.t.Logf("%6d %s: %s", s.now.Sub(start).Milliseconds(), s.name, fmt.Sprintf(format, args...))
	}
}

func (s *site) boot() {
	dir := filepath.Join(s.dir, s.name)
	var err error
	s.logs, err = log.OpenDir(dir, log.Options{SegmentSize: segmentSize})
	require.NoError(s.t, err)
	own, err := s.logs.Open(change.Stream{Replication: "default", Site: s.name, Epoch: s.epoch}, change.Position{})
	require.NoError(s.t, err)
	var intent *capture.Intent
	s.capture, intent, err = capture.Open(capture.Config{Log: own, Limit: 1 << 30, Dir: dir, Wall: s.wall, Evicts: func() bool { return s.store.evicts }})
	require.NoError(s.t, err)
	config := apply.Config{
		Sites: s.names, Store: s.store, Logs: s.logs, Capture: s.capture, Doubtful: intent.Keys(),
		Space: spill.Space{Dir: dir, Above: 8 << 10}, Wall: s.wall, Logger: zerolog.Nop(),
		Memory: s.memory, Remember: func(m apply.Memory) error { s.memory = m; return nil },
	}
	if s.name == "a" || s.losesDirs {
		config.Spare = 1 << 30 // the store of site a rolls back, and a lost log resumes from an old heartbeat
	}
	s.applier, err = apply.New(config)
	require.NoError(s.t, err)
	s.store.failBefore, s.store.failAfter = false, false
	require.NoError(s.t, s.applier.Connect(s.t.Context()))
}

func (s *site) kill() {
	s.applier.Close()
	require.NoError(s.t, s.capture.Close())
	require.NoError(s.t, s.logs.Close())
}

func (s *site) crash() {
	s.tracef("crash")
	s.kill()
	s.boot()
}

// loseDir starts a new epoch with nothing on disk, once another site has all the old one.
func (s *site) loseDir(heir *site) {
	heir.deliver(s)
	if heir == s || s.applier.Report().Unsettled > 0 || heir.logs.Lookup(s.capture.Stream()).Tail() != s.logs.Lookup(s.capture.Stream()).Tail() {
		return
	}
	s.tracef("loses its data directory")
	s.kill()
	require.NoError(s.t, os.RemoveAll(filepath.Join(s.dir, s.name)))
	s.epoch, s.memory, s.now = s.epoch+1, apply.Memory{}, s.now.Add(time.Second)
	s.boot()
}

// execute runs one command's changes as the proxy would, up to the store's reply.
func (s *site) execute(changes []change.Change) bool {
	var intent capture.Intent
	intent.Add(0, changes[0].Key)
	require.NoError(s.t, s.capture.Intend(&intent))
	before := s.store.data.expiry(string(changes[0].Key), s.wall())
	if changes[0].Op == change.Expire && before == change.Missing {
		return false
	}
	if changes[0].Op.Effect() == change.Replaces || !s.store.volatile() && changes[0].Op != change.Expire {
		before = change.None
	}
	if changes[0].Op.Effect() == change.Removes || changes[0].Op.Pops() && len(changes[0].Cell)%2 == 0 { // blocking pops do not look
		before = change.Unchecked
	}
	for i := range changes {
		c := &changes[i]
		c.Before, c.Follows = before, i > 0
		if !s.store.data.run(c, s.wall()) {
			return false
		}
		s.tracef("%s %s %q %q deadline %d before %d", c.Op, c.Key, c.Cell, c.Value, c.Deadline, c.Before)
	}
	return true
}

// write runs and acknowledges one command.
func (s *site) write(changes ...change.Change) {
	if !s.execute(changes) {
		return
	}
	var b change.Builder
	for i := range changes {
		b.Add(&changes[i])
	}
	require.NoError(s.t, s.capture.Record(&b, nil))
	last := s.logs.Lookup(s.capture.Stream()).Tail().Time
	for i, c := range changes {
		s.history = append(s.history, written{c, last - clock.Time(len(changes)-1-i), s.name})
	}
}

// fetch copies some blocks of a stream from a neighbour, at times ones it has already.
func (s *site) fetch(from *site, id change.Stream, limit int) {
	source := from.logs.Lookup(id)
	if source == nil || id == s.capture.Stream() {
		return
	}
	l, err := s.logs.Open(id, change.Position{})
	require.NoError(s.t, err)
	after := l.Tail().Time
	if s.rand.IntN(4) == 0 && limit < 1<<20 {
		after = max(after.Add(-time.Second), min(source.First().Time, after))
	}
	blocks, err := source.Reader(after).Next(limit)
	if from.epoch > 1 && errors.Is(err, log.ErrTrimmed) {
		return
	}
	require.NoError(s.t, err, "a log was trimmed before every site had it")
	_, err = l.Append(blocks)
	require.NoError(s.t, err)
}

func (s *site) step() bool {
	var before data
	if s.trace {
		before = s.store.data.clone()
	}
	own := s.logs.Lookup(s.capture.Stream())
	tail := own.Tail()
	busy := s.applier.Step(s.t.Context())
	if s.trace {
		require.NoError(s.t, own.Scan(tail.Time, func(b change.Block, _ int64) (bool, error) {
			return true, b.Each(func(c *change.Change, _ clock.Time) { s.tracef("%s %s %.60q", c.Op, c.Key, c.Value) })
		}))
	}
	for _, key := range keys(before, s.store.data) {
		if was, is := before[key].String(), s.store.data[key].String(); was != is {
			s.tracef("applied %s: %s", key, is)
		}
	}
	return busy
}

// deliver gives a site all that another has in its logs, and applies it.
func (s *site) deliver(from *site) {
	for _, source := range from.logs.Logs() {
		for range 1 + source.Size()/segmentSize {
			if l := s.logs.Lookup(source.Stream()); l == nil || l.Tail().Time < source.Tail().Time {
				s.fetch(from, source.Stream(), 1<<20)
			}
		}
	}
	for s.step() {
	}
}

// heal runs a faultless network until all is applied and settled.
func (w *world) heal() error {
	for round, calm := 0, 0; calm < 3; round++ {
		if round == 200 {
			return fmt.Errorf("no progress: still unsettled after %d rounds", round)
		}
		w.now = w.now.Add(300 * time.Millisecond)
		calm++
		for _, s := range w.sites {
			for _, from := range w.sites {
				s.deliver(from)
			}
		}
		for _, s := range w.sites {
			report, tail := s.applier.Report(), s.logs.Lookup(s.capture.Stream()).Tail()
			for _, other := range report.Sites {
				if report.Unsettled > 0 || report.Problem != "" || other.Acknowledged.Seq != tail.Seq {
					calm = 0
				}
			}
		}
	}
	return nil
}

// oracle runs the history on one server, in timestamp order.
func (w *world) oracle(end clock.Time) data {
	slices.SortFunc(w.history, func(a, b written) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.site, b.site)) })
	d := data{}
	for _, x := range w.history {
		d.run(&x.Change, x.at)
	}
	for key := range d {
		d.get(key, end)
	}
	return d
}

func keys(all ...data) (names []string) {
	for _, d := range all {
		for key := range d {
			names = append(names, key)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
