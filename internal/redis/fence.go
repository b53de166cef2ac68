package redis

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/redis/command"
)

// A zombie is a connection that was given up with writes in flight. A stalled
// store could run them at any later time.
type zombie struct {
	runID string
	id    uint64
}

// Abandon notes such a connection, made to the store's run runID.
func (s *Server) Abandon(runID string, id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.zombies = append(s.zombies, zombie{runID, id})
}

// NeedsFence reports whether a connection has been abandoned since the last Fence.
func (s *Server) NeedsFence() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.zombies) > 0
}

// ApplyJob starts the job of a connection that applies changes. The rest tells sidecars apart.
const ApplyJob = "apply:"

// liveIdle is more seconds than a running sidecar leaves that connection idle.
const liveIdle = 5

var applyConnection = regexp.MustCompile(`(?m)^id=(\d+) .* name=(` + command.Internal + ":" + ApplyJob + `\S*) .*?\bidle=(\d+) `)

// Fence closes, at the store, the abandoned connections and any but c that applies changes.
func (s *Server) Fence(ctx context.Context, c *Conn, runID string) error {
	c.Send("CLIENT", "GETNAME")
	c.Send("CLIENT", "LIST", "TYPE", "normal")
	replies, err := c.Must(ctx)
	if err != nil {
		return fmt.Errorf("list the store's connections: %w", err)
	}
	others := applyConnection.FindAllStringSubmatch(string(replies[1].Text()), -1)
	for _, other := range others {
		if idle, _ := strconv.Atoi(other[3]); other[2] != string(replies[0].Text()) && idle < liveIdle {
			return errors.New("the store already has a sidecar with another data directory; waiting for that one to stop")
		}
	}
	for _, other := range others {
		c.Send("CLIENT", "KILL", "ID", other[1]) // which spares the caller
	}
	s.mu.Lock()
	zombies := s.zombies
	s.mu.Unlock()
	for _, z := range zombies {
		if z.runID == runID && z.id != 0 {
			c.Send("CLIENT", "KILL", "ID", strconv.FormatUint(z.id, 10))
		}
	}
	if _, err := c.Must(ctx); err != nil {
		return fmt.Errorf("close the store's connections to an earlier sidecar: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.zombies = s.zombies[len(zombies):]
	s.fences.Add(1)
	return nil
}

// Fences counts the calls of Fence. Before each, writes may have run whose replies were lost.
func (s *Server) Fences() uint64 { return s.fences.Load() }

// Touched returns the undeclared keys that scripts have lately written.
func (c *Conn) Touched(ctx context.Context, databases []uint32) (keys []change.Key, err error) {
	for _, db := range databases {
		c.Select(db)
		reply, err := c.Do(ctx, "SMEMBERS", TouchedKey)
		if err != nil {
			return nil, err
		}
		for key := range reply.Items().All() {
			keys = append(keys, change.Key{DB: db, Name: string(key.Text())})
		}
	}
	return keys, nil
}
