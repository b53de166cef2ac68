package scripts

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
	"github.com/outrigger/outrigger/internal/resp"
)

const library = `#!lua name=shop
local step = 1
local function add(keys, args)
  redis.call('HSET', keys[1] .. ':undeclared', 'by', args[1] or 0.1)
  return redis.call('INCRBY', keys[1], step)
end
redis.register_function('add', add)
redis.register_function{function_name='peek', flags={'no-writes'}, description='reads',
  callback=function(keys) return {redis.call('GET', keys[1]), #redis.call('KEYS', '__*')} end}
redis.register_function('fail', function(keys)
  redis.call('INCR', keys[1])
  return redis.call('LPUSH', keys[1], 1)
end)
redis.register_function('raise', function() error('raised') end)
`

// callable waits until a function gives a reply through the far sidecar.
func (w *world) callable(t *testing.T, want string, call ...string) {
	t.Helper()
	far := dial(t, w.west.Sidecar.Addr)
	testbedtest.Eventually(t, func() error {
		if got := far.do(call...); got != want {
			return errors.New(got)
		}
		return nil
	})
}

func (w *world) functions(t *testing.T) {
	c := w.twin(t)
	require.Equal(t, bulk("shop"), c.same("FUNCTION", "LOAD", library))
	require.Equal(t, ":1\r\n", c.same("FCALL", "add", "1", "f:n", "me"))
	for _, call := range [][]string{
		{"FCALL", "ADD", "1", "f:n"}, {"FCALL", "peek", "1", "f:n"}, {"FCALL_RO", "peek", "1", "f:n"}, {"FCALL_RO", "add", "1", "f:n"},
		{"FCALL", "fail", "1", "f:n"}, {"FCALL", "raise", "0"}, {"FCALL", "nosuch", "0"}, {"FCALL", "add", "2", "f:n"},
		{"FCALL", "__outrigger_add", "1", "f:n"}, {"FUNCTION", "LOAD", library}, {"FUNCTION", "LOAD", "#!lua name=bad\nreturn 1 +"},
		{"MULTI"}, {"FCALL", "add", "1", "f:n"}, {"INCR", "f:n"}, {"EXEC"},
	} {
		c.same(call...)
	}
	w.matchesPlain(t, "f:")

	// The library has reached the far site, and its writes come back from there.
	require.Equal(t, ":6\r\n", dial(t, w.west.Sidecar.Addr).do("FCALL", "add", "1", "f:n"))
	w.eachSiteHas(t, bulk("6"), "GET", "f:n")

	// A replacement takes effect for the next command in a pipeline.
	c.proxied.send([]string{"FUNCTION", "LOAD", "REPLACE", strings.Replace(library, "step = 1", "step = 10", 1)}, []string{"FCALL", "add", "1", "f:n"})
	require.Equal(t, bulk("shop"), c.proxied.receive())
	require.Equal(t, ":16\r\n", c.proxied.receive())
	w.eachSiteHas(t, bulk("16"), "GET", "f:n")
	require.Equal(t, ":26\r\n", dial(t, w.west.Sidecar.Addr).do("FCALL", "add", "1", "f:n"))
	w.eachSiteHas(t, bulk("26"), "GET", "f:n")

	// Each store has the library as it was written, so it needs no sidecar.
	for _, site := range w.mesh.Sites {
		direct := dial(t, site.Store.Addr)
		require.Equal(t, ":10\r\n", direct.do("FCALL", "add", "1", "f:direct"))
		require.Equal(t, ":2\r\n", direct.do("DEL", "f:direct", "f:direct:undeclared"))
	}
	c.same("FUNCTION", "FLUSH")
	w.callable(t, "-ERR Function not found\r\n", "FCALL_RO", "peek", "1", "f:n")
}

func (w *world) libraryCommands(t *testing.T) {
	const small = "#!lua name=small\nredis.register_function('one',function(keys) return redis.call('SADD',keys[1],'m') and 1 end)"
	const missing = "-ERR Function not found\r\n"
	call := []string{"FCALL", "one", "1", "l:set"}
	c := w.twin(t)
	c.same("FUNCTION", "LOAD", small)
	c.same(call...)
	w.callable(t, ":1\r\n", call...)
	c.same("FUNCTION", "LIST", "WITHCODE")
	c.same("FUNCTION", "LIST", "LIBRARYNAME", "*outrigger*")
	payload := string(resp.Reply(c.same("FUNCTION", "DUMP")).Text())

	c.same("FUNCTION", "DELETE", "small")
	c.same("FUNCTION", "DELETE", "small")
	w.callable(t, missing, call...)
	require.Equal(t, "+OK\r\n", c.same("FUNCTION", "RESTORE", payload))
	require.Equal(t, ":1\r\n", c.same(call...))
	w.callable(t, ":1\r\n", call...)
	c.same("FUNCTION", "RESTORE", payload)
	c.same("FUNCTION", "RESTORE", payload, "REPLACE")
	c.same("FUNCTION", "FLUSH")
	require.Equal(t, missing, c.same(call...))
	w.callable(t, missing, call...)

	// A library that the store had before its sidecar started is callable, and its writes replicate.
	w.east.Sidecar.Kill()
	direct := dial(t, w.east.Store.Addr)
	require.Equal(t, bulk("small"), direct.do("FUNCTION", "LOAD", small))
	require.NoError(t, w.east.Sidecar.Start(t.Context()))
	require.Equal(t, ":1\r\n", dial(t, w.east.Sidecar.Addr).do("FCALL", "one", "1", "l:earlier"))
	w.eachSiteHas(t, ":1\r\n", "SISMEMBER", "l:earlier", "m")
	require.Equal(t, "+OK\r\n", direct.do("FUNCTION", "DELETE", "small"))
	require.NoError(t, w.mesh.WaitLinked(t.Context()))
}
