package link

import (
	"context"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/outrigger/outrigger/internal/wire"
)

const (
	heartbeatEvery = time.Second
	watchEvery     = 500 * time.Millisecond
	deadAfter      = 4 * time.Second
)

// beat keeps this direction from falling silent. Heartbeats get no answer, since an answer would queue behind data
// on a slow link.
func (l *Link) beat(ctx context.Context) {
	ch, err := l.Open(ctx, wire.KindHeartbeat)
	if err != nil {
		l.end(err)
		return
	}
	defer ch.Close()
	for tick := time.Tick(heartbeatEvery); err == nil; {
		select {
		case <-tick:
			_, err = ch.Write([]byte{0})
		case <-ctx.Done():
			return
		}
	}
}

func discardHeartbeats(_ context.Context, _ *Link, ch net.Conn) {
	_, _ = io.Copy(io.Discard, ch)
}

// watch ends a link on which nothing arrives. Any byte is a sign of life, so a link that is busy or slow is never
// taken for dead. It counts its own ticks rather than reading the clock: a pause of this process is not the peer's silence.
func (l *Link) watch(ctx context.Context) {
	tick := time.Tick(watchEvery)
	for silence := time.Duration(0); silence < deadAfter; {
		select {
		case <-tick:
			if silence += watchEvery; l.conn.heard.Swap(false) {
				silence = 0
			}
		case <-ctx.Done():
			return
		}
	}
	l.end(fmt.Errorf("nothing heard for %s", deadAfter))
}
