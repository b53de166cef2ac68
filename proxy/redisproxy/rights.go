package redisproxy

import (
	"bytes"
	"context"
	"slices"

	"github.com/outrigger/outrigger/internal/redis"
	"github.com/outrigger/outrigger/internal/redis/command"
	"github.com/outrigger/outrigger/internal/resp"
)

// rights are what the proxy may add to a user's commands. Without them it falls
// back on its own connection, which costs more.
type rights struct {
	// probes are reads of the keys that the user writes.
	probes bool
	// internal is access to the sidecar's keys.
	internal bool
	// multi is MULTI and EXEC.
	multi bool
}

// rights returns those of the client's user.
func (c *client) rights() rights {
	if c.shared == nil {
		return rights{}
	}
	return c.shared.rights
}

// denied tells an ACL's refusal from an error that passes, such as LOADING.
func denied(r resp.Reply) bool { return r.IsError() && bytes.Contains(r, []byte("NOPERM")) }

// deniedCommand leaves out the refusal of a key: a user may still read its own.
func deniedCommand(r resp.Reply) bool { return denied(r) && !bytes.Contains(r, []byte("to access")) }

// tryRights runs each command that the proxy adds, on a key that does not exist.
func (p *Proxy) tryRights(ctx context.Context, conn *redis.Conn, facts *redis.Facts, user string) (rights, error) {
	const key = command.Internal + ":none"
	conn.Send("MULTI")
	conn.Send("EXEC")
	conn.Send("EXISTS", key)
	conn.Send("SCAN", "0", "COUNT", "1")
	conn.Out, conn.Sent = resp.AppendBulk(append(conn.Out, facts.ReadExpiry...), key), conn.Sent+1
	for _, probe := range command.ProbeCommands {
		conn.Send(append([]string{probe.Name, key}, probe.Sample...)...)
	}
	conn.Send("XINFO", "STREAM", key)
	replies, err := conn.Exchange(ctx)
	if err != nil {
		return rights{}, err
	}
	r := rights{
		multi:    !slices.ContainsFunc(replies[:2], denied),
		internal: !slices.ContainsFunc(replies[2:4], denied),
		// Before 7.0 an expiry is read by a script, whose own calls cannot be tried on a denied key.
		probes: !slices.ContainsFunc(replies[4:], deniedCommand) && (!facts.Before7 || !replies[4].IsError()),
	}
	if r.probes && slices.ContainsFunc(replies[4:], denied) {
		// Only its rules can tell whether it may read all the keys that it may write.
		err = p.withHelper(func(own *redis.Conn) error {
			own.Send("ACL", "GETUSER", user)
			replies, err := own.Exchange(ctx)
			r.probes = err == nil && replies[0].IsList() && !bytes.Contains(replies[0], []byte("%W~")) && len(replies[0].Field("selectors").Items()) == 0
			return err
		})
	}
	return r, err
}

// reviseRights notices that a user has lost rights since they were tried.
func (c *client) reviseRights(s *slot, r replies) {
	if c.shared == nil || r.main.IsError() || s.script != nil {
		return
	}
	if slices.ContainsFunc(r.before, denied) || slices.ContainsFunc(r.pre, denied) || slices.ContainsFunc(r.post, denied) {
		c.shared.probes, c.shared.internal = c.shared.probes && !s.writes, false
	}
}
