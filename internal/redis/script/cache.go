package script

import (
	"crypto/sha1" //nolint:gosec // it is how Redis names scripts
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// Past these bounds the least recently used script is dropped. Its next EVALSHA
// gets NOSCRIPT, as at a store that has evicted it, unless it was saved.
const (
	maxScripts = 10_000
	maxBytes   = 64 << 20
)

// A Script is a client's script and its wrapped form.
type Script struct {
	SHA, WrappedSHA string
	Wrapped         string
	// Loaded says that the store has been sent the wrapped form.
	Loaded bool

	source  string
	dialect Dialect
}

// A Cache has the scripts that clients have sent. It is for one goroutine.
type Cache struct {
	dir     string
	scripts *simplelru.LRU[string, *Script]
	size    int
}

// NewCache returns a cache that saves scripts in a folder.
func NewCache(dir string) *Cache {
	c := &Cache{dir: dir}
	c.scripts, _ = simplelru.NewLRU(maxScripts, func(_ string, s *Script) { c.size -= len(s.source) })
	return c
}

func digest(source []byte) string {
	sum := sha1.Sum(source) //nolint:gosec // see the import
	return hex.EncodeToString(sum[:])
}

// Add returns the script with some source.
func (c *Cache) Add(d Dialect, source []byte) *Script {
	sha := digest(source)
	s, ok := c.scripts.Get(sha)
	if !ok {
		s = &Script{SHA: sha, source: string(source)}
		for c.size += len(source); c.size > maxBytes && c.scripts.Len() > 0; {
			c.scripts.RemoveOldest()
		}
		c.scripts.Add(sha, s)
	}
	return s.in(d)
}

// Find returns the script with a SHA, or nil.
func (c *Cache) Find(d Dialect, sha []byte) *Script {
	if s, ok := c.scripts.Get(string(sha)); ok {
		return s.in(d)
	}
	name := strings.ToLower(string(sha))
	if s, ok := c.scripts.Get(name); ok {
		return s.in(d)
	}
	if _, err := hex.DecodeString(name); err != nil {
		return nil
	}
	source, err := os.ReadFile(filepath.Join(c.dir, name)) //nolint:gosec // the name is hexadecimal
	if err != nil || digest(source) != name {
		return nil
	}
	return c.Add(d, source)
}

func (s *Script) in(d Dialect) *Script {
	if s.dialect != d {
		wrapped := Wrap(d, s.source)
		s.Loaded = s.Loaded && wrapped == s.Wrapped
		s.dialect, s.Wrapped, s.WrappedSHA = d, wrapped, digest([]byte(wrapped))
	}
	return s
}

// Save keeps a script through a restart of the sidecar, as the store would.
func (c *Cache) Save(s *Script) error {
	name := filepath.Join(c.dir, s.SHA)
	if _, err := os.Stat(name); err == nil {
		return nil
	}
	return errors.Join(os.MkdirAll(c.dir, 0o700), renameio.WriteFile(name, []byte(s.source), 0o600))
}

// Drop forgets a script that the store does not have.
func (c *Cache) Drop(s *Script) {
	c.scripts.Remove(s.SHA)
	_ = os.Remove(filepath.Join(c.dir, s.SHA)) // most were never saved
}

// Flush forgets every script.
func (c *Cache) Flush() error {
	c.scripts.Purge()
	return os.RemoveAll(c.dir)
}
