package redis

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/outrigger/outrigger/internal/clock"
	"github.com/outrigger/outrigger/internal/redis/command"
	"github.com/outrigger/outrigger/internal/resp"
)

// Facts are what the store last said about itself. They do not change once published.
type Facts struct {
	Product, Version string
	// RunID changes when the store restarts.
	RunID            string
	Replica, Cluster bool
	Loading          bool
	// Evicts says that the store drops keys when it is full, and EvictsAny that
	// this includes keys with no deadline.
	Evicts, EvictsAny bool
	// ClosesIdle says that the store may close idle connections.
	ClosesIdle bool
	// IdleTimeout is when it does, if it has said so.
	IdleTimeout time.Duration
	// Protected says that, with no password, the store serves loopback only.
	Protected bool
	// Databases are those that have keys.
	Databases []uint32

	Commands *command.Table
	// Before7 says that the store lacks what Redis 7.0 brought.
	Before7 bool
	// FieldExpiry says that hash fields can have deadlines.
	FieldExpiry bool
	// ReadExpiry, followed by a key, is a command that gives its change.Expiry.
	ReadExpiry []byte

	commandCount int64
	timed        uint64
}

// ExpiryInLua is the body of a Lua function that gives the expiry of k where
// there is no PEXPIRETIME. The clock must not tick while it reads the time left.
const ExpiryInLua = `local function ms() local t=redis.pcall('tIME') return t[1] and t[1]*1000+math.floor(t[2]/1000) end ` +
	`while true do local a,left,b=ms(),redis.pcall('pTTL',k),ms() if not a then return {err='NOPERM to run TIME'} ` +
	`elseif type(left)~='number' or left<0 then return left elseif a==b then return a+left end end`

// Facts returns the latest facts, or nil before the first Refresh.
func (s *Server) Facts() *Facts { return s.facts.Load() }

// Now estimates the store's time.
func (s *Server) Now() clock.Time { return clock.Wall() + clock.Time(s.skew.Load()) }

// Refresh asks the store about itself. No write may be in flight.
func (s *Server) Refresh(ctx context.Context, c *Conn) (*Facts, error) {
	c.Send("TIME")
	c.Send("INFO")
	c.Send("COMMAND", "COUNT")
	c.Send("CONFIG", "GET", "timeout")
	c.Send("CONFIG", "GET", "protected-mode")
	asked := clock.Wall()
	replies, err := c.Exchange(ctx)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(replies[0].Err(), replies[1].Err(), replies[2].Err()); err != nil {
		return nil, fmt.Errorf("ask the store about itself: %w", err)
	}
	// The store read its clock between then and now. Keep the estimate if it fits that.
	now := replies[0].List()
	storeTime := clock.Time(time.Duration(now[0].Int())*time.Second + time.Duration(now[1].Int())*time.Microsecond)
	s.skew.Store(min(max(s.skew.Load(), int64(storeTime-clock.Wall())), int64(storeTime-asked)+int64(time.Microsecond)))

	f := parseInfo(string(replies[1].Text()))
	f.commandCount = replies[2].Int()
	// CONFIG is often withheld. Then assume what is safe.
	f.ClosesIdle = string(replies[3].Field("timeout").Text()) != "0"
	f.IdleTimeout = time.Duration(replies[3].Field("timeout").Int()) * time.Second
	f.Protected = string(replies[4].Field("protected-mode").Text()) != "no"
	if old := s.Facts(); old != nil && old.RunID == f.RunID && old.commandCount == f.commandCount {
		f.Commands = old.Commands
	} else if f.Commands, err = readCommands(ctx, c); err != nil {
		return nil, err
	}
	f.FieldExpiry = f.Commands.Named("hpexpiretime") != nil
	f.Before7 = f.Commands.Named("pexpiretime") == nil
	f.ReadExpiry = resp.AppendBulk(resp.AppendArray(nil, 2), command.ReadExpiry)
	if f.Before7 {
		f.ReadExpiry = resp.AppendArray(nil, 4)
		for _, arg := range []string{"eVAL", "local k=KEYS[1] " + ExpiryInLua, "1"} {
			f.ReadExpiry = resp.AppendBulk(f.ReadExpiry, arg)
		}
	}
	s.Deadlines.refresh(f)
	s.facts.Store(f)
	return f, nil
}

func readCommands(ctx context.Context, c *Conn) (*command.Table, error) {
	reply, err := c.Do(ctx, "COMMAND")
	if err != nil {
		return nil, fmt.Errorf("ask the store for its commands: %w", err)
	}
	return command.NewTable(reply)
}

func parseInfo(text string) *Facts {
	f, info := &Facts{}, map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		info[name] = value
		digits, isDB := strings.CutPrefix(name, "db")
		if db, err := strconv.ParseUint(digits, 10, 32); isDB && err == nil {
			f.Databases = append(f.Databases, uint32(db))
			for field := range strings.SplitSeq(value, ",") {
				name, n, _ := strings.Cut(field, "=")
				if n != "0" && (name == "expires" || name == "subexpiry" || name == "keys_with_volatile_items") {
					f.timed |= 1 << (db % 64)
				}
			}
		}
	}
	f.Product, f.Version = "Redis", info["redis_version"]
	if version := info["valkey_version"]; version != "" {
		f.Product, f.Version = "Valkey", version
	}
	f.RunID, f.Loading = info["run_id"], info["loading"] == "1"
	f.Replica, f.Cluster = info["role"] != "master", info["cluster_enabled"] == "1"
	f.Evicts = info["maxmemory"] != "0" && info["maxmemory_policy"] != "noeviction"
	f.EvictsAny = f.Evicts && !strings.HasPrefix(info["maxmemory_policy"], "volatile")
	return f
}

// Deadlines tracks the databases whose keys may vanish by themselves. Only in
// those do writes pay for reading expiries. Database db has bit db%64.
type Deadlines struct {
	present, expected atomic.Uint64
	// recent has the bits of the last refreshes, so that a bit does not flap.
	recent [10]uint64
}

// Present reports whether a database may have such keys now.
func (d *Deadlines) Present(db uint32) bool { return d.present.Load()>>(db%64)&1 != 0 }

// Expected reports whether it may have them once the writes already read have run.
func (d *Deadlines) Expected(db uint32) bool {
	return (d.present.Load()|d.expected.Load())>>(db%64)&1 != 0
}

// Expect notes that a write which sets a deadline is on its way.
func (d *Deadlines) Expect(db uint32) {
	if !d.Expected(db) {
		d.expected.Or(1 << (db % 64))
	}
}

// Add notes deadlines that have been set. It is for the holder of the gate.
func (d *Deadlines) Add(bits uint64) {
	if bits != 0 {
		d.present.Or(bits)
		d.recent[0] |= bits
	}
}

func (d *Deadlines) refresh(f *Facts) {
	bits := f.timed
	if f.EvictsAny {
		bits = ^uint64(0)
	}
	copy(d.recent[1:], d.recent[:])
	d.recent[0] = bits
	for _, b := range d.recent {
		bits |= b
	}
	d.present.Store(bits)
	d.expected.And(bits)
}
