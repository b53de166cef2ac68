package scripts

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func (w *world) results(t *testing.T) {
	c := w.twin(t)
	c.same("HSET", "r:hash", "f", "v")
	c.same("ZADD", "r:zset", "1.5", "m")
	c.same("SADD", "r:set", "m")
	values := []string{
		"", "nil", "true", "false", "0", "-7", "3.99", "-3.99", "2^31", "2^53", "1e15", "-1e15", "1e300", "1,2",
		"''", "'text'", `'\0\r\n\255'`, "string.rep('x',1023)", "string.rep('x',100000)",
		"{}", "{1,'two',{3,{4}}}", "{1,nil,3}", "{1,false,true}", "{a=1}", "function() end",
		"{ok='FINE'}", "{err='MINE went wrong'}", "{err='bare'}", "{{err='inner'},{ok='inner'}}",
		"redis.status_reply('FINE')", "redis.error_reply('MINE went wrong')", "redis.error_reply('bare')",
		"{double=1.5}", "{map={a=1}}", "{set={a=true}}", "{big_number='123456789012345678901234567890'}",
		"setmetatable({1,{2,setmetatable({ok='inner'},{})}},{})",
		"{verbatim_string={format='txt',string='hi'}}",
		"KEYS", "ARGV", "#ARGV", "{unpack(ARGV)}", "redis.sha1hex('')", "redis.LOG_WARNING", "cjson.encode({1})", "type(redis.pcall)",
		"redis.call('HGETALL',KEYS[1])", "redis.call('ZSCORE','r:zset','m')", "redis.call('SMEMBERS','r:set')", "redis.call('GET','r:none')",
		"redis.call('SET','r:string','v')", "redis.call('ZINCRBY','r:zset',0,'m')", "redis.call('LPOP','r:none')", "redis.call'PING'",
		"redis.pcall('INCR',KEYS[1])", "{pcall(redis.call,'INCR',KEYS[1])}", "redis.call('PING').ok", "redis.call('EXISTS',KEYS[1])+1",
	}
	for _, protocol := range []string{"2", "3"} {
		c.hello(protocol)
		for _, prelude := range []string{"", "redis.setresp(3) "} {
			for _, value := range values {
				source := prelude + "return " + value
				c.same("EVAL", source, "1", "r:hash", "a", "t")
				c.same("EVALSHA", sha(source), "1", "r:hash")
			}
		}
	}
	for _, source := range []string{
		"", "-- only a comment", "return 1 -- no line end", "--[==[ end ]] ]==] return [=[ end ]] ]=]", "(function() end)() return 2",
		"return 'it\\'s the end'", "local redis={call=function() return 3 end} return redis.call('x')", "local server=4 return server",
		"local load=5 return load", "return(redis.call('PING'))", "return redis . call ( \"ping\" ) ;", "local t={redis=6} return t.redis",
	} {
		c.same("EVAL", source, "0")
	}
}

func (w *world) errors(t *testing.T) {
	c := w.twin(t)
	c.same("SET", "e:string", "text")
	sources := []string{
		"error('plain')", "error('no place',0)", "error(42)", "local x\nreturn x.y",
		"local function f()\n error('inner')\nend\nf()", "local function f()\n error('caller',2)\nend\nf()", "assert(false,'asserted')",
		"redis.call('INCR',KEYS[1])", "return redis.call('INCR',KEYS[1])", "\nreturn redis.call('LLEN',KEYS[1])",
		"local rcall=redis.call\nlocal function f()\n return rcall('HSET',KEYS[1],'f','v')\nend\nreturn f()",
		"redis.call('NOSUCH')", "redis.call('SET',KEYS[1])", "redis.call()", "redis.call('SET',KEYS[1],{})", "redis.call('SET',KEYS[1],nil)",
		"redis.call('SET',KEYS[1],'text',nil)", "redis.call('MULTI')", "redis.call('SELECT',999)", "redis.call('EXPIRE',KEYS[1],'soon')",
		"redis.call('SET','e:first','\\0\\r\\n ~%\\255')\nerror('after a write')", "redis.sha1hex()", "string.rep()",
		"return 1 +", "return 1 x", "if true then", "end", "return 'open", "--[[ open", "x = = 1", "repeat", "until true",
		"#!lua", "#!nosuch\nreturn 1", "#!lua flags=nosuch\nreturn 1", "#!lua\nerror('under a shebang')", "#!lua\nreturn 1 +",
		"#!lua flags=no-writes\nreturn redis.call('SET',KEYS[1],'v')", "#!lua flags=no-writes,allow-stale\nreturn redis.call('GET',KEYS[1])",
	}
	if !w.before7 {
		sources = append(sources, "error({err='MINE a table'})", "error(redis.error_reply('MINE made'))", "error()", "return missing", "x=1",
			"local r=redis.pcall('INCR',KEYS[1])\nerror(r)", "return redis.pcall('NOSUCH')")
	}
	for _, source := range sources {
		for _, lines := range []string{"", "\n\n", "-- one\r\n-- two\r\n", "\r"} {
			if lines == "" || !strings.HasPrefix(source, "#!") {
				c.same("EVAL", lines+source+lines, "1", "e:string")
				c.same("EVALSHA", sha(lines+source+lines), "1", "e:string")
			}
		}
		c.same("SCRIPT", "LOAD", source)
	}
	for _, keys := range []string{"-1", "1", "x", "99999999999999999999"} {
		c.same("EVAL", "return #KEYS", keys)
	}
	c.same("EVAL", "return 1")

	// Some plain stores send these line ends as they are, or run this code.
	for _, source := range []string{`error('a\r\n:1\r\n')`, `error({err='ERR a\r\n:1\r\n'})`, `return {err='ERR a\r\n:1\r\n'}`} {
		require.Contains(t, c.proxied.do("EVAL", source, "0"), "a  :1")
		require.Equal(t, "+PONG\r\n", c.proxied.do("PING"))
	}
	const outside = "end redis.call('SET','e:outside',1) local function f()"
	require.Contains(t, c.proxied.do("EVAL", outside, "0"), "Error compiling")
	require.Contains(t, c.proxied.do("SCRIPT", "LOAD", outside), "Error compiling")
	w.matchesPlain(t, "e:")
}

func (w *world) scriptCommands(t *testing.T) {
	const incr, get = "return redis.call('incr',KEYS[1])", "return redis.call('get',KEYS[1])"
	c := w.twin(t)
	require.Contains(t, c.same("EVALSHA", sha(incr), "1", "c:n"), "NOSCRIPT")
	require.Equal(t, bulk(sha(incr)), c.same("SCRIPT", "LOAD", incr))
	require.Equal(t, "*3\r\n:1\r\n:0\r\n:0\r\n", c.same("SCRIPT", "EXISTS", sha(incr), sha(get), "short"))
	require.Equal(t, ":1\r\n", c.same("EVALSHA", strings.ToUpper(sha(incr)), "1", "c:n"))
	c.same("EVALSHA", "short", "0")
	c.same("SCRIPT", "KILL")
	c.same("SCRIPT", "LOAD")
	if !w.before7 {
		require.Equal(t, bulk("1"), c.same("EVAL_RO", get, "1", "c:n"))
		require.Equal(t, bulk("1"), c.same("EVALSHA_RO", sha(get), "1", "c:n"))
		require.Contains(t, c.same("EVAL_RO", incr, "1", "c:n"), "Write commands are not allowed")
		require.Contains(t, c.same("EVALSHA_RO", sha(incr), "1", "c:other"), "Write commands are not allowed")
	}

	// One at a time, and then in one piece, which the sidecar sends by another way.
	transaction := [][]string{
		{"MULTI"}, {"EVALSHA", sha(incr), "1", "c:n"}, {"INCR", "c:n"}, {"EVAL", "redis.call('INCR','c:n') error('late')", "0"},
		{"EVAL", "return 1 +", "0"}, {"SELECT", "2"}, {"EVAL", incr, "1", "c:n"}, {"SELECT", "0"}, {"EVALSHA", sha("unknown"), "0"}, {"EXEC"},
	}
	for _, args := range transaction {
		c.same(args...)
	}
	transaction = append(transaction[:5], []string{"EXEC"})
	c.plain.send(transaction...)
	c.proxied.send(transaction...)
	for range transaction {
		require.Equal(t, c.plain.receive(), c.proxied.receive())
	}

	c.same("SCRIPT", "FLUSH")
	require.Equal(t, "*1\r\n:0\r\n", c.same("SCRIPT", "EXISTS", sha(incr)))
	require.Contains(t, c.same("EVALSHA", sha(incr), "1", "c:n"), "NOSCRIPT")

	// The store may lose its scripts with no word to the sidecar.
	c.same("SCRIPT", "LOAD", incr)
	require.NoError(t, w.east.Store.Client.ScriptFlush(t.Context()).Err())
	require.Contains(t, c.proxied.do("EVALSHA", sha(incr), "1", "c:n"), "NOSCRIPT")
	require.Equal(t, ":8\r\n", c.same("EVAL", incr, "1", "c:n"))
	w.matchesPlain(t, "c:")
}
