package redisproxy

import (
	"github.com/outrigger/outrigger/internal/redis"
	"github.com/outrigger/outrigger/internal/redis/command"
	"github.com/outrigger/outrigger/internal/resp"
)

// WAIT and WAITAOF are about one connection's writes. The client's were on another,
// so a write on its own stands in for them. If the store refuses that, as a full
// one does, a message stands in: it goes to replicas too.

const standInName = command.Internal + ":wait"

var (
	setStandIn     = resp.AppendCommand(nil, command.Quiet("set"), standInName, "")
	deleteStandIn  = resp.AppendCommand(nil, command.Quiet("del"), standInName)
	publishStandIn = resp.AppendCommand(nil, command.Quiet("publish"), standInName, "")
)

// A standIn is how far that has come for the client's next command.
type standIn uint8

const (
	standInUntried standIn = iota
	standInUnwritten
	standInDone
	standInRefused
)

// waitForReplicas handles WAIT and WAITAOF. It gets the request again after each step.
func (c *client) waitForReplicas(r *request) bool {
	switch {
	case c.waitsAlone || c.tx != nil || c.written == 0 && !c.held && c.pending == 0 && c.standIn == standInUntried:
		return c.forwardAlone(r)
	case c.standIn == standInUntried:
		c.alone(r, slot{post: 1, finish: finishStandIn}, setStandIn, deleteStandIn)
		return false
	case c.standIn == standInUnwritten:
		c.alone(r, slot{finish: func(_ *lane, _ *slot, r replies) {
			if c.standIn = standInDone; r.main.IsError() {
				c.standIn = standInRefused
			}
		}}, publishStandIn)
		return false
	}
	return c.alone(r, slot{finish: finishWait}, r.Raw)
}

func finishStandIn(l *lane, s *slot, r replies) {
	c, p, db := s.client, l.proxy, l.db
	if r.main.IsError() {
		c.standIn = standInUnwritten
		return
	}
	if c.standIn = standInDone; !r.post[0].IsError() {
		return
	}
	c.paused = true
	p.aside(func(conn *redis.Conn) error {
		conn.Select(db)
		conn.Send("DEL", standInName)
		_, err := conn.Must(p.ctx)
		return err
	}, func(err error) {
		if err != nil {
			p.Logger.Warn().Err(err).Msg("cannot delete " + standInName)
		}
		c.resume()
	})
}

func finishWait(_ *lane, s *slot, r replies) {
	c := s.client
	if c.standIn == standInRefused {
		c.waitsAlone, c.sticky = true, true
	}
	switch c.standIn = standInUntried; {
	case !c.waitsAlone || r.main.IsError():
		c.reply(r.main)
	case s.command.Name == "wait":
		c.reply(resp.AppendInt(nil, 0))
	default:
		c.reply([]byte("*2\r\n:0\r\n:0\r\n"))
	}
}
