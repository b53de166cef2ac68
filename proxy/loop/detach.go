package loop

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/panjf2000/gnet/v2/pkg/socket"
	"golang.org/x/sys/unix"
)

// pipeLinger is how long the other end has to read what was in a pipe when its socket closed.
const pipeLinger = 5 * time.Second

// Detach takes over a connection, and returns a descriptor for Add. A TLS
// connection has none that carries its plain text, so it is piped through a pair.
func (l *Loop) Detach(conn net.Conn) (fd int, err error) {
	plain, ok := conn.(syscall.Conn)
	if !ok {
		return l.pipe(conn)
	}
	defer conn.Close() // the duplicate keeps the socket open
	raw, err := plain.SyscallConn()
	if err != nil {
		return 0, err
	}
	if failed := raw.Control(func(old uintptr) { fd, err = socket.Dup(int(old)) }); failed != nil {
		return 0, failed
	}
	return fd, err
}

func (l *Loop) pipe(conn net.Conn) (int, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return 0, errors.Join(err, conn.Close())
	}
	if err := errors.Join(unix.SetNonblock(pair[0], true), unix.SetNonblock(pair[1], true)); err != nil {
		return 0, errors.Join(err, conn.Close(), unix.Close(pair[0]), unix.Close(pair[1]))
	}
	near := os.NewFile(uintptr(pair[1]), "tls")
	go func() {
		_, _ = io.Copy(near, conn) // the loop sees any failure as the end of the input
		if raw, err := near.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_WR) })
		}
	}()
	l.piped.Store(pair[0], conn)
	l.pipes.Add(1)
	go func() {
		defer l.pipes.Add(-1)
		_, err := io.Copy(conn, near)
		if secure, ok := conn.(*tls.Conn); ok && err != nil {
			_ = secure.NetConn().Close() // or Close would wait again, to say goodbye
		}
		_ = errors.Join(conn.Close(), near.Close())
	}()
	return pair[0], nil
}

// awaitPipes gives TLS connections a moment to send what was written to them.
func (l *Loop) awaitPipes() {
	for deadline := time.Now().Add(time.Second); l.pipes.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
}
