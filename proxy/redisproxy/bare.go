package redisproxy

import (
	"bytes"
	"slices"
	"time"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/redis"
	"github.com/outrigger/outrigger/internal/resp"
)

// Outside MULTI, a pop that finds nothing waits at the store, and holds up its lane
// and the turn. So a turn with bare attempts first reads the lengths of their keys
// with the sidecar's own connection. An attempt with nothing to take is sent with a
// negative timeout: the store still checks its arguments and its user's rights.

// A source is a key, as a list or as a sorted set.
type source struct {
	key   change.Key
	wants change.Type
}

// otherType stands for the length of a key that holds something else.
const otherType = -1

// sources returns the keys of a flight's bare attempts.
func (f *flight) sources() (all []source) {
	for i := range f.slots {
		if s := &f.slots[i]; s.checked && s.client.waiter != nil {
			w := s.client.waiter
			w.eachKey(func(key change.Key) { all = append(all, source{key, w.wants()}) })
		}
	}
	return all
}

// readLengths leaves out those that the store would not tell.
func (p *Proxy) readLengths(conn *redis.Conn, sources []source) (map[source]int64, error) {
	places := make(map[source]int, len(sources))
	for _, s := range sources {
		if _, asked := places[s]; !asked {
			conn.Select(s.key.DB)
			if places[s] = conn.Sent; s.wants == change.List {
				conn.Send("LLEN", s.key.Name)
			} else {
				conn.Send("ZCARD", s.key.Name)
			}
		}
	}
	replies, err := conn.Exchange(p.ctx)
	if err != nil {
		return nil, err
	}
	lengths := make(map[source]int64, len(places))
	for s, at := range places {
		if wrongType(replies[at]) {
			lengths[s] = otherType
		} else if !replies[at].IsError() {
			lengths[s] = replies[at].Int()
		}
	}
	return lengths, nil
}

func wrongType(r resp.Reply) bool { return bytes.HasPrefix(r, []byte("-WRONGTYPE")) }

// foundNothing reports whether a reply is the one to an attempt that was disarmed.
func foundNothing(s *slot, r resp.Reply) bool {
	return s.checked && bytes.HasPrefix(r, []byte("-ERR timeout is negative"))
}

// disarm gives the elements that there are to the flight's first bare attempts, and
// makes the others unable to wait.
func (p *Proxy) disarm(f *flight, lengths map[source]int64) {
	p.absent = map[change.Key]bool{}
	for s, n := range lengths {
		if n <= 0 {
			p.absent[s.key] = true
		}
	}
	taken := map[source]int64{}
	f.rewrite(func(s *slot, commands []byte) []byte {
		w := s.client.waiter
		if !s.checked || w == nil {
			return commands
		}
		var from *source
		narrow := false
		w.eachKey(func(key change.Key) {
			at := source{key, w.wants()}
			switch n, known := lengths[at]; {
			case from != nil:
			case n == otherType && w.listed:
				narrow = true
			case !known || n == otherType || n > taken[at]:
				from = &at
				taken[at]++
			case n > 0:
				w.again = true // those ahead of it may leave something
			}
		})
		switch {
		case from == nil:
			args := slices.Clone(w.request.Args)
			args[s.command.Rule.Blocks.Timeout(args)] = []byte("-1")
			s.raw = resp.AppendCommand(nil, args...)
		case narrow:
			s.raw = w.onlyFrom(from.key.Name)
		default:
			return commands
		}
		s.before, s.pre, s.post = 0, 0, 0
		return s.raw
	})
}

// onlyFrom returns a pop from several keys as one from a single key.
func (w *waiter) onlyFrom(key string) []byte {
	args := w.request.Args
	if w.request.command.Rule.Blocks.Timeout(args) > 1 {
		return resp.AppendCommand(nil, args[0], []byte(key), args[len(args)-1])
	}
	n, _ := resp.ParseInt(args[2])
	return resp.AppendCommand(nil, slices.Concat(args[:2], [][]byte{[]byte("1"), []byte(key)}, args[3+n:])...)
}

// nudge keeps the store awake during a turn. A bare attempt can still lose its
// element to an earlier command of the flight, and an idle store looks at timeouts
// only ten times a second.
func (p *Proxy) nudge(turn uint64) {
	time.AfterFunc(3*time.Millisecond, func() {
		p.later(func() {
			if p.turn == nil || p.turn.number != turn {
				return
			}
			p.aside(func(conn *redis.Conn) error {
				conn.Send("TIME")
				_, err := conn.Exchange(p.ctx)
				return err
			}, func(error) { p.nudge(turn) })
		})
	})
}
