package redisproxy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/outrigger/outrigger/internal/redis/command"
	"github.com/outrigger/outrigger/internal/resp"
)

// largeRequest is the size past which a request takes its client's own lane. It
// then neither holds up the others, nor can it break a limit of the store that
// would close their lane.
const largeRequest = 512 << 10

type request struct {
	resp.Request
	command *command.Command
	// after is the input that follows. A handler may take more commands from it.
	after []byte
}

// A handler takes a request. If it returns false it has done nothing but make the
// client wait, and gets the request again afterwards.
type handler func(*client, *request) bool

type treatment struct {
	handle handler
	// shareable commands leave no state in their lane, and never wait there.
	shareable bool
}

func treatmentOf(c *command.Command) treatment {
	if c.Kind == command.Refused {
		return treatment{func(client *client, _ *request) bool {
			return client.refuse(fmt.Sprintf("ERR Outrigger refuses %s: %s", display(c), c.Reason))
		}, true}
	}
	if handle := shareableHandler(c.Name); handle != nil {
		return treatment{handle, true}
	}
	if handle := sessionHandler(c.Name); handle != nil {
		return treatment{handle, false}
	}
	switch {
	case c.Kind == command.Read:
		return treatment{(*client).forward, true}
	case c.Kind != command.Write:
		return treatment{(*client).forwardAlone, false}
	case c.Rule.Blocks != nil:
		return treatment{(*client).block, true}
	}
	return treatment{(*client).write, true}
}

func shareableHandler(name string) handler {
	switch name {
	case "eval", "eval_ro", "evalsha", "evalsha_ro":
		return (*client).eval
	case "fcall", "fcall_ro":
		return (*client).fcall
	case "function|dump":
		return (*client).dumpLibraries
	case "script|load", "script|exists", "script|flush":
		return (*client).script
	case "keys", "scan", "randomkey", "dbsize", "function|list":
		return (*client).list
	case "info":
		return (*client).info
	}
	return nil
}

func sessionHandler(name string) handler {
	switch name {
	case "auth", "hello", "select", "reset":
		return (*client).identify
	case "multi":
		return (*client).multi
	case "exec", "discard":
		return (*client).endTransaction
	case "watch", "unwatch":
		return (*client).watch
	case "subscribe", "psubscribe", "ssubscribe", "unsubscribe", "punsubscribe", "sunsubscribe":
		return (*client).subscribe
	case "monitor":
		return (*client).monitor
	case "wait", "waitaof":
		return (*client).waitForReplicas
	case "xread":
		return (*client).xread
	case "script|kill":
		return (*client).forwardAlone
	}
	if name == "client" || strings.HasPrefix(name, "client|") {
		return (*client).clientCommand
	}
	return nil
}

func display(c *command.Command) string { return strings.ToUpper(strings.ReplaceAll(c.Name, "|", " ")) }

func (c *client) handle(r *request) bool {
	if c.command == nil || !c.command.Is(r.Args) {
		c.command = c.proxy.facts.Commands.Lookup(r.Args)
	}
	skips := c.skipReply
	r.command, c.mute, c.skipReply = c.command, c.repliesOff || skips, false
	handled := (!c.givesWay || c.gaveWay(r)) && c.route(r)
	if !handled {
		c.skipReply = skips
	}
	return handled
}

func (c *client) route(r *request) bool {
	switch name := r.Args[0]; {
	case len(name) == 4 && resp.Is(name, "quit"):
		if c.drained() {
			c.reply(okReply)
			c.quit, c.ended = true, true
		}
		return c.quit
	case r.command == nil || len(name) <= 5 && (resp.Is(name, "post") || resp.Is(name, "host:")):
		return c.unknown(r)
	case !c.authenticated && !r.command.Fits(r.Args):
		// It must come nowhere near a shared lane.
		return c.forwardAlone(r)
	case !c.authenticated && r.command.Name != "auth" && r.command.Name != "hello" && r.command.Name != "reset":
		return c.refuse(noAuth)
	case r.namesInternalKey():
		return c.refuse("ERR keys that contain " + command.Internal + " belong to Outrigger")
	case !r.command.Fits(r.Args) && r.command.Name != "exec":
		// The store words the error.
		return c.forward(r)
	}
	return c.proxy.treatments[r.command.Index].handle(c, r)
}

// hiddenKeys are the commands with keys that some stores cannot point out.
var hiddenKeys = []string{
	"sort", "sort_ro", "memory", "stralgo", "xread", "zdiff", "zdiffstore", "zinter", "zinterstore", "zunion", "zunionstore",
}

// searchedWhole is the size up to which searching a request is quicker than finding its keys.
const searchedWhole = 1 << 10

func (r *request) namesInternalKey() bool {
	if len(r.Raw) <= searchedWhole && !command.IsInternal(r.Raw) {
		return false
	}
	return r.command.NamesInternalKey(r.Args) || slices.Contains(hiddenKeys, r.command.Name) && command.IsInternal(r.Raw)
}

const noAuth = "NOAUTH Authentication required."

var okReply = []byte("+OK\r\n")

// unknown has the store word the error, but for another name: a module may have
// been loaded since the store last listed its commands.
func (c *client) unknown(r *request) bool {
	switch name := r.Args[0]; {
	case resp.Is(name, "post") || resp.Is(name, "host:"):
		// A web page is trying to reach the store through a browser.
		c.close()
		return true
	case resp.Is(name, "outrigger"):
		return c.outrigger(r)
	}
	const quoted = 128 // the most that a store repeats
	args := [][]byte{[]byte(command.Internal)}
	for _, arg := range r.Args[1:min(len(r.Args), quoted)] {
		args = append(args, arg[:min(len(arg), quoted)])
	}
	name := string(r.Args[0][:min(len(r.Args[0]), quoted)])
	s, raw := slot{finish: func(_ *lane, _ *slot, r replies) {
		c.replyError(strings.Replace(string(r.main.Text()), command.Internal, name, 1))
	}}, resp.AppendCommand(nil, args...)
	if !c.authenticated {
		return c.alone(r, s, raw)
	}
	return c.forwardWith(r, s, raw)
}

// poison is a command that no store has. In a transaction it makes EXEC fail.
var poison = resp.AppendCommand(nil, command.Internal)

// refuse answers with an error in place of the store.
func (c *client) refuse(text string) bool {
	if c.tx != nil {
		c.enqueue(c.tx.lane, false).add(slot{client: c, silent: c.mute, refusal: text}, poison)
	} else if c.drained() {
		c.replyError(text)
	}
	return !c.draining
}

// lane returns the lane for a shareable request, or nil if the client must wait.
func (c *client) lane(r *request) *lane {
	switch {
	case c.tx != nil:
		return c.tx.lane
	case !c.joinShared():
		return nil
	case c.pinned() || len(r.Raw) > largeRequest:
		return c.ownLane()
	}
	return c.moveTo(c.shared, r.command != nil && r.command.Kind != command.Read)
}

// ownLane returns the client's own lane, or nil if the client must wait.
func (c *client) ownLane() *lane {
	if c.own == nil {
		c.openOwn()
		return nil
	}
	return c.moveTo(c.own, true)
}

func (c *client) moveTo(l *lane, writes bool) *lane {
	if c.at != l && !c.drained() {
		return nil
	}
	if l.crowded(c, writes) {
		c.paused, l.waiting = true, append(l.waiting, c)
		return nil
	}
	return l
}

// enqueue returns the flight for the client's next command, which it counts as pending.
func (c *client) enqueue(l *lane, writes bool) *flight {
	c.at, c.pending, l.used = l, c.pending+1, true
	return l.flight(c, writes)
}

// forward passes on a command that writes nothing.
func (c *client) forward(r *request) bool { return c.forwardWith(r, slot{}, r.Raw) }

func (c *client) forwardWith(r *request, s slot, commands ...[]byte) bool {
	l := c.lane(r)
	if l != nil {
		s.client, s.command, s.silent = c, r.command, c.mute
		c.enqueue(l, c.tx == nil && c.proxy.heldByPause(r.command)).add(s, commands...)
	}
	return l != nil
}

// forwardAlone runs a command on the client's own lane, and holds back the next until it is done.
func (c *client) forwardAlone(r *request) bool { return c.alone(r, slot{}, r.Raw) }

func (c *client) alone(r *request, s slot, commands ...[]byte) bool {
	l := c.ownLane()
	if l != nil {
		s.client, s.command, s.silent = c, r.command, c.mute
		c.enqueue(l, false).add(s, commands...)
		c.draining = true
	}
	return l != nil
}
