package scripts

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
)

func (w *world) refusals(t *testing.T) {
	c := dial(t, w.east.Sidecar.Addr)
	for i, call := range []string{"'FLUSHALL'", "'flushdb'", "'SWAPDB',0,1", "'FLUSH'..'ALL'", "'MIGRATE'"} {
		key := fmt.Sprint("x:", i)
		reply := c.do("EVAL", "redis.call('SET',KEYS[1],'before')\nredis.call("+call+")\nredis.call('SET',KEYS[1],'after')", "1", key)
		require.Contains(t, reply, "Outrigger cannot replicate")
		require.Contains(t, reply, "user_script:2")
		w.eachSiteHas(t, bulk("before"), "GET", key)
		require.Contains(t, c.do("EVAL", "return redis.pcall("+call+").err", "0"), "Outrigger cannot replicate")
	}
}

func (w *world) internalKeys(t *testing.T) {
	c := w.twin(t)
	// A write from afar and one to an undeclared key make the sidecar's two keys.
	require.NoError(t, w.west.Sidecar.Client.Set(t.Context(), "h:far", "v", 0).Err())
	require.NoError(t, w.plain.Client.Set(t.Context(), "h:far", "v", 0).Err())
	w.eachSiteHas(t, bulk("v"), "GET", "h:far")
	for _, listing := range []string{
		"redis.call('DBSIZE')", "#redis.call('KEYS','*')", "#redis.call('SCAN',0,'COUNT',1000)[2]", "redis.call('DB'..'SIZE')", "redis.call('KEYS','__*')",
	} {
		c.same("EVAL", "redis.call('SET','h:undeclared',1) return "+listing, "0")
	}
	c.same("EVAL", "redis.call('SET','h:undeclared',1) for i=1,200 do assert(not redis.call('RANDOMKEY'):find('__')) end", "0")

	for _, call := range []string{
		"'GET',k", "'DEL',k", "'DEL','h:far',k", "'MGET','h:far',k", "'SET',k,1", "'MSET','h:far',1,k,1", "'RENAME','h:far',k",
		"'OBJECT','ENCODING',k", "'D'..'EL',k", "'SET',KEYS[1],1",
	} {
		reply := c.proxied.do("EVAL", "local k=ARGV[1] KEYS[1]=k return redis.call("+call+")", "1", "h:key", "__outrigger:positions")
		require.Contains(t, reply, "belong to Outrigger", call)
	}
	require.Contains(t, c.proxied.do("EVAL", "return redis.call('DEL',KEYS[1])", "1", "__outrigger:positions"), "belong to Outrigger")
	c.same("EVAL", "redis.call('SET','h:a',ARGV[1]) return redis.call('MSET','h:b',ARGV[1])", "0", "only a value: __outrigger")
	w.matchesPlain(t, "h:")
}

// waysAround are other ways than redis.call by which a script can reach the store.
// Each either fails or is replicated.
func (w *world) waysAround(t *testing.T) {
	c := w.twin(t)
	for i, source := range []string{
		"_G.redis.call('INCR',KEYS[1])", "_G['re'..'dis'].call('INCR',KEYS[1])", "_G._G.redis.pcall('INCR',KEYS[1])",
		"rawget(redis,'call')('INCR',KEYS[1])", "redis['call']('INCR',KEYS[1])", "local r=redis r.call('INCR',KEYS[1])",
		"for name,f in pairs(redis) do if name=='call' then f('INCR',KEYS[1]) end end",
		"pcall(redis.call,'INCR',KEYS[1])", "coroutine.wrap(function() redis.call('INCR',KEYS[1]) coroutine.yield() end)()",
		"return loadstring('return redis.call(...)')('INCR',KEYS[1])", "return {loadstring('return 1 +')}",
		"local code='redis.call(\"INCR\",KEYS[1])' load(function() local piece=code code=nil return piece end)()",
		"loadstring([[loadstring('_G.redis.call(\"INCR\",KEYS[1])')()]])()",
	} {
		c.same("EVAL", source, "1", fmt.Sprint("a:", i))
	}
	w.matchesPlain(t, "a:")

	for i, table := range []string{
		"rawget(_G,'redis')", "getfenv().redis", "getfenv(0).redis", "getfenv(tostring).redis", "getmetatable(redis).__index",
		"getmetatable(_G).__index(_G,'redis')", "_G.getfenv().redis", "server", "_G.server", "__api", "__globals().redis",
		"setfenv(function() return redis end,_G)()",
	} {
		key := fmt.Sprint("b:", i)
		if reply := c.proxied.do("EVAL", "return "+table+".call('INCR',KEYS[1])", "1", key); reply == ":1\r\n" {
			w.eachSiteHas(t, bulk("1"), "GET", key)
		} else {
			w.eachSiteHas(t, ":0\r\n", "EXISTS", key)
		}
	}

	const direct = "return redis.call('INCR','b:direct')"
	require.NoError(t, w.east.Store.Client.ScriptLoad(t.Context(), direct).Err())
	require.Contains(t, c.proxied.do("EVALSHA", sha(direct), "0"), "NOSCRIPT")
	require.Equal(t, "*1\r\n:0\r\n", c.proxied.do("SCRIPT", "EXISTS", sha(direct)))
	require.Contains(t, c.proxied.do("SCRIPT", "DEBUG", "YES"), "Outrigger refuses")
}

// metamethods would run after the script's end, where an error or a write misses the record.
func (w *world) metamethods(t *testing.T) {
	c, n := dial(t, w.east.Sidecar.Addr), 0
	for _, ending := range []string{
		"error(setmetatable({},meta))", "error(setmetatable({err='MINE raised'},meta))", "error({err=setmetatable({},meta)})",
		"return setmetatable({},meta)", "return {setmetatable({1},meta)}",
		"local u=newproxy(true) for name,f in pairs(meta) do getmetatable(u)[name]=f end error(u)",
	} {
		for _, body := range []string{"error('again')", "redis.call('INCR',KEYS[1])"} {
			n++
			key := fmt.Sprint("meta:", n)
			source := "redis.call('INCR',KEYS[1]) local function f() " + body + " end " +
				"local meta={__index=f,__tostring=f,__concat=f,__len=f,__gc=f} " + ending
			require.NotContains(t, c.do("EVAL", source, "1", key), "__outrigger", source)
			w.eachSiteHas(t, bulk("1"), "GET", key)
		}
	}
	// A script with no function of its own is wrapped in another way.
	require.Contains(t, c.do("EVAL", "redis.call('INCR',KEYS[1]) error(setmetatable({},{['__index']=error}))", "1", "meta:fixed"), "unknown error")
	w.eachSiteHas(t, bulk("1"), "GET", "meta:fixed")
	if w.before7 {
		return
	}

	const library = `#!lua name=meta
		local kept
		redis.register_function('raises',function(keys)
			kept=kept or redis.call
			kept('INCR',keys[1])
			error(setmetatable({},{__index=function() error('again') end}))
		end)`
	require.Equal(t, bulk("meta"), c.do("FUNCTION", "LOAD", library))
	for range 2 {
		require.Contains(t, c.do("FCALL", "raises", "1", "meta:function"), "unknown error")
	}
	w.eachSiteHas(t, bulk("2"), "GET", "meta:function")
	require.Equal(t, "+OK\r\n", c.do("FUNCTION", "DELETE", "meta"))
}

func (w *world) restrictedUsers(t *testing.T) {
	users := [][]string{
		{"keys", "~acl:*", "+@all"},
		{"commands", "~*", "+eval", "+evalsha", "+set", "+incr", "+expireat", "+zadd", "+hello"},
	}
	for _, user := range users {
		c := w.twin(t)
		for _, addr := range []string{w.plain.Addr, w.east.Store.Addr} {
			require.Equal(t, "+OK\r\n", dial(t, addr).do(append([]string{"ACL", "SETUSER", user[0], "on", ">secret"}, user[1:]...)...))
		}
		c.same("AUTH", user[0], "secret")
		const source = "local k=KEYS[1] redis.call('INCR',k) redis.call('EXPIREAT',k,4102444800) redis.call('ZADD',k..':z','NX',1,'m') return redis.call('INCR',k)"
		require.Equal(t, ":2\r\n", c.same("EVAL", source, "1", "acl:"+user[0]))
		// A load that is denied must not cost anyone the script.
		require.NotEmpty(t, c.proxied.do("SCRIPT", "LOAD", source))
		require.Equal(t, ":4\r\n", c.same("EVALSHA", sha(source), "1", "acl:"+user[0]))
		require.Equal(t, byte('-'), c.same("EVAL", "redis.call('INCR','acl:n')\nredis.call('DEL','h:far')", "0")[0])
		c.same("EVAL", "return 1", "1", "h:far")
	}
	w.matchesPlain(t, "acl:")
	w.eachSiteHas(t, bulk("v"), "GET", "h:far")
}

func (w *world) kill(t *testing.T) {
	far, killer, runner := dial(t, w.west.Sidecar.Addr), dial(t, w.east.Sidecar.Addr), dial(t, w.east.Sidecar.Addr)
	far.do("SUBSCRIBE", "doomed")
	// The loop is bounded so that a failure leaves no store spinning.
	const source = "redis.call('PUBLISH','doomed','sent')\nfor i=1,2e10 do end\nredis.call('SET','k:late',1)"
	runner.send([]string{"EVAL", source, "0"})
	testbedtest.Eventually(t, func() error {
		if reply := killer.do("SCRIPT", "KILL"); !strings.HasPrefix(reply, "+OK") {
			return errors.New(reply)
		}
		return nil
	})
	reply := runner.receive()
	require.Contains(t, reply, "Script killed by user")
	require.NotContains(t, reply, "__outrigger")
	require.Contains(t, far.receive(), "sent")
	require.Equal(t, ":1\r\n", runner.do("EVAL", "return redis.call('INCR','k:next')", "0"))
	w.eachSiteHas(t, "*2\r\n$-1\r\n"+bulk("1"), "MGET", "k:late", "k:next")
}
