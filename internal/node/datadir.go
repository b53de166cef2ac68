package node

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/outrigger/outrigger/apply"
	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
	"github.com/outrigger/outrigger/internal/log"
)

// replication is the one that --sites stands for.
const replication = "default"

// A dataDir is --data, locked for one sidecar.
type dataDir struct {
	path  string
	lock  *flock.Flock
	state state
	logs  *log.Dir
	own   *log.Log
	// lostTail says that the end of the last epoch's log may be missing.
	lostTail bool
}

// state is the file state.json.
type state struct {
	Format int    `json:"format"`
	Site   string `json:"site"`
	Epoch  uint64 `json:"epoch"`
	// Boot names the machine's boot while the logs may have unsynced writes.
	Boot string `json:"boot,omitempty"`
	apply.Memory
}

func openDataDir(config *Config, segmentSize int64) (_ *dataDir, err error) {
	if err := os.MkdirAll(config.Data, 0o700); err != nil {
		return nil, err
	}
	d := &dataDir{path: config.Data, lock: flock.New(filepath.Join(config.Data, "lock"))}
	if locked, err := d.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, errors.New("another sidecar is using it")
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, d.lock.Unlock())
		}
	}()
	if err := d.readState(config.Site); err != nil {
		return nil, err
	}
	if d.logs, err = log.OpenDir(filepath.Join(d.path, "log"), log.Options{SegmentSize: segmentSize, SyncAlways: config.SyncAlways}); err != nil {
		return nil, err
	}
	boot, err := bootID()
	if err != nil {
		return nil, fmt.Errorf("identify the machine's boot: %w", err)
	}
	// Other sites may hold changes that a power loss has taken from this log. Their
	// numbers must not be used again, so the stream starts anew.
	stream := change.Stream{Replication: replication, Site: config.Site, Epoch: d.state.Epoch}
	last := d.logs.Lookup(stream)
	d.lostTail = d.state.Boot != "" && d.state.Boot != boot || last != nil && last.Torn()
	if d.lostTail || last == nil {
		stream.Epoch = max(uint64(clock.Wall()), stream.Epoch+1)
	}
	if d.own, err = d.logs.Open(stream, change.Position{}); err != nil {
		return nil, err
	}
	d.state.Epoch, d.state.Boot = stream.Epoch, boot
	return d, errors.Join(d.logs.Sync(), d.writeState())
}

func (d *dataDir) stateFile() string { return filepath.Join(d.path, "state.json") }

func (d *dataDir) readState(site string) error {
	d.state = state{Format: change.Format, Site: site}
	text, err := os.ReadFile(d.stateFile())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	switch err := json.Unmarshal(text, &d.state); {
	case err != nil:
		return fmt.Errorf("%s: %w", d.stateFile(), err)
	case d.state.Format != change.Format:
		return fmt.Errorf("it has format %d, and this build reads format %d", d.state.Format, change.Format)
	case d.state.Site != site:
		return fmt.Errorf("it belongs to site %q, not %q", d.state.Site, site)
	}
	return nil
}

func (d *dataDir) writeState() error {
	text, err := json.MarshalIndent(d.state, "", "  ")
	if err != nil {
		return err
	}
	return renameio.WriteFile(d.stateFile(), append(text, '\n'), 0o600)
}

func (d *dataDir) remember(m apply.Memory) error {
	d.state.Memory = m
	return d.writeState()
}

// close records, once the logs are synced, that no power loss can now cut them short.
func (d *dataDir) close() error {
	err := d.logs.Sync()
	if err == nil {
		d.state.Boot = ""
		err = d.writeState()
	}
	return errors.Join(err, d.logs.Close(), d.lock.Unlock())
}
