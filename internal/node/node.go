package node

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/outrigger/outrigger/apply"
	"github.com/outrigger/outrigger/apply/redisapply"
	"github.com/outrigger/outrigger/capture"
	"github.com/outrigger/outrigger/internal/admin"
	"github.com/outrigger/outrigger/internal/clock"
	"github.com/outrigger/outrigger/internal/link"
	"github.com/outrigger/outrigger/internal/mesh"
	"github.com/outrigger/outrigger/internal/redis"
	"github.com/outrigger/outrigger/internal/spill"
	"github.com/outrigger/outrigger/proxy/redisproxy"
)

const (
	// At shutdown, clients get drainGrace for their last replies, and then the
	// other sites get shipGrace to take the backlog.
	drainGrace = 10 * time.Second
	shipGrace  = 10 * time.Second
	syncEvery  = time.Second
	storeRetry = 100 * time.Millisecond
	// spillAbove is the size past which a part of the window's index goes to disk.
	spillAbove = 16 << 20
)

type node struct {
	Config
	key     link.Key
	server  *redis.Server
	data    *dataDir
	capture *capture.Capture
	store   *redisapply.Store
	applier *apply.Applier
	proxy   *redisproxy.Proxy
	// mesh is nil until the store has been reached.
	mesh    atomic.Pointer[mesh.Mesh]
	serving atomic.Bool
	// share is the most that each site's log may take of MaxLogSize.
	share int64
}

// Run serves until ctx ends, and then drains clients and ships what it can.
func Run(ctx context.Context, config Config) (err error) {
	n := &node{Config: config, share: config.MaxLogSize / int64(len(config.Sites))}
	if n.key, err = link.ReadKeyFile(n.KeyFile); err != nil {
		return err
	}
	if n.server, err = n.newServer(); err != nil {
		return err
	}
	listenTLS, err := n.listenTLS()
	if err != nil {
		return err
	}
	if n.data, err = openDataDir(&n.Config, min(n.share/16, 16<<20)); err != nil {
		return fmt.Errorf("--data %q: %w", n.Data, err)
	}
	defer func() { err = errors.Join(err, n.data.close()) }()
	if n.data.lostTail {
		n.Logger.Warn().Msg("the log may have lost its end to a power loss or damage; starting a new epoch")
	}
	if err := n.assemble(); err != nil {
		return fmt.Errorf("--data %q: %w", n.Data, err)
	}
	defer func() { err = errors.Join(err, n.capture.Close()) }()
	defer n.applier.Close()
	defer n.store.Close()

	// What runs in the background outlives ctx, to see the shutdown through.
	var group sync.WaitGroup
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer group.Wait()
	defer stop()
	adminPort, err := admin.Listen(ctx, n.Admin)
	if err != nil {
		return fmt.Errorf("--admin %q: %w", n.Admin, err)
	}
	group.Go(func() { n.logFailure(admin.Serve(background, adminPort, n), "the admin port has failed") })
	group.Go(func() { n.keepSynced(background) })
	if err := n.awaitStore(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	return n.serve(ctx, listenTLS, func() { group.Go(func() { n.applier.Run(background) }) }, func() {
		stop()
		group.Wait()
	})
}

func (n *node) newServer() (*redis.Server, error) {
	settings, err := n.StoreTLS.load()
	if err != nil {
		return nil, fmt.Errorf("--store-cert, --store-key or --store-ca: %w", err)
	}
	if n.StoreTLS != (TLSFiles{}) && !strings.HasPrefix(n.Store, "rediss:") {
		return nil, errors.New("--store-cert, --store-key and --store-ca need a --store that starts with rediss://")
	}
	server, err := redis.NewServer(n.Store, settings)
	if err == nil && n.StorePasswordFile != "" {
		text, err := os.ReadFile(n.StorePasswordFile)
		if err != nil {
			return nil, fmt.Errorf("--store-password-file: %w", err)
		}
		server.Own.Password = strings.TrimRight(strings.TrimPrefix(string(text), "\ufeff"), "\r\n")
	}
	return server, err
}

// listenTLS returns nil for a plain client port.
func (n *node) listenTLS() (*tls.Config, error) {
	settings, err := n.ListenTLS.load()
	switch {
	case err != nil:
		return nil, fmt.Errorf("--tls-cert, --tls-key or --tls-client-ca: %w", err)
	case n.ListenTLS.Cert == "" && n.ListenTLS.CA != "":
		return nil, errors.New("--tls-client-ca needs --tls-cert and --tls-key")
	case n.ListenTLS.Cert == "":
		settings = nil
	}
	return settings, nil
}

// assemble builds the stages, from what the data directory holds.
func (n *node) assemble() (err error) {
	var intent *capture.Intent
	n.capture, intent, err = capture.Open(capture.Config{
		Log: n.data.own, Limit: n.share, Dir: n.Data, SyncAlways: n.SyncAlways, Wall: clock.Wall,
		Evicts: func() bool { facts := n.server.Facts(); return facts != nil && facts.Evicts },
	})
	if err != nil {
		return err
	}
	n.server.Abandon(n.data.state.StoreID, intent.Connection)
	n.proxy, err = redisproxy.New(redisproxy.Config{
		Server: n.server, Capture: n.capture, ScriptDir: filepath.Join(n.Data, "scripts"),
		AllowMassDelete: n.AllowMassDelete, Status: n.statusLines, Logger: n.Logger,
	})
	if err != nil {
		return err
	}
	n.store = &redisapply.Store{Server: n.server, Site: n.Site, Epoch: n.capture.Stream().Epoch, Logger: n.Logger, Applied: n.proxy.Applied}
	n.applier, err = apply.New(apply.Config{
		Sites: n.Sites, Store: n.store, Logs: n.data.logs, Capture: n.capture, Doubtful: intent.Keys(),
		Spare: min(n.share/4, 256<<20), Space: spill.Space{Dir: n.Data, Above: spillAbove},
		Memory: n.data.state.Memory, Remember: n.data.remember, Acknowledged: n.proxy.Acknowledged,
		Wall: clock.Wall, Logger: n.Logger,
	})
	return err
}

// awaitStore waits for the store, which may well start after its sidecar.
func (n *node) awaitStore(ctx context.Context) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := n.applier.Connect(ctx)
		if errors.Is(err, apply.ErrUnfit) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(storeRetry)), backoff.WithMaxElapsedTime(0))
	if ctx.Err() != nil {
		return nil //nolint:nilerr // being told to stop is no failure
	}
	return err
}

func (n *node) serve(ctx context.Context, settings *tls.Config, startApplying, stopApplying func()) error {
	m, err := mesh.Start(mesh.Config{
		Site: n.Site, Sites: n.Sites, Listen: n.Mesh, Advertise: n.Advertise, Join: n.Join, Via: n.Via,
		Key: n.key, Logs: n.data.logs, Own: n.capture.Stream(), Logger: n.Logger,
	})
	if err != nil {
		return err
	}
	defer m.Close()
	n.mesh.Store(m)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", n.Listen)
	if err != nil {
		return fmt.Errorf("--listen %q: %w", n.Listen, err)
	}
	if settings != nil {
		listener = tls.NewListener(listener, settings)
	}
	startApplying()
	n.serving.Store(true)
	context.AfterFunc(ctx, func() { n.serving.Store(false) })
	facts := n.server.Facts()
	n.Logger.Info().Stringer("listen", listener.Addr()).Str("store", facts.Product+" "+facts.Version).Str("version", n.Version).Msg("serving")

	clean, err := n.proxy.Serve(ctx, listener, drainGrace)
	backlog := n.awaitShipping()
	stopApplying()
	n.Logger.Info().Uint64("backlog", backlog).Msg("stopped")
	if clean && !n.server.NeedsFence() {
		err = errors.Join(err, n.capture.ClearIntent())
	}
	return err
}

// awaitShipping waits for the sites that can be reached to take the backlog, and
// returns the largest that is left.
func (n *node) awaitShipping() (backlog uint64) {
	for deadline := time.Now().Add(shipGrace); ; time.Sleep(10 * time.Millisecond) {
		reachable := false
		backlog = 0
		for _, site := range n.Status().Replications[0].Sites {
			backlog = max(backlog, site.Backlog)
			reachable = reachable || site.Backlog > 0 && site.Route != ""
		}
		if !reachable || time.Now().After(deadline) {
			return backlog
		}
	}
}

func (n *node) keepSynced(ctx context.Context) {
	ticker := time.NewTicker(syncEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			n.logFailure(n.data.logs.Sync(), "cannot sync the log")
		case <-ctx.Done():
			return
		}
	}
}

func (n *node) logFailure(err error, message string) {
	if err != nil {
		n.Logger.Error().Err(err).Msg(message)
	}
}
