package testbed_test

import (
	"bufio"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
)

const ping, pong = "PING\r\n", "+PONG\r\n"

// relayed returns a relay between two stores, and the second store's address.
func relayed(t *testing.T) (*testbed.Relay, string) {
	t.Helper()
	a, b := testbedtest.Store(t, testbed.StoreOptions{}), testbedtest.Store(t, testbed.StoreOptions{})
	relay, err := testbed.StartRelay(a.Addr, b.Addr)
	require.NoError(t, err)
	t.Cleanup(relay.Close)
	return relay, b.Addr
}

func dial(t *testing.T, addr string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func readLine(conn net.Conn, patience time.Duration) (string, error) {
	if err := conn.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return "", err
	}
	return bufio.NewReader(conn).ReadString('\n')
}

func sendPing(t *testing.T, conn net.Conn) {
	t.Helper()
	_, err := io.WriteString(conn, ping)
	require.NoError(t, err)
}

func requirePong(t *testing.T, conn net.Conn) {
	t.Helper()
	line, err := readLine(conn, time.Minute)
	require.NoError(t, err)
	require.Equal(t, pong, line)
}

func requireSilence(t *testing.T, conn net.Conn) {
	t.Helper()
	_, err := readLine(conn, 100*time.Millisecond)
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
}

func TestRelayCountsEachDirection(t *testing.T) {
	relay, target := relayed(t)
	conn := dial(t, relay.Via(target))
	sendPing(t, conn)
	requirePong(t, conn)
	require.EqualValues(t, len(ping), relay.BytesTo(target))
	require.EqualValues(t, len(ping+pong), relay.Bytes())
}

func TestCutResetsUntilHealed(t *testing.T) {
	relay, target := relayed(t)
	conn := dial(t, relay.Via(target))
	sendPing(t, conn)
	requirePong(t, conn)

	relay.Cut()
	_, err := readLine(conn, time.Minute)
	require.ErrorIs(t, err, syscall.ECONNRESET)
	if conn, err = net.Dial("tcp", relay.Via(target)); err == nil {
		defer conn.Close()
		_, err = readLine(conn, time.Minute)
	}
	require.ErrorIs(t, err, syscall.ECONNRESET)

	relay.Heal()
	conn = dial(t, relay.Via(target))
	sendPing(t, conn)
	requirePong(t, conn)
}

func TestSilentCutHoldsOldAndNewConnections(t *testing.T) {
	relay, target := relayed(t)
	old := dial(t, relay.Via(target))
	sendPing(t, old)
	requirePong(t, old)

	relay.CutSilently()
	conns := []net.Conn{old, dial(t, relay.Via(target))}
	for _, conn := range conns {
		sendPing(t, conn)
		requireSilence(t, conn)
	}
	relay.Heal()
	for _, conn := range conns {
		requirePong(t, conn)
	}
}

func TestDelayHoldsBytesBack(t *testing.T) {
	relay, target := relayed(t)
	relay.SetDelay(time.Hour)
	conn := dial(t, relay.Via(target))
	sendPing(t, conn)
	requireSilence(t, conn)
	require.Zero(t, relay.Bytes())

	relay.SetDelay(time.Millisecond)
	conn = dial(t, relay.Via(target))
	sendPing(t, conn)
	requirePong(t, conn)
}
