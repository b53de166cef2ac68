package redisproxy

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/outrigger/outrigger/capture"
	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
	"github.com/outrigger/outrigger/internal/redis"
	"github.com/outrigger/outrigger/internal/redis/command"
	"github.com/outrigger/outrigger/internal/redis/script"
	"github.com/outrigger/outrigger/internal/resp"
)

// turns is the state of the one flight of writes that may be at the store. A turn
// logs the flight's intent, sends it, collects its effects, reads the keys that
// ship by value, logs the effects, and only then lets the replies go.
type turns struct {
	// queue has the lanes whose writes wait for a turn.
	queue    []*lane
	flights  uint64
	turn     *flight
	turnLane *lane
	// preparing says that the turn's flight has yet to be sent.
	preparing bool
	held      []*client
	effects   command.Effects
	// earlier is what the turn's keyless commands may have changed.
	earlier   snapshot
	wakeFunc  func()
	refusedAt time.Time
	// pause is set until a CLIENT PAUSE ends, at pausedUntil.
	pause       *time.Timer
	pausedUntil time.Time

	// Scratch space.
	call        command.Call
	reader      script.Reader
	intent      *capture.Intent
	requests    [2]request // the one being handled, and one of its transaction
	lookahead   resp.Parser
	execReplies []resp.Reply
}

type snapshot struct {
	keys      []change.Key
	libraries map[string]string
}

func (p *Proxy) intend(db uint32, key []byte) { p.intent.Add(db, key) }

func (p *Proxy) startTurn() {
	for p.turn == nil {
		p.resumeGivingWay()
		if len(p.queue) == 0 || p.pause != nil || !p.Capture.Gate.Enter(p.wakeFunc) {
			p.Capture.Gate.Leave()
			return
		}
		l := p.queue[0]
		p.queue = slices.Delete(p.queue, 0, 1)
		f := l.writes
		p.turn, p.turnLane, l.writes = f, l, nil
		l.admit()
		if len(f.wipes) > 0 || f.libraries || f.checked {
			p.prepare(f)
		} else {
			p.launch(nil)
		}
	}
}

// pauseWrites starts no turn before a time.
func (p *Proxy) pauseWrites(until time.Time) {
	if p.pause != nil {
		p.pause.Stop()
	}
	if p.pause, p.pausedUntil = nil, until; time.Until(until) > 0 {
		p.pause = time.AfterFunc(time.Until(until), func() { p.later(func() { p.pauseWrites(p.pausedUntil) }) })
	}
}

// heldByPause reports whether the store would now hold up a command that takes no
// turn otherwise. It then waits here with the writes, and not in front of others' reads.
func (p *Proxy) heldByPause(c *command.Command) bool {
	if p.pause == nil || c == nil {
		return false
	}
	return c.StoreWrites || c.Name == "pfcount" || c.Name == "evalsha" || p.facts.Before7 && strings.HasPrefix(c.Name, "script")
}

// prepare finds out what the flight's keyless commands are about to change, and
// what its bare attempts would find.
func (p *Proxy) prepare(f *flight) {
	p.preparing = true
	var before snapshot
	var lengths map[source]int64
	sources := f.sources()
	p.aside(func(conn *redis.Conn) (err error) {
		if len(sources) > 0 {
			if lengths, err = p.readLengths(conn, sources); err != nil {
				return err
			}
		}
		if before.keys, err = wiped(p, conn, f.wipes); err == nil && f.libraries {
			before.libraries, err = p.Server.Libraries(p.ctx, conn)
		}
		return err
	}, func(err error) {
		for _, key := range before.keys {
			f.intent.Add(key.DB, []byte(key.Name))
		}
		for name := range before.libraries {
			if !command.IsInternal([]byte(name)) {
				f.intent.Add(change.Libraries, []byte(name))
			}
		}
		if f.checked {
			p.disarm(f, lengths)
		}
		if len(f.wipes) == 0 && !f.libraries {
			err = nil // unchecked attempts are only slower
		}
		p.preparing, p.earlier = false, before
		p.launch(err)
	})
}

// wiped returns the keys that wipes may change, where there is a key now.
func wiped(p *Proxy, conn *redis.Conn, wipes []wipe) (all []change.Key, err error) {
	for _, w := range wipes {
		keys, err := conn.ListKeys(p.ctx, w.databases)
		if err != nil {
			return nil, err
		}
		all = append(all, keys...)
	}
	return swapped(all, wipes), nil
}

// swapped adds to keys each place to which a SWAPDB may move them.
func swapped(keys []change.Key, wipes []wipe) []change.Key {
	for _, w := range wipes {
		for _, key := range keys {
			if i := slices.Index(w.databases, key.DB); w.swaps && i >= 0 {
				keys = append(keys, change.Key{DB: w.databases[1-i], Name: key.Name})
			}
		}
	}
	return keys
}

// aside runs work with the sidecar's own connection, and then done on the loop.
func (p *Proxy) aside(work func(*redis.Conn) error, done func(error)) {
	go func() {
		err := p.withHelper(work)
		p.later(func() { done(err) })
	}()
}

// launch sends the turn's flight. After an error it sends only the reads.
func (p *Proxy) launch(err error) {
	f, l := p.turn, p.turnLane
	if p.cancelled {
		p.cancelled = len(p.queue) > 0
		f.rewrite(withoutCancelled)
	}
	if l.closed || len(f.slots) == 0 {
		p.endTurn(nil)
		return
	}
	f.intent.Connection = l.id
	if err == nil {
		err = p.Capture.Intend(&f.intent)
	}
	if err != nil {
		if time.Since(p.refusedAt) > time.Minute {
			p.refusedAt = time.Now()
			p.Logger.Error().Err(err).Msg("refusing writes")
		}
		p.earlier, f.wipes = snapshot{}, nil
		f.rewrite(refuseWrites("MISCONF Outrigger refuses writes for now: " + err.Error()))
	}
	// A client's earlier reads may still be waiting.
	if l.sendReads(); l.closed {
		p.endTurn(nil)
		return
	}
	if f.bare {
		p.nudge(f.number)
	}
	l.send(f)
}

func refuseWrites(text string) func(*slot, []byte) []byte {
	return func(s *slot, commands []byte) []byte {
		if !s.writes {
			return commands
		}
		s.refusal, s.before, s.pre, s.post = text, 0, 0, 0
		if s.command.Name == "exec" {
			s.pre = 1
			return slices.Concat(poison, commands)
		}
		return poison
	}
}

// completeTurn is called when the turn's flight has all its replies.
func (p *Proxy) completeTurn() {
	e, f := &p.effects, p.turn
	keys := e.ByValue
	if len(f.wipes) > 0 {
		// What the flight itself wrote may have been wiped too.
		keys = append(keys, swapped(slices.Concat(p.earlier.keys, p.changedKeys()), f.wipes)...)
	}
	if len(keys) == 0 && !e.Libraries {
		p.endTurn(nil)
		return
	}
	var images []change.Change
	libraries, before := e.Libraries, p.earlier.libraries
	p.aside(func(conn *redis.Conn) (err error) {
		if libraries {
			p.Server.LibrariesChanged()
			after, err := p.Server.Libraries(p.ctx, conn)
			if err != nil {
				return err
			}
			keys = append(keys, changedLibraries(before, after)...)
		}
		slices.SortFunc(keys, change.Key.Compare)
		keys = slices.Compact(keys)
		images, err = p.Server.ReadImages(p.ctx, conn, keys)
		return err
	}, func(err error) {
		if err != nil {
			p.Logger.Error().Err(err).Msg("cannot read what a write did; its clients are disconnected and its keys will be settled")
			e.Unclear = append(e.Unclear, keys...)
		}
		// The images come last, and so stand for any later write of the turn too.
		for i := range images {
			if images[i].Op = change.Replace; len(images[i].Value) == 0 {
				images[i].Op = change.Del
			}
			if e.Changes.Size() > capture.PartSize {
				err = cmp.Or(err, p.Capture.Record(&e.Changes, nil))
				e.Changes.Reset()
			}
			e.Add(&images[i])
		}
		p.Server.Deadlines.Add(e.Timed)
		p.endTurn(err)
	})
}

func (p *Proxy) changedKeys() (keys []change.Key) {
	_ = p.effects.Changes.Seal(0, 0, nil).Each(func(c *change.Change, _ clock.Time) { // it was just encoded
		if c.Op.Effect() != change.Messages {
			keys = append(keys, change.KeyOf(c))
		}
	})
	return append(keys, p.effects.ByValue...)
}

func changedLibraries(before, after map[string]string) (keys []change.Key) {
	for _, name := range slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after))) {
		if before[name] != after[name] && !command.IsInternal([]byte(name)) {
			keys = append(keys, change.Key{DB: change.Libraries, Name: name})
		}
	}
	return keys
}

// abandonTurn gives up on a flight whose replies will not all come.
func (p *Proxy) abandonTurn() {
	p.Server.Abandon(p.facts.RunID, p.turnLane.id)
	p.effects.Unclear = slices.Concat(p.effects.Unclear, p.effects.ByValue, p.turn.intent.Keys())
	p.endTurn(errAbandoned)
}

var errAbandoned = errors.New("the connection to the store ended")

// endTurn logs the effects and lets the replies go. After an error they may not
// be all the effects, so the clients are closed and get no acknowledgement.
func (p *Proxy) endTurn(err error) {
	if failed := p.Capture.Record(&p.effects.Changes, p.effects.Unclear); failed != nil {
		p.Logger.Error().Err(failed).Msg("cannot log writes; their clients are disconnected")
		err = failed
	}
	p.effects.Reset()
	p.absent = nil
	f, l, held := p.turn, p.turnLane, p.held
	p.turn, p.turnLane, p.earlier, p.held = nil, nil, snapshot{}, p.held[:0]
	for _, c := range held {
		c.held, c.written = false, p.Capture.Count()
		if c.markDirty(); err != nil {
			c.close()
		} else if c.paused && c.awaitsTurn {
			c.awaitsTurn = false
			c.resume()
		}
	}
	if l.client != nil && l.client.closed {
		l.close(nil)
	}
	if err == nil && !l.inMulti {
		p.recycle(f)
	}
	p.wakeAvailable()
}
