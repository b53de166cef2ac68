package commands

import (
	"testing"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
)

const (
	readSet  = "SORT K ALPHA"
	readZSet = "ZRANGE K 0 -1 WITHSCORES"
	readList = "LRANGE K 0 -1"
)

var conflicts = []conflict{
	row("the later SET", "", "SET K a / SET K b", "GET K", "b"),
	row("the last of three", "", "SET K a / SET K b / SET K c", "GET K", "c"),
	row("a later DEL", "SET K a", "SET K b / DEL K", "EXISTS K", "0"),
	row("a later DEL of a missing key", "", "SET K b / DEL K", "EXISTS K", "0"),
	row("a SET after a DEL", "SET K a", "DEL K / SET K b", "GET K", "b"),
	row("a failed SETNX", "SET K a", "SET K b / SETNX K c", "GET K", "b"),
	row("a later RENAME", "SET K:from r", "SET K a / RENAME K:from K", "GET K", "r"),
	row("a SET after a RENAME", "SET K:from r", "RENAME K:from K / SET K a", "GET K", "a"),
	row("a member after a store", "SADD K:from a", "SUNIONSTORE K K:from / SADD K b", readSet, "a b"),
	row("a store after a member", "SADD K:from a", "SADD K b / SUNIONSTORE K K:from", readSet, "a"),

	row("INCRBY", "SET K 10", "INCRBY K 5; INCR K / DECRBY K 2; INCRBY K 100", "GET K", "114"),
	row("HINCRBY", "HSET K f 10", "HINCRBY K f 5 / HINCRBY K f 7", "HGET K f", "22"),
	row("ZINCRBY", "ZADD K 1 m", "ZINCRBY K 5 m / ZADD K INCR 7 m", readZSet, "m 13"),
	row("INCRBYFLOAT", "SET K 1", "INCRBYFLOAT K 0.5 / INCRBYFLOAT K 0.25", "GET K", "1.75"),
	row("HINCRBYFLOAT", "", "HINCRBYFLOAT K f 0.5 / HINCRBYFLOAT K f 0.25", "HGET K f", "0.75"),
	row("floats whose sum depends on the order", "ZADD K 1 m", "ZINCRBY K 1e17 m; ZINCRBY K -1e17 m / ZINCRBY K 0.5 m", readZSet, "m 0.5 or m 0"),
	row("INCRBY and INCRBYFLOAT", "SET K 1", "INCRBY K 2 / INCRBYFLOAT K 0.5", "GET K", "3.5"),
	row("INCRBY and INCRBYFLOAT at each site", "SET K 1", "INCRBY K 2; INCRBYFLOAT K 0.5 / INCRBY K 10; INCRBYFLOAT K 0.25", "GET K", "13.75"),
	row("HINCRBY and HINCRBYFLOAT", "HSET K f 1", "HINCRBY K f 2 / HINCRBYFLOAT K f 0.5", "HGET K f", "3.5"),
	row("HINCRBYFLOAT and HINCRBY", "HSET K f 1", "HINCRBYFLOAT K f 0.5 / HINCRBY K f 2", "HGET K f", "3.5"),
	row("HINCRBY and HINCRBYFLOAT at each site", "HSET K f 1",
		"HINCRBY K f 2; HINCRBYFLOAT K f 0.5 / HINCRBY K f 10; HINCRBYFLOAT K f 0.25", "HGET K f", "13.75"),
	row("INCREX, and one that its bound refused", "SET K 1", "INCREX K BYINT 2 / INCREX K BYINT 4; INCREX K BYINT 9 UBOUND 6", "GET K", "7"),

	row("an INCR after a SET", "SET K 1", "SET K 100 / INCR K", "GET K", "101"),
	row("an INCR before a SET", "SET K 1", "INCR K / SET K 100", "GET K", "100"),
	row("INCRs around a SET", "SET K 1", "INCRBY K 5 / SET K 100 / INCRBY K 7", "GET K", "107"),
	row("HINCRBYs around an HSET", "", "HINCRBY K f 5 / HSET K f 100 / HINCRBY K f 7", "HGET K f", "107"),

	row("fields", "HSET K a 0 d 0", "HSET K a 1 b 1; HDEL K d / HSET K a 2 c 2", "HMGET K a b c d", "2 1 2"),
	row("a field after its HDEL", "HSET K a 0", "HDEL K a / HSET K a 2", "HGETALL K", "a 2"),
	row("an HDEL after its field", "HSET K b 0", "HSET K a 2 / HDEL K a", "HGETALL K", "b 0"),
	row("members", "SADD K x y", "SADD K a; SREM K x; SADD K y / SADD K b x; SREM K y", readSet, "a b x"),
	row("scores", "ZADD K 1 gone", "ZADD K 9 m 2 a / ZADD K 5 m 3 b; ZREM K gone", readZSet, "a 2 b 3 m 5"),
	row("a ZADD NX that did nothing", "ZADD K 1 m", "ZADD K 9 m / ZADD K NX 5 m 2 n", readZSet, "n 2 m 9"),

	row("fields around a DEL", "HSET K old 0", "HSET K a 1 / DEL K / HSET K b 2", "HGETALL K", "b 2"),
	row("members around a DEL", "SADD K old", "SADD K a / DEL K / SADD K b", readSet, "b"),
	row("scores around a DEL", "ZADD K 1 m", "ZADD K 1 a / DEL K / ZINCRBY K 2 m", readZSet, "m 2"),
	row("pushes around a DEL", "RPUSH K old", "RPUSH K a / DEL K / RPUSH K b", readList, "b"),

	row("ZADD GT", "ZADD K 1 m 1 n", "ZADD K GT 9 m 3 n / ZADD K GT 5 m 7 n", readZSet, "n 7 m 9"),
	row("ZADD LT", "", "ZADD K LT 2 m 8 n / ZADD K LT 5 m 7 n", readZSet, "m 2 n 7"),

	row("RPUSH", "RPUSH K x", "RPUSH K a b / RPUSH K c d", readList, "x a b c d or x c d a b"),
	row("LPUSH and RPUSH", "RPUSH K x", "LPUSH K a / RPUSH K b", readList, "a x b"),
	row("pushes of equal elements", "", "RPUSH K a a / RPUSH K a", readList, "a a a"),
	row("two pops of one element", "RPUSH K a b c", "LPOP K / LPOP K", readList, "b c"),
	row("two pops among equal elements", "RPUSH K a a b", "LPOP K / LPOP K", readList, "a b"),
	row("two pops, and a push of an equal element", "RPUSH K a", "LPOP K; RPUSH K a / LPOP K", readList, "a"),
	row("each pops its own equal element", "RPUSH K x", "RPUSH K job; RPOP K / RPUSH K job; RPOP K", readList, "x"),
	row("each pops its own equal elements", "RPUSH K x", "RPUSH K j j j; RPOP K 3 / RPUSH K j j j; RPOP K 3", readList, "x"),
	row("each empties its own queue", "", "LPUSH K j; RPOP K / LPUSH K j; RPOP K", "LLEN K", "0"),
	row("each takes, returns and takes a token", "RPUSH K t", "LPOP K; RPUSH K t; LPOP K / LPOP K; RPUSH K t; LPOP K", "LLEN K", "0"),
	row("each finishes one job of a reliable queue", "RPUSH K j1 j2",
		"LMOVE K K:busy LEFT RIGHT; LREM K:busy 1 j1 / LMOVE K K:busy LEFT RIGHT; LREM K:busy 1 j1", readList+"; LLEN K:busy", "j2 0"),
	row("pops at both ends", "RPUSH K a b c", "LPOP K / RPOP K", readList, "b"),
	row("a pop and a push at its end", "RPUSH K a b", "LPUSH K new / LPOP K", readList, "new b"),
	row("a pop that empties the list, and a push", "RPUSH K a", "RPUSH K b / BLPOP K 1", readList, "b"),
	row("LMOVE", "RPUSH K:from a b", "LMOVE K:from K LEFT RIGHT / RPUSH K c", readSet, "a c"),
	row("SPOP", "SADD K a", "SADD K b c / SPOP K", readSet, "b c"),
	row("ZPOPMIN", "ZADD K 5 a 6 b", "ZADD K 1 low; ZPOPMAX K / ZPOPMIN K", readZSet, "low 1"),
	row("ZREMRANGEBYSCORE", "ZADD K 5 a 9 b", "ZADD K 4 new / ZREMRANGEBYSCORE K 0 6", readZSet, "new 4 b 9"),

	row("PFADD", "PFADD K x", "PFADD K a b c / PFADD K c d e", "PFCOUNT K", "6"),
	row("SETBIT", "", "SETBIT K 0 1; SETBIT K 7 1; SETBIT K 6 0 / SETBIT K 1 1; SETBIT K 7 0; SETBIT K 6 1", "BITFIELD K GET u8 0", "194"),

	row("two types", "", "SADD K a / HSET K f v", "TYPE K", "set or hash"),
	row("a counter and a list", "", "INCR K / RPUSH K a", "TYPE K", "string or list"),
	row("a stream and a set", "", "XADD K * f v / SADD K a", "TYPE K", "stream or set"),
	row("APPEND", "SET K x", "APPEND K a / APPEND K b", "GET K", "xab or xba or xa or xb"),
	row("LSET", "RPUSH K x y", "LSET K 0 a / LSET K 0 b", readList, "a y or b y"),
	row("ARSET", "", "ARSET K 0 a / ARSET K 0 b", "ARGET K 0", "a or b"),
}

func TestConflictTable(t *testing.T) {
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		t.Parallel()
		cut := playConflicts(t, store, conflicts)
		testbedtest.Converged(t, cut.mesh)
		cut.check()
	})
}
