package redisproxy

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/outrigger/outrigger/internal/redis/command"
	"github.com/outrigger/outrigger/internal/resp"
)

// clientCommand handles CLIENT. The store answers on the client's own lane, which
// checks its rights, and the proxy adds what only it knows.
func (c *client) clientCommand(r *request) bool {
	s, raw := slot{}, r.Raw
	switch sub := strings.ToLower(string(r.Args[1])); sub {
	case "reply":
		if len(r.Args) == 3 && resp.Find(r.Args, 2, "on", "off", "skip") > 0 {
			return c.clientReply(r.Args[2])
		}
	case "setinfo":
		s.finish = finishSetInfo
	case "setname", "id":
		c.known = true
	case "list", "info":
		c.known, s.finish = c.known || sub == "info", finishClientList
	case "tracking", "no-touch", "no-evict", "import-source":
		c.sticky = true
	case "unblock":
		s.finish = finishUnblock
	case "kill":
		if target := c.proxy.killTarget(r.Args[2:]); target != nil && target != c {
			raw = resp.AppendCommand(nil, "CLIENT", "KILL", "ID", strconv.FormatUint(target.id, 10))
			s.finish = finishKill(target, len(r.Args) == 3)
		}
	}
	return c.alone(r, s, raw)
}

// clientReply is done here, since a lane must answer every command.
func (c *client) clientReply(mode []byte) bool {
	if c.tx != nil {
		return c.refuse("ERR Outrigger does not allow CLIENT REPLY inside a transaction")
	}
	if !c.drained() {
		return false
	}
	switch {
	case resp.Is(mode, "on"):
		c.repliesOff, c.mute = false, false
		c.reply(okReply)
	case resp.Is(mode, "off"):
		c.repliesOff = true
	default:
		c.skipReply = true
	}
	return true
}

func finishSetInfo(_ *lane, s *slot, r replies) {
	if args := resp.Split(nil, s.raw); !r.main.IsError() && resp.Is(args[2], "lib-name") {
		s.client.library = string(args[3])
	} else if !r.main.IsError() {
		s.client.libVersion = string(args[3])
	}
	s.client.reply(r.main)
}

func (p *Proxy) findClient(matches func(*client) bool) *client {
	for c := range p.clients {
		if c.id != 0 && matches(c) {
			return c
		}
	}
	return nil
}

func (p *Proxy) clientWithID(id []byte) *client {
	n, _ := resp.ParseInt(id)
	return p.findClient(func(c *client) bool { return c.id == uint64(n) })
}

// killTarget returns the client that a CLIENT KILL names by address or id.
func (p *Proxy) killTarget(filters [][]byte) *client {
	switch {
	case len(filters) == 2 && resp.Is(filters[0], "id"):
		return p.clientWithID(filters[1])
	case len(filters) == 1 || len(filters) == 2 && resp.Is(filters[0], "addr"):
		return p.findClient(func(c *client) bool { return c.remote.String() == string(filters[len(filters)-1]) })
	}
	return nil
}

func finishKill(target *client, oldForm bool) func(*lane, *slot, replies) {
	return func(_ *lane, s *slot, r replies) {
		if !r.main.IsError() {
			target.close()
			if r.main = resp.AppendInt(nil, 1); oldForm {
				r.main = okReply
			}
		}
		s.client.reply(r.main)
	}
}

func finishUnblock(l *lane, s *slot, r replies) {
	if args := resp.Split(nil, s.raw); !r.main.IsError() {
		if target := l.proxy.clientWithID(args[2]); target != nil && target.waiter != nil {
			target.waiter.unblock(resp.Find(args, 3, "error") > 0)
			r.main = resp.AppendInt(nil, 1)
		}
	}
	s.client.reply(r.main)
}

var (
	clientID      = regexp.MustCompile(`^id=(\d+) `)
	clientAddress = regexp.MustCompile(` addr=\S* laddr=\S*`)
)

// finishClientList shows clients, with their own addresses, in place of lanes.
func finishClientList(l *lane, s *slot, r replies) {
	if r.main.IsError() {
		s.client.reply(r.main)
		return
	}
	unlisted := map[string]*client{}
	for c := range l.proxy.clients {
		unlisted[strconv.FormatUint(c.id, 10)] = c
	}
	var text strings.Builder
	for line := range strings.Lines(string(r.main.Text())) {
		if id := clientID.FindStringSubmatch(line); id != nil && unlisted[id[1]] != nil {
			line = clientAddress.ReplaceAllLiteralString(line, unlisted[id[1]].addresses())
			delete(unlisted, id[1])
		}
		if !strings.Contains(line, " name="+command.Internal) {
			text.WriteString(line)
		}
	}
	args := resp.Split(nil, s.raw)
	all := resp.Is(args[1], "list") && (len(args) == 2 || len(args) == 4 && resp.Is(args[3], "normal"))
	for id, c := range unlisted {
		if c.own == nil && c.id != 0 && (all || len(args) > 3 && resp.Is(args[2], "id") && resp.Find(args, 3, id) > 0) {
			text.WriteString(c.describe())
		}
	}
	if r.main[0] == '=' {
		reply := resp.AppendBulk(nil, "txt:"+text.String())
		reply[0] = '='
		s.client.reply(reply)
		return
	}
	s.client.reply(resp.AppendBulk(nil, text.String()))
}

func (c *client) addresses() string { return fmt.Sprintf(" addr=%s laddr=%s", c.remote, c.local) }

// describe is the line of CLIENT LIST for a client that has no lane of its own.
func (c *client) describe() string {
	flags, last := "N", "NULL"
	if c.waiter != nil {
		flags = "b"
	}
	if c.command != nil {
		last = c.command.Name
	}
	return fmt.Sprintf("id=%d%s name= age=%d flags=%s db=%d sub=0 psub=0 multi=-1 cmd=%s user=%s resp=%d lib-name=%s lib-ver=%s\n",
		c.id, c.addresses(), int(time.Since(c.born).Seconds()), flags, c.db, last, cmp.Or(c.user, "default"), c.protocol, c.library, c.libVersion)
}
