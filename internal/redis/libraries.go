package redis

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
	"github.com/outrigger/outrigger/internal/redis/command"
	"github.com/outrigger/outrigger/internal/redis/script"
)

// shadowLife is how long a library loaded straight into the store can go unnoticed.
const shadowLife = 2 * time.Second

// libraries tracks the shadows of the store's function libraries. A user's
// library stays as it was loaded, so it works without the sidecar; calls through
// the sidecar go to a copy that records what it writes.
type libraries struct {
	mu      sync.Mutex
	changes atomic.Uint64
	// The shadows were last checked at checkedAt, after checked changes.
	checked   atomic.Uint64
	checkedAt atomic.Int64
	// shadows has the shadow of each library's code, as of dialect. They are costly to make at every check.
	shadows map[string]string
	dialect script.Dialect
}

// LibrariesChanged notes that the shadows are out of date.
func (s *Server) LibrariesChanged() { s.libraries.changes.Add(1) }

// ShadowsFresh reports whether functions can be called without ShadowLibraries.
func (s *Server) ShadowsFresh() bool {
	l := &s.libraries
	return l.checked.Load() == l.changes.Load() && clock.Wall().Sub(clock.Time(l.checkedAt.Load())).Abs() < shadowLife
}

// Dialect returns what the wrapper around scripts must know of the store.
func (f *Facts) Dialect() script.Dialect {
	d := script.Dialect{Commands: f.Commands, PositionsKey: PositionsKey, TouchedKey: TouchedKey}
	if f.Before7 {
		d.Expiry = ExpiryInLua
	}
	return d
}

// ShadowLibraries gives each library a shadow, and removes those left over.
func (s *Server) ShadowLibraries(ctx context.Context, c *Conn) error {
	l := &s.libraries
	l.mu.Lock()
	defer l.mu.Unlock()
	changes := l.changes.Load()
	loaded, err := s.Libraries(ctx, c)
	if err != nil {
		return err
	}
	wanted := l.shadowsOf(s.Facts().Dialect(), loaded)
	for name, code := range loaded {
		if command.IsInternal([]byte(name)) && wanted[name] != code {
			c.Send("FUNCTION", "DELETE", name)
		}
	}
	for name, code := range wanted {
		if loaded[name] != code {
			c.Send("FUNCTION", "LOAD", code)
		}
	}
	if _, err := c.Must(ctx); err != nil {
		return fmt.Errorf("prepare the function libraries: %w", err)
	}
	l.checked.Store(changes)
	l.checkedAt.Store(int64(clock.Wall()))
	return nil
}

// shadowsOf returns the code of the shadows that some libraries need, by name.
func (l *libraries) shadowsOf(d script.Dialect, loaded map[string]string) map[string]string {
	byName, byCode := map[string]string{}, map[string]string{}
	for name, code := range loaded {
		if command.IsInternal([]byte(name)) {
			continue
		}
		shadow, ok := l.shadows[code]
		if !ok || l.dialect != d {
			shadow = script.Shadow(d, name, code)
		}
		byName[script.ShadowPrefix+name], byCode[code] = shadow, shadow
	}
	l.shadows, l.dialect = byCode, d
	return byName
}

// Libraries returns the code of each library, shadows included, by name.
func (s *Server) Libraries(ctx context.Context, c *Conn) (map[string]string, error) {
	code := map[string]string{}
	if s.Facts().Before7 {
		return code, nil
	}
	reply, err := c.Do(ctx, "FUNCTION", "LIST", "WITHCODE")
	if err != nil {
		return nil, fmt.Errorf("list the function libraries: %w", err)
	}
	for library := range reply.Items().All() {
		code[string(library.Field("library_name").Text())] = string(library.Field("library_code").Text())
	}
	return code, nil
}

// readLibraries gives a library the image of a string.
func (s *Server) readLibraries(ctx context.Context, c *Conn, keys []change.Key) ([]change.Change, error) {
	loaded, err := s.Libraries(ctx, c)
	images := make([]change.Change, len(keys))
	for i, key := range keys {
		images[i] = key.Note(change.Image)
		if code, ok := loaded[key.Name]; ok {
			images[i].Value = change.AppendString(change.NewImage(change.String), code)
		}
	}
	return images, err
}
