package loop

import (
	"github.com/panjf2000/gnet/v2/pkg/netpoll"
	"golang.org/x/sys/unix"
)

func isHangup(event netpoll.IOEvent, flags netpoll.IOFlags) bool {
	return event&unix.EPOLLRDHUP != 0 || netpoll.IsErrorEvent(event, flags)
}
