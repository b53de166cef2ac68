package redisproxy

import (
	"slices"

	"github.com/outrigger/outrigger/internal/redis"
	"github.com/outrigger/outrigger/internal/redis/command"
	"github.com/outrigger/outrigger/internal/resp"
)

var (
	countInternal = resp.AppendCommand(nil, command.Quiet("exists"), redis.PositionsKey, redis.TouchedKey)
	someKeys      = resp.AppendCommand(nil, command.Quiet("scan"), "0", "COUNT", "20")
)

// list handles the commands that would show the sidecar's keys or libraries.
func (c *client) list(r *request) bool {
	if c.tx == nil && !c.joinShared() {
		return false
	}
	switch internal := c.rights().internal; {
	case r.command.Name == "dbsize" && internal:
		return c.forwardWith(r, slot{finish: finishListing, post: 1}, r.Raw, countInternal)
	case r.command.Name == "randomkey" && internal:
		return c.forwardWith(r, slot{finish: finishListing, post: 1}, r.Raw, someKeys)
	case r.command.Name == "randomkey":
		return c.forwardWith(r, slot{finish: finishListing, post: retries}, slices.Repeat([][]byte{r.Raw}, 1+retries)...)
	}
	return c.forwardWith(r, slot{finish: finishListing}, r.Raw)
}

// retries is how many more times a user who may not SCAN draws a key, in case the first is the sidecar's.
const retries = 24

func finishListing(l *lane, s *slot, r replies) {
	c, reply := s.client, r.main
	switch name := s.command.Name; {
	case reply.IsError():
	case name == "dbsize":
		reply = resp.AppendInt(nil, max(reply.Int()-l.internalKeys(l.db, r), 0))
	case !command.IsInternal(reply):
	case name == "scan":
		keys := reply.List()[1]
		reply = slices.Concat(reply[:len(reply)-len(keys)], visible(keys))
	case name == "randomkey":
		keys := r.post
		if keys[0].IsList() {
			keys = keys[0].List()[1].List()
		}
		i := slices.IndexFunc(keys, func(key resp.Reply) bool { return !key.IsError() && !command.IsInternal(key) })
		if i < 0 {
			c.replyNull("$-1\r\n")
			return
		}
		reply = keys[i]
	default:
		reply = visible(reply)
	}
	c.reply(reply)
}

// internalKeys returns how many keys of a database are the sidecar's. Where
// countInternal has not told, it takes the one that is always there.
func (l *lane) internalKeys(db uint32, r replies) int64 {
	switch {
	case db == l.db && len(r.post) > 0 && !r.post[0].IsError():
		return r.post[0].Int()
	case db == 0:
		return 1
	}
	return 0
}

// visible returns a list of keys, or of libraries, without the sidecar's.
func visible(list resp.Reply) resp.Reply {
	items := slices.DeleteFunc(list.List(), func(item resp.Reply) bool {
		if item.IsList() {
			item = item.Field("library_name")
		}
		return command.IsInternal(item)
	})
	out := resp.AppendArray(nil, len(items))
	for _, item := range items {
		out = append(out, item...)
	}
	out[0] = list[0]
	return out
}
