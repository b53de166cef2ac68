package redis

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/redis/command"
	"github.com/outrigger/outrigger/internal/resp"
)

const (
	// chunk is how many elements of a collection are read at once, so that the
	// store serves others in between.
	chunk = 2000
	// MaxImage is the size of the largest key that can be shipped whole.
	MaxImage = 1 << 30
)

// ErrTooLarge reports a key past MaxImage.
var ErrTooLarge = errors.New("it is larger than the 1 GiB that can be shipped whole")

// A reading is an image in the making.
type reading struct {
	change.Change
	kind   string
	cursor string
	done   bool
}

// ReadImages returns an image of each key. No write may be in flight until it returns.
func (s *Server) ReadImages(ctx context.Context, c *Conn, keys []change.Key) ([]change.Change, error) {
	images := make([]change.Change, 0, len(keys))
	for len(keys) > 0 {
		n := 1
		for n < min(len(keys), 1000) && keys[n].DB == keys[0].DB {
			n++
		}
		read := s.readKeys
		if keys[0].DB == change.Libraries {
			read = s.readLibraries
		}
		some, err := read(ctx, c, keys[:n])
		if err != nil {
			return nil, fmt.Errorf("read keys whole: %w", err)
		}
		images, keys = append(images, some...), keys[n:]
	}
	return images, nil
}

func (s *Server) readKeys(ctx context.Context, c *Conn, keys []change.Key) ([]change.Change, error) {
	c.Select(keys[0].DB)
	for _, key := range keys {
		c.Send("TYPE", key.Name)
	}
	replies, err := c.Exchange(ctx)
	if err != nil {
		return nil, err
	}
	readings := make([]*reading, len(keys))
	for i, key := range keys {
		readings[i] = &reading{Change: key.Note(change.Image), kind: string(replies[i+1].Text()), cursor: "0"}
		if err := replies[i+1].Err(); err != nil {
			return nil, err
		}
		if string(replies[0].Text()) == "ERR DB index is out of range" {
			readings[i].kind = "none"
		} else if err := replies[0].Err(); err != nil {
			return nil, err
		}
	}
	left := slices.DeleteFunc(slices.Clone(readings), func(r *reading) bool { return r.kind == "none" })
	found := slices.Clone(left)
	for len(left) > 0 {
		for _, r := range left {
			c.Send(r.request()...)
		}
		if replies, err = c.Exchange(ctx); err != nil {
			return nil, err
		}
		for i, r := range left {
			if err := r.take(replies[i]); err != nil {
				return nil, fmt.Errorf("key %q: %w", r.Key, err)
			}
		}
		left = slices.DeleteFunc(left, func(r *reading) bool { return r.done })
	}
	if err := s.readDeadlines(ctx, c, found); err != nil {
		return nil, err
	}
	images := make([]change.Change, len(keys))
	for i, r := range readings {
		images[i] = r.Change
	}
	return images, nil
}

func (r *reading) request() []string {
	key, count := string(r.Key), strconv.Itoa(chunk)
	switch r.kind {
	case "string":
		return []string{"GET", key}
	case "hash":
		return []string{"HSCAN", key, r.cursor, "COUNT", count}
	case "set":
		return []string{"SSCAN", key, r.cursor, "COUNT", count}
	case "zset":
		return []string{"ZRANGE", key, r.cursor, strconv.Itoa(r.index() + chunk - 1), "WITHSCORES"}
	case "list":
		return []string{"LRANGE", key, r.cursor, strconv.Itoa(r.index() + chunk - 1)}
	case "stream":
		return []string{"XINFO", "STREAM", key, "FULL", "COUNT", "0"}
	}
	return []string{"DUMP", key}
}

func (r *reading) index() int {
	n, _ := strconv.Atoi(r.cursor)
	return n
}

var imageTypes = map[string]change.Type{
	"string": change.String, "hash": change.Hash, "set": change.SetType,
	"zset": change.SortedSet, "list": change.List, "stream": change.StreamType,
}

func (r *reading) take(reply resp.Reply) error {
	if r.Value == nil {
		r.Value = change.NewImage(imageTypes[r.kind])
	}
	r.done = true
	if string(reply.Text()) == "ERR no such key" {
		return nil // it has expired, as reading its deadline will show
	} else if err := reply.Err(); err != nil {
		return err
	}
	items := reply.Leaves(nil)
	switch r.kind {
	case "hash", "set":
		r.cursor, items = string(items[0]), items[1:]
		r.done = r.cursor == "0"
	case "zset":
		for i := 0; i+1 < len(items); i += 2 {
			items[i], items[i+1] = items[i+1], items[i]
		}
		r.cursor, r.done = strconv.Itoa(r.index()+chunk), len(items) < 2*chunk
	case "list":
		r.cursor, r.done = strconv.Itoa(r.index()+chunk), len(items) < chunk
	case "stream":
		items = streamCommands(reply)
	}
	for _, item := range items {
		r.Value = change.AppendString(r.Value, item)
	}
	if len(r.Value) > MaxImage {
		return ErrTooLarge
	}
	return nil
}

// readDeadlines comes last, so that a key that expired while it was read counts as missing.
func (s *Server) readDeadlines(ctx context.Context, c *Conn, readings []*reading) error {
	facts := s.Facts()
	for _, r := range readings {
		if r.kind == "hash" && facts.FieldExpiry {
			if err := r.readFieldDeadlines(ctx, c); err != nil {
				return err
			}
		}
	}
	for _, r := range readings {
		c.Out = resp.AppendBulk(append(c.Out, facts.ReadExpiry...), r.Key)
		c.Sent++
	}
	replies, err := c.Must(ctx)
	for i, reply := range replies {
		r, expiry := readings[i], change.Expiry(reply.Int())
		if r.Deadline = max(expiry, change.None); expiry == change.Missing {
			r.Value = nil
		}
	}
	return err
}

func (r *reading) readFieldDeadlines(ctx context.Context, c *Conn) error {
	timed, anyTimed := change.NewImage(change.TimedHash), false
	for pairs := range slices.Chunk(change.Strings(nil, r.Value[1:]), 2*chunk) {
		args := []string{command.ReadFieldExpiry, string(r.Key), "FIELDS", strconv.Itoa(len(pairs) / 2)}
		for i := 0; i < len(pairs); i += 2 {
			args = append(args, string(pairs[i]))
		}
		reply, err := c.Do(ctx, args...)
		if err != nil {
			return err
		}
		for i, deadline := range reply.List() {
			expiry := change.Expiry(deadline.Int())
			if anyTimed = anyTimed || expiry != change.Lasting; expiry != change.Missing {
				timed = change.AppendString(change.AppendString(change.AppendString(timed, pairs[2*i]), pairs[2*i+1]), deadline.Text())
			}
		}
	}
	if anyTimed {
		r.Value = timed
	}
	return nil
}

// ListKeys returns the users' keys in some databases, or with nil in all.
func (c *Conn) ListKeys(ctx context.Context, databases []uint32) (keys []change.Key, err error) {
	info, err := c.Do(ctx, "INFO", "keyspace")
	if err != nil {
		return nil, err
	}
	for _, db := range parseInfo(string(info.Text())).Databases {
		if databases != nil && !slices.Contains(databases, db) {
			continue
		}
		c.Select(db)
		for cursor, first := "0", true; first || cursor != "0"; first = false {
			reply, err := c.Do(ctx, "SCAN", cursor, "COUNT", strconv.Itoa(chunk))
			if err != nil {
				return nil, err
			}
			items := reply.Leaves(nil)
			cursor = string(items[0])
			for _, key := range slices.DeleteFunc(items[1:], command.IsInternal) {
				keys = append(keys, change.Key{DB: db, Name: string(key)})
			}
		}
	}
	return keys, nil
}
