package testbed

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/redis/go-redis/v9"
)

// maxAdminReply bounds what is read from an admin port; a profile is the largest reply.
const maxAdminReply = 64 << 20

// A Sidecar is a real `outrigger run` process. It keeps its ports and data directory across restarts.
type Sidecar struct {
	*Process
	Addr      string // the client port
	MeshAddr  string
	AdminAddr string
	DataDir   string
	Client    *redis.Client // through the sidecar, on database 0

	ports    []*Port
	password string
	http     *http.Client
}

// NewSidecar reserves the ports and directory of a sidecar for the store, and starts nothing.
// Flags given to AddFlags complete its command line; they can name other sidecars' addresses.
func NewSidecar(binary, site, dir string, store *Store) (*Sidecar, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	s := &Sidecar{DataDir: filepath.Join(dir, "data"), password: store.password}
	for _, addr := range []*string{&s.Addr, &s.MeshAddr, &s.AdminAddr} {
		port, err := ReservePort()
		if err != nil {
			s.closePorts()
			return nil, err
		}
		s.ports, *addr = append(s.ports, port), port.Addr()
	}
	s.Process = &Process{
		Name:    site + " sidecar",
		LogPath: filepath.Join(dir, "sidecar.log"),
		argv: []string{
			binary, "run", "--site", site, "--data", s.DataDir,
			"--listen", s.Addr, "--mesh", s.MeshAddr, "--admin", s.AdminAddr,
		},
		ready: func(ctx context.Context) error {
			_, err := s.Admin(ctx, "/readyz")
			return err
		},
	}
	s.Client = s.NewClient(0)
	s.http = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	return s, nil
}

// AddFlags extends the command line, from the next start on.
func (s *Sidecar) AddFlags(flags ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.argv = append(s.argv, flags...)
}

// NewClient returns a client of one database through the sidecar, which the caller closes.
func (s *Sidecar) NewClient(db int) *redis.Client { return newClient(s.Addr, s.password, db) }

// Admin gets a path from the admin port. Any status but 200 is an error.
func (s *Sidecar) Admin(ctx context.Context, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.AdminAddr+path, http.NoBody)
	if err != nil {
		return nil, err
	}
	response, err := s.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAdminReply))
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s of %s: %s: %.200s", path, s.Name, response.Status, body)
	}
	return body, err
}

// Close kills the sidecar and frees its ports. Its directory stays.
func (s *Sidecar) Close() {
	_ = s.Client.Close()
	s.Kill()
	s.closePorts()
}

func (s *Sidecar) closePorts() {
	for _, port := range s.ports {
		port.Close()
	}
}

// WriteKey runs `outrigger keygen` and saves the key in a file.
func WriteKey(binary, path string) error {
	key, err := exec.Command(binary, "keygen").Output()
	if err != nil {
		return fmt.Errorf("%s keygen: %w", binary, err)
	}
	return os.WriteFile(path, key, 0o600)
}
