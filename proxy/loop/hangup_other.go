//go:build !linux

package loop

import "github.com/panjf2000/gnet/v2/pkg/netpoll"

func isHangup(event netpoll.IOEvent, flags netpoll.IOFlags) bool {
	return netpoll.IsErrorEvent(event, flags)
}
