package redisproxy

import (
	"slices"

	"github.com/outrigger/outrigger/internal/redis"
	"github.com/outrigger/outrigger/internal/redis/command"
	"github.com/outrigger/outrigger/internal/resp"
)

// A session is the state of a client that a shared lane cannot hold.
type session struct {
	// id is the store's number for its latest own lane.
	id                  uint64
	library, libVersion string
	// known has an own lane that others can refer to, by its name or its id.
	known bool
	// sticky has set something, such as tracking, that its own lane must apply to all commands.
	sticky bool
	// waitsAlone may not write the stand-in for WAIT, so it has become sticky instead.
	waitsAlone bool
	standIn    standIn
	// unshared could not open a shared lane.
	unshared bool

	watching, monitoring bool
	subscriptions        [3]int64
	// confirmations is how many more the subscription in progress will get.
	confirmations int

	// shadowsTried has just waited for the function libraries to be prepared.
	shadowsTried bool

	repliesOff, skipReply bool
	quit                  bool
}

// pinned reports whether all the client's commands must take its own lane.
func (c *client) pinned() bool {
	return c.sticky || c.unshared || c.watching || c.monitoring || c.subscribed()
}

func (c *client) keepsOwn() bool {
	return c.known || !c.authenticated || c.tx != nil || c.pinned() || c.waiter != nil && c.waiter.lane() == c.own
}

// leftBlocked reports whether the client has left while it waits in a command of
// the store's. One that it has only just sent may yet be answered at once.
func (c *client) leftBlocked() bool {
	if l := c.own; l != nil && len(l.sent) > 0 && c.leaving() && !c.active {
		s := l.sent[0].slots[l.sent[0].answered:]
		return len(s) > 0 && s[0].command != nil && s[0].command.Waits
	}
	return false
}

var hello = resp.AppendCommand(nil, command.Quiet("hello"))

// identify handles AUTH, HELLO, SELECT and RESET. The store judges each, on the
// client's own lane, and a HELLO after it tells whether the client is now let in.
func (c *client) identify(r *request) bool {
	// From 7.2 a store does not answer a failed login if it has other replies to
	// send, and the next of them must never be taken for a success.
	if logsIn := r.command.Name == "auth" || r.command.Name == "hello" && resp.Find(r.Args, 2, "auth") > 0; logsIn && c.tx != nil {
		return c.refuse("ERR Outrigger does not allow AUTH inside a transaction")
	} else if logsIn && (!c.drained() || !c.ownIsQuiet()) {
		return false
	}
	raw := r.Raw
	// WAITAOF came with 7.2.
	if r.command.Name == "hello" && len(r.Args) > 2 && c.proxy.facts.Commands.Named("waitaof") == nil {
		raw = wholeHello(r.Args)
	}
	if c.tx != nil && r.command.Name != "reset" {
		if r.command.Name == "select" {
			db, _ := resp.ParseInt(r.Args[1])
			c.tx.db = uint32(db)
		}
		return c.alone(r, slot{finish: finishIdentify}, r.Raw)
	}
	if r.command.Name == "select" && !c.keepsOwn() && c.own == nil {
		// Some clients select before every command. An open lane proves that the user may.
		wanted := c.identity
		db, ok := resp.ParseInt(r.Args[1])
		wanted.db = uint32(db)
		if l := c.proxy.shared[wanted]; ok && db == int64(wanted.db) && l != nil && l.socket != nil {
			if c.drained() {
				c.identity, c.shared = wanted, l
				c.reply(okReply)
			}
			return !c.draining
		}
	}
	return c.alone(r, slot{finish: finishIdentify, post: 1}, raw, hello)
}

// wholeHello returns a HELLO that logs in only if it succeeds. Before 7.2 a store
// acts on each option as it reads it, and its error does not say how far it came.
func wholeHello(args [][]byte) []byte {
	var login, names [][]byte
	for rest := args[2:]; len(rest) > 0; {
		switch {
		case len(rest) > 2 && resp.Is(rest[0], "auth"):
			login, rest = rest[:3], rest[3:]
		case len(rest) > 1 && resp.Is(rest[0], "setname") && !slices.ContainsFunc(rest[1], func(b byte) bool { return b < '!' || b > '~' }):
			names, rest = rest[:2], rest[2:]
		default:
			return resp.AppendCommand(nil, slices.Concat(args[:2], rest)...)
		}
	}
	return resp.AppendCommand(nil, slices.Concat(args[:2], login, names)...)
}

// ownIsQuiet reports whether the client's own lane awaits no reply. If it does, the client waits.
func (c *client) ownIsQuiet() bool {
	if l := c.own; l != nil && (l.reads != nil || len(l.sent) > 0) {
		c.paused, l.waiting = true, append(l.waiting, c)
	}
	return !c.paused
}

func finishIdentify(l *lane, s *slot, r replies) {
	c := s.client
	if !r.main.IsError() {
		c.become(l, s.command.Name, resp.Split(nil, s.raw))
		if len(r.post) > 0 && r.post[0].IsList() {
			c.authenticated, l.id = true, uint64(r.post[0].Field("id").Int())
			c.id = l.id
		}
	}
	c.reply(r.main)
}

// become takes on what the store has accepted.
func (c *client) become(l *lane, name string, args [][]byte) {
	logIn := func(user, password []byte) {
		c.credentials, c.authenticated = redis.Credentials{User: string(user), Password: string(password)}, true
		if c.user = string(user); c.user == "default" {
			c.user = ""
		}
		c.proxy.newestLogins[c.user] = c.credentials
	}
	switch name {
	case "select":
		db, _ := resp.ParseInt(args[1])
		c.db = uint32(db)
	case "auth":
		if len(args) == 2 {
			logIn(nil, args[1])
		} else {
			logIn(args[1], args[2])
		}
	case "hello":
		if len(args) > 1 {
			c.protocol = int(args[1][0] - '0')
		}
		for i := 2; i < len(args); i += 2 {
			if resp.Is(args[i], "auth") {
				logIn(args[i+1], args[i+2])
				i++
			} else {
				c.known = true
			}
		}
	case "reset":
		c.identity, c.credentials, c.authenticated = identity{protocol: 2}, redis.Credentials{}, false
		c.session, c.tx, c.mute = session{id: c.id, known: c.known}, nil, false
		l.queued, l.inMulti = nil, false
	}
	if l.identity != c.identity {
		l.identity, c.shared, c.unshared = c.identity, nil, false
	}
}

// xread waits at the store if it blocks: it takes nothing, and any write wakes it there.
func (c *client) xread(r *request) bool {
	if resp.Find(r.Args, 1, "block") > 0 {
		return c.forwardAlone(r)
	}
	return c.forward(r)
}
