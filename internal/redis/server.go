// Package redis is what the proxy and apply share about one Redis or Valkey
// store: how to reach it, what it is like, and how to read a key whole.
package redis

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/outrigger/outrigger/internal/redis/command"
)

// The sidecar's keys in the store.
const (
	// PositionsKey, in database 0, says how far each stream has been applied.
	PositionsKey = command.Internal + ":positions"
	// TouchedKey lists, for a second or so, the undeclared keys that scripts wrote.
	TouchedKey = command.Internal + ":touched"
)

const dialTimeout = 10 * time.Second

// Credentials are a user and a password. The zero value is no AUTH.
type Credentials struct {
	User, Password string
}

// A Server is one store. It is safe for concurrent use.
type Server struct {
	// Own are the sidecar's credentials.
	Own       Credentials
	Deadlines Deadlines

	network, address string
	tls              *tls.Config

	facts atomic.Pointer[Facts]
	// skew is the store's clock less the sidecar's.
	skew atomic.Int64

	mu      sync.Mutex
	zombies []zombie
	fences  atomic.Uint64

	libraries libraries
}

// NewServer reads a store's URL. The TLS settings are for rediss.
func NewServer(storeURL string, settings *tls.Config) (*Server, error) {
	u, err := url.Parse(storeURL)
	if err != nil {
		// The parser's message would repeat the password.
		return nil, errors.New("--store is not a valid URL; special characters in a password must be percent-encoded, or use --store-password-file")
	}
	s := &Server{network: "tcp", address: u.Host}
	if u.Port() == "" {
		s.address = net.JoinHostPort(u.Hostname(), "6379")
	}
	switch u.Scheme {
	case "redis":
	case "rediss":
		s.tls = settings.Clone()
		s.tls.ServerName = u.Hostname()
	case "unix":
		s.network, s.address = "unix", u.Path
	case "solr", "solrs":
		return nil, errors.New("--store must start with redis://, rediss:// or unix://: this build does not replicate Solr")
	default:
		return nil, errors.New("--store must start with redis://, rediss:// or unix://")
	}
	if s.address == "" || s.network == "tcp" && u.Hostname() == "" {
		return nil, errors.New("--store names no host or socket")
	}
	if path := strings.Trim(u.Path, "/"); s.network == "tcp" && path != "" && path != "0" {
		return nil, errors.New("--store names a database, but a sidecar serves all of a store's databases")
	}
	s.Own.User = u.User.Username()
	s.Own.Password, _ = u.User.Password()
	return s, nil
}

// Address returns where the store is, with no credentials.
func (s *Server) Address() string { return s.address }

// Dial opens a connection that has sent nothing.
func (s *Server) Dial(ctx context.Context) (*Conn, error) {
	dialer := &net.Dialer{Timeout: dialTimeout}
	dial := dialer.DialContext
	if s.tls != nil {
		dial = (&tls.Dialer{NetDialer: dialer, Config: s.tls}).DialContext
	}
	conn, err := dial(ctx, s.network, s.address)
	if err != nil {
		return nil, fmt.Errorf("cannot reach the store: %w", err)
	}
	return &Conn{Conn: conn}, nil
}

// DialOwn opens a connection with the sidecar's credentials, named for its job.
func (s *Server) DialOwn(ctx context.Context, job string) (*Conn, error) {
	c, err := s.Dial(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.Hello(ctx, 2, s.Own, command.Internal+":"+job); err != nil {
		return nil, errors.Join(fmt.Errorf("the store did not accept the credentials in --store, or is older than Redis 6.2: %w", err), c.Close())
	}
	return c, nil
}
