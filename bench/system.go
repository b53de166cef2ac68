package bench

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/outrigger/outrigger/bench/testbed"
)

// A system carries writes from a near store to a far one.
type system struct {
	addr      string        // where clients connect
	client    *redis.Client // connected there
	near, far *testbed.Store
	sidecars  []*testbed.Sidecar // near, then far; the baseline has none

	bytesBetweenSites func(context.Context) (uint64, error) // a running total
	stopReplicating   func(context.Context) error
	close             func()
}

type startFunc func(ctx context.Context, dir string) (*system, error)

// startBaseline starts a store with one ordinary replica.
func (b *benchmark) startBaseline(ctx context.Context, dir string) (*system, error) {
	opts := b.store
	// Don't wait for more replicas before the first sync, and never drop one for lagging.
	opts.Args = []string{"--repl-diskless-sync", "no", "--client-output-buffer-limit", "replica", "0", "0", "0"}
	primary, err := testbed.StartStore(ctx, "near store", filepath.Join(dir, "near"), opts)
	if err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(primary.Addr)
	opts.Args = []string{"--replicaof", host, port}
	replica, err := testbed.StartStore(ctx, "far store", filepath.Join(dir, "far"), opts)
	if err != nil {
		primary.Close()
		return nil, err
	}
	return &system{
		addr: primary.Addr, client: primary.Client, near: primary, far: replica,
		bytesBetweenSites: func(ctx context.Context) (uint64, error) {
			info, err := primary.Info(ctx, "replication")
			if err != nil {
				return 0, err
			}
			return strconv.ParseUint(info["master_repl_offset"], 10, 64)
		},
		stopReplicating: func(ctx context.Context) error { return replica.Client.Do(ctx, "REPLICAOF", "NO", "ONE").Err() },
		close:           func() { replica.Close(); primary.Close() },
	}, nil
}

// startOutrigger starts two sites with default flags, linked directly.
func (b *benchmark) startOutrigger(ctx context.Context, dir string) (*system, error) {
	mesh, err := testbed.StartMesh(ctx, testbed.MeshOptions{Binary: b.binary, Dir: dir, Sites: []string{"near", "far"}, Store: b.store})
	if err != nil {
		return nil, err
	}
	near, far := mesh.Sites[0], mesh.Sites[1]
	return &system{
		addr: near.Sidecar.Addr, client: near.Sidecar.Client, near: near.Store, far: far.Store,
		sidecars: []*testbed.Sidecar{near.Sidecar, far.Sidecar},
		bytesBetweenSites: func(ctx context.Context) (uint64, error) {
			report, err := near.Sidecar.Status(ctx)
			link := report.Link(far.Name)
			if err == nil && !link.Up {
				err = errors.New("the link between the sites is down")
			}
			return link.BytesSent + link.BytesReceived, err
		},
		stopReplicating: func(context.Context) error { return far.Sidecar.Pause() },
		close:           mesh.Close,
	}, nil
}

func (s *system) processes() []*testbed.Process {
	processes := []*testbed.Process{s.near.Process, s.far.Process}
	for _, sidecar := range s.sidecars {
		processes = append(processes, sidecar.Process)
	}
	return processes
}
