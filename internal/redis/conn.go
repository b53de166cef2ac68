package redis

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/outrigger/outrigger/internal/redis/command"
	"github.com/outrigger/outrigger/internal/resp"
)

// keptBuffer is the most memory that a connection holds on to between exchanges.
const keptBuffer = 4 << 20

// A Conn is a blocking connection to the store, for one goroutine.
type Conn struct {
	net.Conn
	// ID is the store's number for the connection, once Hello has succeeded.
	ID uint64
	// Out collects the commands of the next Exchange, and Sent counts them.
	Out  []byte
	Sent int

	in      []byte
	ends    []int
	replies []resp.Reply
}

// Send adds a command to the next Exchange.
func (c *Conn) Send(args ...string) {
	c.Out = resp.AppendBulk(resp.AppendArray(c.Out, len(args)), command.Quiet(args[0]))
	for _, arg := range args[1:] {
		c.Out = resp.AppendBulk(c.Out, arg)
	}
	c.Sent++
}

// Exchange sends what has been collected and returns a reply for each command.
// They are valid until the next exchange. If ctx ends, the connection closes.
func (c *Conn) Exchange(ctx context.Context) ([]resp.Reply, error) {
	defer context.AfterFunc(ctx, func() { _ = c.Close() })()
	out, want := c.Out, c.Sent
	if c.Out, c.Sent = c.Out[:0], 0; cap(c.Out) > keptBuffer {
		c.Out = nil
	}
	if c.in, c.ends, c.replies = c.in[:0], c.ends[:0], c.replies[:0]; cap(c.in) > keptBuffer {
		c.in, c.ends, c.replies = nil, nil, nil
	}
	// The store keeps reading however many replies it has to buffer.
	if _, err := c.Write(out); err != nil {
		return nil, fmt.Errorf("write to the store: %w", err)
	}
	var scanner resp.Scanner
	for at := 0; len(c.ends) < want; {
		n, err := scanner.Scan(c.in[at:])
		if err != nil {
			return nil, err
		}
		if n > 0 {
			at += n
			c.ends = append(c.ends, at)
			continue
		}
		if cap(c.in)-len(c.in) < 4<<10 {
			c.in = slices.Grow(c.in, max(len(c.in), 8<<10))
		}
		if n, err = c.Read(c.in[len(c.in):cap(c.in)]); err != nil {
			return nil, fmt.Errorf("read from the store: %w", err)
		}
		c.in = c.in[:len(c.in)+n]
	}
	at := 0
	for _, end := range c.ends {
		c.replies, at = append(c.replies, c.in[at:end]), end
	}
	return c.replies, nil
}

// Must is Exchange for commands that are all expected to succeed.
func (c *Conn) Must(ctx context.Context) ([]resp.Reply, error) {
	replies, err := c.Exchange(ctx)
	if i := slices.IndexFunc(replies, resp.Reply.IsError); i >= 0 {
		return nil, replies[i].Err()
	}
	return replies, err
}

// Do runs one command, after any that were collected, and returns its reply.
func (c *Conn) Do(ctx context.Context, args ...string) (resp.Reply, error) {
	c.Send(args...)
	replies, err := c.Must(ctx)
	if err != nil {
		return nil, err
	}
	return replies[len(replies)-1], nil
}

// Hello picks a protocol, authenticates, and names the connection unless name is empty.
func (c *Conn) Hello(ctx context.Context, protocol int, as Credentials, name string) error {
	args := []string{"HELLO", strconv.Itoa(protocol)}
	if as != (Credentials{}) {
		args = append(args, "AUTH", cmp.Or(as.User, "default"), as.Password)
	}
	if name != "" {
		args = append(args, "SETNAME", name)
	}
	reply, err := c.Do(ctx, args...)
	if err == nil {
		c.ID = uint64(reply.Field("id").Int())
	}
	return err
}

// Select adds a change of database to the next Exchange.
func (c *Conn) Select(db uint32) { c.Send("SELECT", strconv.FormatUint(uint64(db), 10)) }
