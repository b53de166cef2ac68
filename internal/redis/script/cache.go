package script

import (
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"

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
	// SetsDeadlines says that it spells out a command such as EXPIRE.
	SetsDeadlines bool

	source  string
	dialect Dialect
	calls   []call
}

// Inert returns a script that runs nothing, for which the store words a syntax error as it would for this one.
func (s *Script) Inert() string { return inert(s.source) }

func (s *Script) size() int { return len(s.source) + len(s.Wrapped) }

// A name is a SHA in hexadecimal. As an array it is a key that needs no allocation.
type name [2 * sha1.Size]byte

// A Cache has the scripts that clients have sent. It is for one goroutine.
type Cache struct {
	dir     string
	scripts *simplelru.LRU[name, *Script]
	size    int
}

// NewCache returns a cache that saves scripts in a folder.
func NewCache(dir string) *Cache {
	c := &Cache{dir: dir}
	c.scripts, _ = simplelru.NewLRU(maxScripts, func(_ name, s *Script) { c.size -= s.size() })
	return c
}

func digest(source []byte) (sha name) {
	sum := sha1.Sum(source)
	hex.Encode(sha[:], sum[:])
	return sha
}

// Add returns the script with some source.
func (c *Cache) Add(d Dialect, source []byte) *Script {
	key := digest(source)
	s, ok := c.scripts.Get(key)
	if !ok {
		s = &Script{SHA: string(key[:]), source: string(source)}
		c.size += s.size()
		c.scripts.Add(key, s)
	}
	return c.in(d, s)
}

// Find returns the script with a SHA, or nil.
func (c *Cache) Find(d Dialect, sha []byte) *Script {
	if len(sha) != len(name{}) {
		return nil
	}
	if s, ok := c.scripts.Get(name(sha)); ok {
		return c.in(d, s)
	}
	sum, err := hex.DecodeString(string(sha))
	if err != nil {
		return nil
	}
	lower := hex.EncodeToString(sum)
	if s, ok := c.scripts.Get(name([]byte(lower))); ok {
		return c.in(d, s)
	}
	source, err := os.ReadFile(filepath.Join(c.dir, lower))
	if err != nil || digest(source) != name([]byte(lower)) {
		return nil
	}
	return c.Add(d, source)
}

// in makes the most recently used script fit a dialect.
func (c *Cache) in(d Dialect, s *Script) *Script {
	if s.dialect == d {
		return s
	}
	old := s.Wrapped
	s.wrap(d)
	sha := digest([]byte(s.Wrapped))
	s.dialect, s.WrappedSHA, s.Loaded = d, string(sha[:]), s.Loaded && s.Wrapped == old
	for c.size += len(s.Wrapped) - len(old); c.size > maxBytes && c.scripts.Len() > 1; {
		c.scripts.RemoveOldest()
	}
	return s
}

// Save keeps a script through a restart of the sidecar, as the store would. It does
// not wait for the disk: a power loss takes the store's scripts too, and Find checks the SHA.
func (c *Cache) Save(s *Script) error {
	path := filepath.Join(c.dir, s.SHA)
	if saved, err := os.ReadFile(path); err == nil && string(saved) == s.source {
		return nil
	}
	return errors.Join(os.MkdirAll(c.dir, 0o700), os.WriteFile(path, []byte(s.source), 0o600))
}

// Drop forgets a script that the store does not have.
func (c *Cache) Drop(s *Script) {
	c.scripts.Remove(name([]byte(s.SHA)))
	_ = os.Remove(filepath.Join(c.dir, s.SHA)) // most were never saved
}

// Flush forgets every script.
func (c *Cache) Flush() error {
	c.scripts.Purge()
	return os.RemoveAll(c.dir)
}
