package redis

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/outrigger/outrigger/internal/change"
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

// Fence closes, at the store, the abandoned connections and any other with the name of c.
func (s *Server) Fence(ctx context.Context, c *Conn, runID string) error {
	c.Send("CLIENT", "GETNAME")
	c.Send("CLIENT", "LIST", "TYPE", "normal")
	replies, err := c.Must(ctx)
	if err != nil {
		return fmt.Errorf("list the store's connections: %w", err)
	}
	name := " name=" + string(replies[0].Text()) + " "
	for line := range strings.Lines(string(replies[1].Text())) {
		if id, _, _ := strings.Cut(strings.TrimPrefix(line, "id="), " "); strings.Contains(line, name) {
			c.Send("CLIENT", "KILL", "ID", id) // which spares the caller
		}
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
	return nil
}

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
