package link

import (
	"maps"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/outrigger/outrigger/internal/status"
)

const (
	// problemLife is how long a problem stays listed without recurring. It outlasts the slowest redial.
	problemLife = 2*handshakeTimeout + 2*time.Second
	// maxProblems bounds the list and the log, which strangers can add to. When full, further strangers go unreported.
	maxProblems = 64
	relogEvery  = time.Minute
)

type problem struct {
	peer  string
	cause error
	// matters is set for a failed dial, which is harmless if the peer got through from its side.
	matters func() bool

	seen, logged time.Time
}

func (p problem) worthReporting() bool {
	return p.matters == nil || isRefusal(p.cause) || p.matters()
}

// problems remembers why linking last failed, by peer.
type problems struct {
	logger zerolog.Logger
	mu     sync.Mutex
	byPeer map[string]problem
}

func newProblems(logger zerolog.Logger) *problems {
	return &problems{logger: logger, byPeer: map[string]problem{}}
}

// note lists a problem, and logs it at most once a minute for each peer; sooner if it has turned into a refusal.
func (ps *problems) note(p problem) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.expire()
	last, known := ps.byPeer[p.peer]
	if stranger := p.matters == nil; stranger && !known && len(ps.byPeer) >= maxProblems {
		return
	}
	p.seen, p.logged = time.Now(), last.logged
	due := time.Since(p.logged) >= relogEvery || isRefusal(p.cause) && !isRefusal(last.cause)
	if due && p.worthReporting() {
		p.logged = p.seen
		ps.logger.Warn().Str("peer", p.peer).Err(p.cause).Msg("cannot link")
	}
	ps.byPeer[p.peer] = p
}

func (ps *problems) clear(peer string) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	delete(ps.byPeer, peer)
}

func (ps *problems) list() []status.LinkProblem {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.expire()
	list := []status.LinkProblem{}
	for _, p := range ps.byPeer {
		if p.worthReporting() {
			list = append(list, status.LinkProblem{Peer: p.peer, Cause: p.cause.Error()})
		}
	}
	return list
}

func (ps *problems) expire() {
	maps.DeleteFunc(ps.byPeer, func(_ string, p problem) bool { return time.Since(p.seen) > problemLife })
}
