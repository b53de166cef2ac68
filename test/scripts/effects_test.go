package scripts

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
)

// writes use the keys a, b and c, and give the same data at any time.
var writes = []string{
	"call('SET',a,'v') call('APPEND',a,'w') call('SETRANGE',a,5,'x') call('SET',b,1,'NX') call('SET',b,2,'NX') call('SET',c,3,'XX')",
	"call('INCR',a) call('INCRBY',a,41) call('DECRBY',a,-100000000) call('INCRBYFLOAT',b,0.25) call('INCRBY',c,2^46)",
	"call('MSET',a,0.1,b,1/3,c,1e21)", "call('SET',a,1e8) call('SET',b,2^53) call('SET',c,-1e-7)", "call('RPUSH',a,1e15,123456789012345678,-0.0,3)",
	"call('SET',a,'v','PXAT',4102444800000) call('SET',a,'w','KEEPTTL') call('INCR',b) call('PEXPIREAT',b,4102444800001) call('INCR',b)",
	"call('SET',a,'v') call('EXPIRE',a,-1) call('SET',b,'v','EX',100) call('PERSIST',b) call('SET',c,'v') call('GETDEL',c)",
	"call('HSET',a,'f',1,'g',2.5) call('HINCRBY',a,'f',2) call('HINCRBYFLOAT',a,'g',0.25) call('HSETNX',a,'f',9) call('HDEL',a,'none')",
	"call('SADD',a,1,2,3) call('SREM',a,2) call('SMOVE',a,b,3) call('SUNIONSTORE',c,a,b) call('SADD',c,'after')",
	"call('ZADD',a,0.1,'x',2,'y',3,'z',4,'w') call('ZADD',a,'NX',9,'x',5,'v') call('ZINCRBY',a,0.2,'x') call('ZPOPMAX',a) call('ZREMRANGEBYSCORE',a,2,2)",
	"call('RPUSH',a,1,2,3,4,5,6) call('LPOP',a) call('RPOPLPUSH',a,b) call('LMOVE',a,b,'LEFT','RIGHT') call('LREM',a,0,4) call('LSET',a,0,'x')",
	"call('RPUSH',a,'x','y','z') local popped=call('LPOP',a,2) popped[1]='z' popped[2]=nil",
	"call('XADD',a,'1-1','f','v') call('XADD',a,'2-1','f','w') call('XADD',a,'MAXLEN','~',100,'3-1','f','x') call('XDEL',a,'2-1')",
	"call('XGROUP','CREATE',a,'g',0,'MKSTREAM') call('XADD',a,'1-1','f','v') call('XADD',a,'2-1','f','v') " +
		"call('XREADGROUP','GROUP','g','me','STREAMS',a,'>') call('XACK',a,'g','1-1')",
	"call('SET',a,'v') call('RENAME',a,b) call('APPEND',b,'w') call('COPY',b,c) call('SETBIT',a,9,1)",
	"call('SET',a,0) call('SELECT',3) call('SET',a,3) call('INCR',b) redis.pcall('SELECT',999) call('SET',c,3)",
	"call('SET',a,'kept') redis.pcall('INCR',a) pcall(function() call('LPUSH',a,1) end) call('INCR',b) call('INCR',a) call('INCR',c)",
	"call('SET',a,'\\0\\r\\n ~%00\\255') call('SET',b,'') call('HSET',c,'','') error('after the writes')",
	"for i=1,3000 do call('RPUSH',a,i) end local t={} for i=1,7000 do t[i]=i end call('SADD',b,unpack(t))",
}

func (w *world) effects(t *testing.T) {
	c := w.twin(t)
	// Each style takes another way through the wrapper.
	styles := []string{
		"local call=redis.call local a,b,c=KEYS[1],KEYS[2],KEYS[3] ",
		"local call=redis.call local a,b,c=KEYS[1]..'+',KEYS[2]..'+',KEYS[3]..'+' ",
		"local function call(name,...) local r=redis.call(name:lower(),...) return r end local a,b,c=unpack(KEYS) ",
		"redis.setresp(3) local call=redis.call local a,b,c=unpack(KEYS) ",
	}
	for i, style := range styles {
		for j, source := range writes {
			key := fmt.Sprintf("w:%d:%d:", i, j)
			c.same("EVAL", style+source, "3", key+"a", key+"b", key+"c")
		}
	}
	for i, source := range fixedOrNearly {
		key := fmt.Sprintf("w:fixed:%d:", i)
		for range 2 {
			c.same("EVAL", source, "2", key+"a", key+"b", "5", "NX")
		}
	}
	w.matchesPlain(t, "w:")
}

// fixedOrNearly have writes whose arguments can be told from the source, or only look as if they could.
var fixedOrNearly = []string{
	"local n=tonumber(redis.call('GET',KEYS[1]) or 0) if n<5 then redis.call('SET',KEYS[2],ARGV[1]) end return redis.call('INCRBY',KEYS[1],ARGV[1])",
	"for i=1,20 do redis.call('RPUSH',KEYS[1],0,10,'',\"it's\",ARGV[2]) end local popped=redis.call('LPOP',KEYS[1],2) popped[1]='x'",
	"redis.call('HSET',KEYS[1],'f',1)redis.pcall('INCR',KEYS[1])\nredis.call(\n'SADD',\nKEYS[2],ARGV[1]\n)\nredis.call('INCR',KEYS[2])",
	"redis.call('SET',KEYS[1],ARGV[1]) redis.call('SET',KEYS[2],ARGV[3])", "redis.call('INCR',KEYS[1]) redis.call('INCR',KEYS[3])",
	"redis.call('RPUSH',KEYS[1],007,1e3,0x10,1.50,'a\\tb')", "redis.call('RPUSH',KEYS[1],ARGV[1]..'x',ARGV[1]+1,[[long]])",
	"ARGV[1]='changed' redis.call('SET',KEYS[1],ARGV[1])", "local x KEYS[1],x=KEYS[2],1 redis.call('INCR',KEYS[1])",
	"local x=... redis.call('INCR',KEYS[1])", "local x=1. redis.call('INCR',KEYS[1])", "return 'n'..redis.call('INCR',KEYS[1])",
	"table.remove(ARGV,1) redis.call('SET',KEYS[1],ARGV[1])", "local ARGV={'own'} redis.call('SET',KEYS[1],ARGV[1])",
	"pcall(function() local x ARGV[1],x='changed',1 end) redis.call('SET',KEYS[1],ARGV[1])",
	"redis.call('ZADD',KEYS[1],1,'m') redis.call('ZADD',KEYS[1],ARGV[2],2,'m')", "redis.call('SET',KEYS[1],1,'PXAT','4102444800000')",
	"return redis.call('GET',KEYS[1],redis.call('INCR',KEYS[2]))", "return redis.call('HGET',KEYS[1],redis.call('INCR',KEYS[2]))",
}

func (w *world) unrepeatableEffects(t *testing.T) {
	got, err := w.east.Sidecar.Client.Eval(t.Context(), `
		local now = table.concat(redis.call('TIME'), '.')
		math.randomseed(redis.call('TIME')[2])
		local random = tostring(math.random())
		redis.call('HSET', 'u:hash', 'now', now, 'random', random)
		redis.call('PEXPIRE', 'u:hash', 3600000)
		redis.call('SET', KEYS[1], 'v', 'EX', 3600)
		redis.call('SADD', 'u:set', 'a', 'b', 'c', 'd', 'e', 'f')
		return {now, random, redis.call('SPOP', 'u:set'), redis.call('XADD', 'u:stream', '*', 'f', 'v')}`, []string{"u:string"}).StringSlice()
	require.NoError(t, err)

	data := testbedtest.Converged(t, w.mesh)
	require.Equal(t, map[string]string{"now": got[0], "random": got[1]}, data.Get("u:hash").Hash)
	seconds, _, _ := strings.Cut(got[0], ".")
	now, err := strconv.ParseInt(seconds, 10, 64)
	require.NoError(t, err)
	require.InDelta(t, now+3600, data.Get("u:hash").Deadline/1000, 120)
	require.InDelta(t, now+3600, data.Get("u:string").Deadline/1000, 120)
	require.Len(t, data.Get("u:set").Set, 5)
	require.NotContains(t, data.Get("u:set").Set, got[2])
	require.Equal(t, []testbed.StreamEntry{{ID: got[3], Fields: []string{"f", "v"}}}, data.Get("u:stream").Stream)
}

func (w *world) messages(t *testing.T) {
	require.NoError(t, w.mesh.WaitLinked(t.Context()))
	far := dial(t, w.west.Sidecar.Addr)
	far.do("SUBSCRIBE", "news")
	require.Equal(t, ":0\r\n", dial(t, w.east.Sidecar.Addr).do("EVAL", "return redis.call('PUBLISH','news',ARGV[1])", "0", "hello"))
	require.Equal(t, "*3\r\n"+bulk("message")+bulk("news")+bulk("hello"), far.receive())
}

func (w *world) concurrentIncrements(t *testing.T) {
	const source = "redis.call('INCRBY',KEYS[1],2) redis.call('HINCRBY','i:hash','n',1) redis.call('ZINCRBY','i:zset',3,'m')"
	w.mesh.Isolate(w.east)
	for _, site := range w.mesh.Sites {
		for range 100 {
			require.NoError(t, site.Sidecar.Client.Eval(t.Context(), source+" return 1", []string{"i:n"}).Err())
		}
	}
	w.mesh.Heal()
	w.eachSiteHas(t, bulk("400"), "GET", "i:n")
	data := testbedtest.Converged(t, w.mesh)
	require.Equal(t, map[string]string{"n": "200"}, data.Get("i:hash").Hash)
	require.Equal(t, map[string]float64{"m": 600}, data.Get("i:zset").ZSet)
}

func (w *world) visibleWhole(t *testing.T) {
	const rounds = 300
	const source = "redis.call('INCR',KEYS[1]) for i=1,20 do redis.call('SET','v:pad'..i,i) end redis.call('COPY',KEYS[1],'v:copy','REPLACE') " +
		"return redis.call('INCR','v:last')"
	ctx := testbedtest.Context(t)
	var writer errgroup.Group
	writer.Go(func() (err error) {
		for i := 0; i < rounds && err == nil; i++ {
			err = w.east.Sidecar.Client.Eval(ctx, source, []string{"v:first"}).Err()
		}
		return err
	})
	for seen := any(nil); seen != strconv.Itoa(rounds); {
		values, err := w.west.Store.Client.MGet(ctx, "v:first", "v:copy", "v:last").Result()
		require.NoError(t, err)
		seen = values[0]
		require.Equal(t, []any{seen, seen, seen}, values)
	}
	require.NoError(t, writer.Wait())
}
