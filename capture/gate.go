package capture

import "sync"

// A Gate makes local and remote writes take turns at the store. The order of the
// log is then the order of the store, and a merge knows the outcome of every
// local write. The proxy never blocks on it, and neither side can starve the other.
type Gate struct {
	mu     sync.Mutex
	holder holder
	// wake is set while the proxy waits, and applier while apply does.
	wake    func()
	applier chan struct{}
}

type holder uint8

const (
	nobody holder = iota
	// offered is a turn that the proxy has been given and has yet to use.
	offered
	proxy
	apply
)

// Enter reports whether the proxy may send writes now. If not, it must Leave once
// its writes in flight have their outcome, and wake is called when its turn comes.
func (g *Gate) Enter(wake func()) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.holder == apply || g.holder == proxy && g.applier != nil {
		g.wake = wake
		return false
	}
	g.holder = proxy
	return true
}

// Leave ends the proxy's turn, if it has one.
func (g *Gate) Leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.holder != proxy && g.holder != offered:
	case g.applier != nil:
		close(g.applier)
		g.holder, g.applier = apply, nil
	default:
		g.holder = nobody
	}
}

// Lock waits until no local write is in flight, and holds back new ones. It is
// for one goroutine.
func (g *Gate) Lock() {
	g.mu.Lock()
	if g.holder == nobody {
		g.holder = apply
		g.mu.Unlock()
		return
	}
	turn := make(chan struct{})
	g.applier = turn
	g.mu.Unlock()
	<-turn
}

// Unlock ends the turn that Lock began.
func (g *Gate) Unlock() {
	g.mu.Lock()
	wake := g.wake
	g.holder, g.wake = nobody, nil
	if wake != nil {
		g.holder = offered
	}
	g.mu.Unlock()
	if wake != nil {
		wake()
	}
}

// Retire ends the proxy's turn, and its wait for another.
func (g *Gate) Retire() {
	g.mu.Lock()
	g.wake = nil
	g.mu.Unlock()
	g.Leave()
}
