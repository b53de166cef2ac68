package testbed

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// Each direction of a connection holds at most queuedChunks reads of chunkSize; then the sender blocks.
const (
	chunkSize    = 64 << 10
	queuedChunks = 1024
)

// A Relay is the network between two sites. It carries the TCP connections that either dials
// to the other, and can delay or cut them.
type Relay struct {
	ends  [2]relayEnd
	delay atomic.Int64 // a time.Duration
	tasks sync.WaitGroup

	mu      sync.Mutex
	era     context.Context // ends at each Cut, and with it every connection made before
	endEra  context.CancelFunc
	flowing chan struct{} // closed, except during a silent cut
}

type relayEnd struct {
	target   string
	port     *Port
	listener net.Listener
	received atomic.Int64 // bytes delivered to this end, whoever dialled
}

type chunk struct {
	data []byte
	due  time.Time
}

// StartRelay starts a healthy relay between the servers at two addresses.
func StartRelay(a, b string) (*Relay, error) {
	r := &Relay{flowing: make(chan struct{})}
	r.era, r.endEra = context.WithCancel(context.Background())
	close(r.flowing)
	for i, target := range []string{a, b} {
		end := &r.ends[i]
		end.target = target
		var err error
		if end.port, err = ReservePort(); err == nil {
			end.listener, err = net.Listen("tcp", end.port.Addr())
		}
		if err != nil {
			r.Close()
			return nil, err
		}
		r.tasks.Go(func() { r.accept(&r.ends[1-i], end) })
	}
	return r, nil
}

// Via is the address that reaches target, one of the relay's two servers, through the relay.
func (r *Relay) Via(target string) string { return r.end(target).port.Addr() }

// BytesTo counts what has been delivered to target's end, on connections dialled from either.
func (r *Relay) BytesTo(target string) int64 { return r.end(target).received.Load() }

// Bytes counts what has been delivered in both directions.
func (r *Relay) Bytes() int64 { return r.ends[0].received.Load() + r.ends[1].received.Load() }

func (r *Relay) end(target string) *relayEnd {
	for i := range r.ends {
		if r.ends[i].target == target {
			return &r.ends[i]
		}
	}
	panic("testbed: the relay does not lead to " + target)
}

// SetDelay sets the one-way delay of each direction.
func (r *Relay) SetDelay(d time.Duration) { r.delay.Store(int64(d)) }

// Cut resets every connection, dropping what is in flight, and resets new ones until Heal.
func (r *Relay) Cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endEra()
}

// CutSilently stops all delivery and tells neither end. As with dropped packets, a connection
// that its ends keep open resumes at Heal with nothing missing.
func (r *Relay) CutSilently() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if isClosed(r.flowing) {
		r.flowing = make(chan struct{})
	}
}

// Heal ends either kind of cut. The delay stays.
func (r *Relay) Heal() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.era.Err() != nil {
		r.era, r.endEra = context.WithCancel(context.Background())
	}
	if !isClosed(r.flowing) {
		close(r.flowing)
	}
}

// Close resets all connections and stops listening.
func (r *Relay) Close() {
	r.Cut()
	for i := range r.ends {
		if r.ends[i].listener != nil {
			_ = r.ends[i].listener.Close()
		}
		if r.ends[i].port != nil {
			r.ends[i].port.Close()
		}
	}
	r.tasks.Wait()
}

func (r *Relay) accept(from, to *relayEnd) {
	for {
		conn, err := to.listener.Accept()
		if err != nil {
			return
		}
		r.mu.Lock()
		era := r.era
		r.mu.Unlock()
		r.tasks.Go(func() { r.connect(era, conn, from, to) })
	}
}

// connect joins a caller to its target until both have finished, either fails, or the era ends.
func (r *Relay) connect(era context.Context, caller net.Conn, from, to *relayEnd) {
	ctx, fail := context.WithCancel(era)
	defer fail()
	if !r.waitFlowing(ctx) {
		reset(caller)
		return
	}
	callee, err := new(net.Dialer).DialContext(ctx, "tcp", to.target)
	if err != nil {
		reset(caller)
		return
	}
	stop := context.AfterFunc(ctx, func() { reset(caller); reset(callee) })

	var directions sync.WaitGroup
	carry := func(src, dst net.Conn, end *relayEnd) {
		if r.carry(ctx, src, dst, end) != nil {
			fail()
		}
	}
	directions.Go(func() { carry(caller, callee, to) })
	directions.Go(func() { carry(callee, caller, from) })
	directions.Wait()
	if stop() {
		_, _ = caller.Close(), callee.Close()
	}
}

// carry delivers one direction. The end of src, clean or not, travels like its data.
func (r *Relay) carry(ctx context.Context, src, dst net.Conn, to *relayEnd) error {
	queue := make(chan chunk, queuedChunks)
	var readErr error // set before queue closes
	r.tasks.Go(func() {
		readErr = r.read(ctx, src, queue)
		close(queue)
	})
	for c := range queue {
		if wait := time.Until(c.due); wait > 0 && Sleep(ctx, wait) != nil || !r.waitFlowing(ctx) {
			return ctx.Err()
		}
		to.received.Add(int64(len(c.data)))
		if _, err := dst.Write(c.data); err != nil {
			return err
		}
	}
	if !r.waitFlowing(ctx) || !errors.Is(readErr, io.EOF) {
		return readErr
	}
	return dst.(*net.TCPConn).CloseWrite()
}

func (r *Relay) read(ctx context.Context, src net.Conn, queue chan<- chunk) error {
	buf := make([]byte, chunkSize)
	for {
		n, err := src.Read(buf)
		if err != nil {
			return err
		}
		select {
		case queue <- chunk{append([]byte(nil), buf[:n]...), time.Now().Add(time.Duration(r.delay.Load()))}:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// waitFlowing sits out a silent cut, and reports whether the connection has survived.
func (r *Relay) waitFlowing(ctx context.Context) bool {
	r.mu.Lock()
	flowing := r.flowing
	r.mu.Unlock()
	select {
	case <-flowing:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func reset(conn net.Conn) {
	_ = conn.(*net.TCPConn).SetLinger(0)
	_ = conn.Close()
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
