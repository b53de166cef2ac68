package testbed

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	internalKeyMark = "__outrigger"
	scanPage        = 2000
)

// Dump reads all databases directly, leaving out the sidecar's internal keys.
// It is not a snapshot: under writes, different keys are read at different moments.
func (s *Store) Dump(ctx context.Context) (Dump, error) {
	keyspace, err := s.Info(ctx, "keyspace")
	if err != nil {
		return nil, err
	}
	dump := Dump{}
	for name := range keyspace {
		db, err := strconv.Atoi(strings.TrimPrefix(name, "db"))
		if err == nil {
			err = s.dumpDB(ctx, db, dump)
		}
		if err != nil {
			return nil, fmt.Errorf("dump %s of %s: %w", name, s.Name, err)
		}
	}
	return dump, s.dumpLibraries(ctx, dump)
}

func (s *Store) dumpLibraries(ctx context.Context, dump Dump) error {
	libraries, err := s.Client.FunctionList(ctx, redis.FunctionListQuery{WithCode: true}).Result()
	if err != nil && !unknownCommand(err) {
		return fmt.Errorf("dump the function libraries of %s: %w", s.Name, err)
	}
	for _, library := range libraries {
		if !strings.Contains(library.Name, internalKeyMark) {
			dump[Key{Libraries, library.Name}] = Value{Type: "library", Text: library.Code}
		}
	}
	return nil
}

func unknownCommand(err error) bool { return redis.HasErrorPrefix(err, "unknown command") }

func (s *Store) dumpDB(ctx context.Context, db int, dump Dump) error {
	client := s.Client
	if db != 0 {
		client = s.NewClient(db)
		defer client.Close()
	}
	for cursor := uint64(0); ; {
		names, next, err := client.Scan(ctx, cursor, "", scanPage).Result()
		if err != nil {
			return err
		}
		names = slices.DeleteFunc(names, func(name string) bool { return strings.Contains(name, internalKeyMark) })
		values, err := readValues(ctx, client, names)
		if err != nil {
			return err
		}
		for i, value := range values {
			if value.Type != "" {
				dump[Key{db, names[i]}] = value
			}
		}
		if cursor = next; cursor == 0 {
			return nil
		}
	}
}

// readValues reads the keys in two round trips. One that has vanished meanwhile gets the zero Value.
func readValues(ctx context.Context, client *redis.Client, names []string) ([]Value, error) {
	pipe := client.Pipeline()
	types := make([]*redis.StatusCmd, len(names))
	for i, name := range names {
		types[i] = pipe.Type(ctx, name)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}

	contents := make([]func() (Value, error), len(names))
	ttls := make([]*redis.DurationCmd, len(names))
	for i, name := range names {
		contents[i] = queueRead(ctx, pipe, name, types[i].Val())
		ttls[i] = pipe.PTTL(ctx, name)
	}
	_, _ = pipe.Exec(ctx) // each command keeps its own error

	const noKey, noDeadline = -2, -1
	values := make([]Value, len(names))
	for i, name := range names {
		value, err := contents[i]()
		if errors.Is(err, redis.Nil) || ttls[i].Val() == noKey {
			continue
		}
		if err = errors.Join(err, ttls[i].Err()); err == nil && ttls[i].Val() != noDeadline {
			value.Deadline, err = readDeadline(ctx, client, name)
		}
		if err != nil {
			return nil, fmt.Errorf("read %q: %w", name, err)
		}
		if value.Deadline != noKey {
			value.Type, value.Deadline = types[i].Val(), max(value.Deadline, 0)
			values[i] = value
		}
	}
	return values, readFieldDeadlines(ctx, client, names, values)
}

// readFieldDeadlines completes the hashes among values, if the store has such deadlines.
func readFieldDeadlines(ctx context.Context, client *redis.Client, names []string, values []Value) error {
	type read struct {
		value     *Value
		fields    []string
		deadlines *redis.IntSliceCmd
	}
	if !slices.ContainsFunc(values, func(v Value) bool { return v.Hash != nil }) || unknownCommand(client.Do(ctx, "HPEXPIRETIME").Err()) {
		return nil
	}
	var reads []read
	pipe := client.Pipeline()
	for i := range values {
		for fields := range slices.Chunk(slices.Collect(maps.Keys(values[i].Hash)), scanPage) {
			reads = append(reads, read{&values[i], fields, pipe.HPExpireTime(ctx, names[i], fields...)})
		}
	}
	_, err := pipe.Exec(ctx)
	for _, r := range reads {
		for i, deadline := range r.deadlines.Val() {
			if deadline <= 0 {
				continue
			}
			if r.value.FieldDeadlines == nil {
				r.value.FieldDeadlines = map[string]int64{}
			}
			r.value.FieldDeadlines[r.fields[i]] = deadline
		}
	}
	return err
}

// queueRead adds the read for a key of that type to the pipeline, and returns the function that decodes its reply.
func queueRead(ctx context.Context, pipe redis.Pipeliner, name, keyType string) func() (Value, error) {
	switch keyType {
	case "none":
		return func() (Value, error) { return Value{}, redis.Nil }
	case "string":
		cmd := pipe.Get(ctx, name)
		return func() (Value, error) { return stringValue(cmd.Val()), cmd.Err() }
	case "hash":
		cmd := pipe.HGetAll(ctx, name)
		return func() (Value, error) { return Value{Hash: cmd.Val()}, cmd.Err() }
	case "set":
		cmd := pipe.SMembersMap(ctx, name)
		return func() (Value, error) { return Value{Set: cmd.Val()}, cmd.Err() }
	case "zset":
		cmd := pipe.ZRangeWithScores(ctx, name, 0, -1)
		return func() (Value, error) { return Value{ZSet: scores(cmd.Val())}, cmd.Err() }
	case "list":
		cmd := pipe.LRange(ctx, name, 0, -1)
		return func() (Value, error) { return Value{List: cmd.Val()}, cmd.Err() }
	case "stream":
		// The client's own types put an entry's fields in a map, losing their order and repeats.
		cmd := pipe.Do(ctx, "XINFO", "STREAM", name, "FULL", "COUNT", 0)
		return func() (Value, error) { return streamValue(cmd) }
	case "array", "vectorset":
		cmd := pipe.Eval(ctx, readElements[keyType], []string{name})
		return func() (Value, error) {
			pairs, err := cmd.StringSlice()
			value := Value{Elements: map[string]string{}}
			for pair := range slices.Chunk(pairs, 2) {
				value.Elements[pair[0]] = pair[1]
			}
			return value, err
		}
	default:
		cmd := pipe.Dump(ctx, name)
		return func() (Value, error) { return Value{Text: cmd.Val()}, cmd.Err() }
	}
}

func scores(members []redis.Z) map[string]float64 {
	scores := make(map[string]float64, len(members))
	for _, z := range members {
		scores[fmt.Sprint(z.Member)] = z.Score
	}
	return scores
}

// readElements has, for types whose DUMP differs between equal values, a script that lists names and values.
var readElements = map[string]string{
	"array": `local all = {'next', tostring(redis.call('ARNEXT', KEYS[1]))}
		for _, pair in ipairs(redis.call('ARSCAN', KEYS[1], 0, '18446744073709551614')) do
			all[#all+1] = tostring(pair[1]) all[#all+1] = pair[2]
		end
		return all`,
	"vectorset": `local all = {}
		for _, name in ipairs(redis.call('VRANGE', KEYS[1], '-', '+', -1)) do
			all[#all+1] = name
			all[#all+1] = table.concat(redis.call('VEMB', KEYS[1], name), ' ') .. ' ' .. (redis.call('VGETATTR', KEYS[1], name) or '')
		end
		return all`,
}

// readDeadline answers as PEXPIRETIME does. Redis 6 lacks that command, but there a PTTL
// between two readings of the same millisecond gives the deadline exactly.
func readDeadline(ctx context.Context, client *redis.Client, name string) (int64, error) {
	deadline, err := client.Do(ctx, "PEXPIRETIME", name).Int64()
	if !unknownCommand(err) {
		return deadline, err
	}
	for {
		pipe := client.Pipeline()
		before, ttl, after := pipe.Time(ctx), pipe.PTTL(ctx, name), pipe.Time(ctx)
		if _, err := pipe.Exec(ctx); err != nil {
			return 0, err
		}
		if ttl.Val() < 0 {
			return int64(ttl.Val()), nil
		}
		if now := before.Val().UnixMilli(); now == after.Val().UnixMilli() {
			return now + int64(ttl.Val()/time.Millisecond), nil
		}
	}
}
