package log

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/outrigger/outrigger/internal/change"
)

// Options tune a Dir. The zero value is good.
type Options struct {
	// SegmentSize is the size past which a log starts a new file.
	SegmentSize int64
	// SyncAlways syncs each append before it can be read.
	SyncAlways bool
}

// A Dir is the logs of one sidecar. It is safe for concurrent use.
type Dir struct {
	path    string
	options Options

	mu      sync.Mutex
	logs    map[change.Stream]*Log
	watcher func(*Log)
}

// OpenDir opens or creates a folder of logs, and cuts off their torn ends.
func OpenDir(path string, options Options) (*Dir, error) {
	if options.SegmentSize == 0 {
		options.SegmentSize = 16 << 20
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	d := &Dir{path: path, options: options, logs: map[change.Stream]*Log{}}
	for _, e := range entries {
		if !e.IsDir() {
			continue
		}
		l := &Log{dir: d, path: filepath.Join(path, e.Name())}
		if err := l.open(); err != nil {
			return nil, errors.Join(fmt.Errorf("open the log: %w", err), l.close(), d.Close())
		}
		if len(l.segments) > 0 {
			d.logs[l.stream] = l
		}
	}
	return d, nil
}

func (l *Log) open() error {
	entries, err := os.ReadDir(l.path)
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return !strings.HasSuffix(e.Name(), segmentSuffix) })
	var end int64
	for i, e := range entries {
		name := filepath.Join(l.path, e.Name())
		s, stream, err := openSegment(name, end)
		if errors.Is(err, errNoHeader) && i == len(entries)-1 {
			err = os.Remove(name)
		} else if err == nil {
			l.segments, l.stream, end = append(l.segments, s), stream, s.end
		}
		if err != nil {
			return err
		}
	}
	return l.recover()
}

// unsynced bounds how much of a log's end a power loss can have damaged.
const unsynced = 256 << 20

// recover reads the newest segments, and ends the log at the first damage.
func (l *Log) recover() error {
	for i, s := range l.segments {
		if l.last().end-s.end > unsynced {
			continue
		}
		tail, torn, err := s.recover()
		if err != nil {
			return err
		}
		l.tail = tail
		if torn || i+1 < len(l.segments) && l.segments[i+1].before != tail {
			l.torn = true
			for _, lost := range slices.Backward(l.segments[i+1:]) {
				err = errors.Join(err, os.Remove(lost.file.Name()), lost.file.Close())
			}
			l.segments = l.segments[:i+1]
			return err
		}
	}
	return nil
}

// Lookup returns the log of a stream, or nil.
func (d *Dir) Lookup(stream change.Stream) *Log {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.logs[stream]
}

// Open returns the log of a stream. If there is none, it starts one at from.
func (d *Dir) Open(stream change.Stream, from change.Position) (*Log, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if l := d.logs[stream]; l != nil {
		return l, nil
	}
	name := fmt.Sprintf("%016x@%s@%s", stream.Epoch, url.QueryEscape(stream.Site), url.QueryEscape(stream.Replication))
	l := &Log{dir: d, path: filepath.Join(d.path, name), stream: stream, tail: from}
	if err := os.MkdirAll(l.path, 0o700); err != nil {
		return nil, err
	}
	s, err := createSegment(l.path, stream, from, 0, d.options.SyncAlways)
	if err != nil {
		return nil, err
	}
	l.segments = []*segment{s}
	d.logs[stream] = l
	return l, nil
}

// Logs returns every log, ordered by stream.
func (d *Dir) Logs() []*Log {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.SortedFunc(maps.Values(d.logs), func(a, b *Log) int { return a.stream.Compare(b.stream) })
}

// Watch sets the function to call after each append. It must not block.
func (d *Dir) Watch(watcher func(*Log)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.watcher = watcher
}

func (d *Dir) appended(l *Log) {
	d.mu.Lock()
	watcher := d.watcher
	d.mu.Unlock()
	if watcher != nil {
		watcher(l)
	}
}

// Sync makes every log survive a power loss.
func (d *Dir) Sync() (err error) {
	for _, l := range d.Logs() {
		err = errors.Join(err, l.Sync())
	}
	return err
}

// Close closes every log, without syncing.
func (d *Dir) Close() (err error) {
	for _, l := range d.Logs() {
		err = errors.Join(err, l.close())
	}
	return err
}
