package redisproxy

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/outrigger/outrigger/internal/redis/command"
	"github.com/outrigger/outrigger/internal/resp"
)

// maxPushed is how much a subscriber may leave unread before it is closed, as in Redis.
const maxPushed = 32 << 20

// The kinds of subscription.
const (
	channels = iota
	patterns
	shards
)

func (c *client) subscribed() bool { return c.subscriptions != [3]int64{} }

func (c *client) subscribe(r *request) bool {
	if c.tx != nil {
		return c.refuse("ERR Outrigger does not allow " + display(r.command) + " inside a transaction")
	}
	if !c.drained() || !c.alone(r, slot{}, r.Raw) {
		return false
	}
	// With no arguments it is confirmed once for each subscription of its kind.
	if c.confirmations = len(r.Args) - 1; c.confirmations == 0 {
		c.confirmations = int(max(c.subscriptions[kindOf(r.command.Name)], 1))
	}
	return true
}

func kindOf(name string) int {
	switch {
	case name[0] == 'p':
		return patterns
	case strings.HasPrefix(name, "ss") || strings.HasPrefix(name, "sun"):
		return shards
	}
	return channels
}

func (c *client) monitor(r *request) bool {
	if c.monitoring && c.tx == nil && (!c.subscribed() || c.protocol == 3) {
		// The store would ignore it, and a lane must answer every command.
		return true
	}
	return c.alone(r, slot{finish: func(_ *lane, _ *slot, r replies) {
		c.monitoring = c.monitoring || !r.main.IsError()
		c.reply(r.main)
	}}, r.Raw)
}

// pushed reports whether a reply on an own lane answers no command, and if so passes it on.
func (l *lane) pushed(r resp.Reply) bool {
	c := l.client
	c.mute = false
	switch {
	case c.monitoring && r[0] == '+' && r[1]-'0' <= 9:
		if !quietLine.Match(r) && (!command.IsInternal(r) || scriptLine.Match(r)) {
			c.reply(r)
		}
		return true
	case r[0] == '>' || r[0] == '*' && c.protocol == 2 && (c.subscribed() || c.confirmations > 0):
		items := r.Items()
		switch kind := string(items.Next().Text()); {
		case strings.HasSuffix(kind, "subscribe"):
			return c.confirmed(kind, r)
		case strings.HasSuffix(kind, "message") || r[0] == '>':
			c.push(r)
			return true
		}
	case r.IsError():
		c.confirmations = 0
	}
	if len(l.sent) == 0 {
		c.reply(r)
	}
	return len(l.sent) == 0
}

// hoistPush passes on and removes a push from inside the array at l.in[at:]. Older
// stores put one there when a command of a transaction causes it, and it would
// otherwise be taken for that command's reply.
func (l *lane) hoistPush(at, size int) bool {
	if l.protocol != 3 || !l.inMulti || l.in[at] != '*' {
		return false
	}
	for items := resp.Reply(l.in[at : at+size]).Items(); len(items) > 0; {
		if item := items.Next(); item[0] == '>' {
			l.client.mute = false
			l.client.push(item)
			end := at + size - len(items)
			l.in = slices.Delete(l.in, end-len(item), end)
			return true
		}
	}
	return false
}

var (
	quietLine  = regexp.MustCompile(`^\S+ \[.*?\] "[a-z][A-Z]+"`)
	scriptLine = regexp.MustCompile(`(?i)^\S+ \[.*?\] "(eval|fcall|script)`)
)

// confirmed notes a change of subscriptions. A command's last is its reply.
func (c *client) confirmed(kind string, r resp.Reply) (pushed bool) {
	list := r.List()
	count := list[len(list)-1].Int()
	// Channels and patterns are counted together.
	if k := kindOf(kind); k == shards {
		c.subscriptions[k] = count
	} else {
		c.subscriptions[k] = count - c.subscriptions[channels+patterns-k]
	}
	if c.confirmations = max(c.confirmations-1, -1); c.confirmations == 0 {
		return false
	}
	c.reply(r)
	return true
}

// push passes on a message or an invalidation, without the sidecar's keys.
func (c *client) push(r resp.Reply) {
	if !command.IsInternal(r) {
		c.reply(r)
		return
	}
	items := r.List()
	payload := items[len(items)-1]
	if !payload.IsList() {
		if channel := items[max(len(items)-2, 0)].Text(); !bytes.HasPrefix(channel, []byte("__key")) && string(channel) != standInName {
			c.reply(r)
		}
	} else if keys := visible(payload); len(keys.Items()) > 0 {
		c.reply(slices.Concat(r[:len(r)-len(payload)], keys))
	}
}
