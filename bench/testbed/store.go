package testbed

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// StoreBinaryEnv names the variable that chooses the server when no option does.
const StoreBinaryEnv = "OUTRIGGER_STORE_BIN"

const clientTimeout = 30 * time.Second

// StoreOptions say how to run a store. The zero value is the default server with no persistence.
type StoreOptions struct {
	Binary     string   // see FindStoreBinary
	Args       []string // further server arguments, which override the testbed's
	Persistent bool     // an append-only file, synced before every reply
	Password   string   // for the default user
}

// A Store is a real Redis or Valkey server. It keeps its port and directory across restarts.
type Store struct {
	*Process
	Addr   string
	Client *redis.Client // direct, on database 0

	port     *Port
	password string
}

// FindStoreBinary returns the server to run: the preferred one, else the one in StoreBinaryEnv,
// else redis-server or valkey-server on PATH.
func FindStoreBinary(preferred string) (string, error) {
	for _, chosen := range []string{preferred, os.Getenv(StoreBinaryEnv)} {
		if chosen != "" {
			return exec.LookPath(chosen)
		}
	}
	for _, name := range []string{"redis-server", "valkey-server"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", errors.New("neither redis-server nor valkey-server is on PATH: install one, or set " + StoreBinaryEnv)
}

// StartStore starts a store that keeps its files in dir.
func StartStore(ctx context.Context, name, dir string, opts StoreOptions) (*Store, error) {
	binary, err := FindStoreBinary(opts.Binary)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	port, err := ReservePort()
	if err != nil {
		return nil, err
	}

	argv := []string{binary, "--bind", loopback, "--port", strconv.Itoa(port.Number), "--dir", dir, "--save", ""}
	if opts.Persistent {
		argv = append(argv, "--appendonly", "yes", "--appendfsync", "always")
	}
	if opts.Password != "" {
		argv = append(argv, "--requirepass", opts.Password)
	}
	s := &Store{Addr: port.Addr(), port: port, password: opts.Password}
	s.Process = &Process{Name: name, LogPath: filepath.Join(dir, "store.log"), argv: append(argv, opts.Args...), ready: s.ping}
	s.Client = s.NewClient(0)
	if err := s.Start(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// NewClient returns a direct client of one database, which the caller closes.
func (s *Store) NewClient(db int) *redis.Client { return newClient(s.Addr, s.password, db) }

// newClient never retries a command, since a repeated increment would look like the sidecar's fault.
func newClient(addr, password string, db int) *redis.Client {
	return redis.NewClient(&redis.Options{
		Addr: addr, Password: password, DB: db,
		MaxRetries: -1, ReadTimeout: clientTimeout, ContextTimeoutEnabled: true,
	})
}

// URL is the store's address as --store takes it.
func (s *Store) URL() string {
	u := url.URL{Scheme: "redis", Host: s.Addr}
	if s.password != "" {
		u.User = url.UserPassword("", s.password)
	}
	return u.String()
}

func (s *Store) ping(ctx context.Context) error {
	// Dial by hand first: the client's pool would log each refusal and then back off.
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Addr)
	if err != nil {
		return err
	}
	_ = conn.Close()
	return s.Client.Ping(ctx).Err()
}

// Info returns the fields of one section of INFO.
func (s *Store) Info(ctx context.Context, section string) (map[string]string, error) {
	text, err := s.Client.Info(ctx, section).Result()
	if err != nil {
		return nil, fmt.Errorf("INFO %s of %s: %w", section, s.Name, err)
	}
	fields := map[string]string{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			fields[name] = value
		}
	}
	return fields, nil
}

// Version names the server, such as "Redis 7.0.15" or "Valkey 9.1.0".
func (s *Store) Version(ctx context.Context) (string, error) {
	info, err := s.Info(ctx, "server")
	if err != nil {
		return "", err
	}
	if version, ok := info["valkey_version"]; ok {
		return "Valkey " + version, nil
	}
	return "Redis " + info["redis_version"], nil
}

// Close kills the store and frees its port. Its directory stays.
func (s *Store) Close() {
	_ = s.Client.Close()
	s.Kill()
	s.port.Close()
}
