package redisproxy

import (
	"cmp"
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
	case "pause", "unpause":
		s.finish = finishPause
	case "kill":
		// Only the old form kills its caller.
		if target := c.proxy.killTarget(r.Args[2:]); target != nil && (target != c || len(r.Args) == 3) {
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
			if target == s.client {
				target.quit, target.ended = true, true
			} else {
				target.closeSoon()
			}
			if r.main = resp.AppendInt(nil, 1); oldForm {
				r.main = okReply
			}
		}
		s.client.reply(r.main)
	}
}

// finishPause keeps writes here while the store would not run them: on a shared
// lane they would hold up the reads behind them.
func finishPause(l *lane, s *slot, r replies) {
	if p, args := l.proxy, resp.Split(nil, s.raw); !r.main.IsError() {
		var until time.Time
		if len(args) > 2 {
			milliseconds, _ := resp.ParseInt(args[2])
			until = time.Now().Add(time.Duration(min(milliseconds, 1<<40)) * time.Millisecond)
		}
		if until.IsZero() || until.After(p.pausedUntil) {
			p.pauseWrites(until)
		}
	}
	s.client.reply(r.main)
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

var clientID = regexp.MustCompile(`^id=(\d+) `)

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
			line = unlisted[id[1]].describe(line)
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
			text.WriteString(c.describe("id=" + id + " " + blankClient))
		}
	}
	s.client.reply(withText(r.main, text.String()))
}

// withText returns a string reply of the same kind as another.
func withText(like resp.Reply, text string) resp.Reply {
	if like[0] != '=' {
		return resp.AppendBulk(nil, text)
	}
	reply := resp.AppendBulk(nil, "txt:"+text)
	reply[0] = '='
	return reply
}

// blankClient is the line of CLIENT LIST for a client that has no lane of its own.
const blankClient = "addr= laddr= fd=-1 name= age= idle= flags=N db= sub=0 psub=0 multi=-1 qbuf=0 qbuf-free=0 " +
	"obl=0 oll=0 omem=0 events=r cmd=NULL user= redir=-1 resp= lib-name= lib-ver=\n"

// describe corrects a line of CLIENT LIST with what the store cannot know.
func (c *client) describe(line string) string {
	seconds := func(since time.Time) string { return strconv.Itoa(int(time.Since(since).Seconds())) }
	known := map[string]string{
		"addr": c.remote.String(), "laddr": c.local.String(), "age": seconds(c.born), "idle": "0",
		"db": strconv.Itoa(int(c.db)), "user": cmp.Or(c.user, "default"), "resp": strconv.Itoa(c.protocol),
		"lib-name": c.library, "lib-ver": c.libVersion,
	}
	if !c.active {
		known["idle"] = seconds(c.activeAt)
	}
	if c.blocked() {
		known["flags"] = "b"
	}
	if c.command != nil {
		known["cmd"] = c.command.Name
	}
	fields := strings.Fields(line)
	for i, field := range fields {
		name, _, _ := strings.Cut(field, "=")
		if value, ok := known[name]; ok {
			fields[i] = name + "=" + value
		}
	}
	return strings.Join(fields, " ") + "\n"
}

// blocked reports whether the client waits here, having found nothing to take.
func (c *client) blocked() bool { return c.waiter != nil && (c.waiter.listed || c.waiter.sites > 0) }
