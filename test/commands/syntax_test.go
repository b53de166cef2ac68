package commands

// Syntax is words and these, which nest:
//
//	[a]    perhaps a
//	(a|b)  a or b
//	{a}    a, one to three times
//	#{a}   the same, after the number of times
//	$name  a word from the pool of that name
//
// A line counts for the command that it starts with, on the stores that have it.
// Options that a store lacks give an error there, which is compared too.

const (
	expiry    = "(EX $seconds|PX $millis|EXAT $at|PXAT $atMillis"
	timeIf    = " [(NX|XX|GT|LT)]"
	fieldList = " FIELDS #{$field}"
	sides     = " (LEFT|RIGHT) (LEFT|RIGHT)"
	trimming  = "(MAXLEN $small|MAXLEN = $small|MINID $id|MAXLEN ~ $small [LIMIT $small]|MINID ~ $id)"
	refs      = " [(KEEPREF|DELREF|ACKED)]"
	geoSearch = " $radius (km|mi) [COUNT 2] [(ASC|DESC)] (STORE $zset|STOREDIST $zset|WITHDIST)"
	combined  = " $zset (2 $zset ($zset|$set) [WEIGHTS $score $int]|#{$zset}) [AGGREGATE (SUM|MIN|MAX)]"
)

// writes has the syntax by family. Keys of the pools named loose take what is
// random or depends on the time, so their replies differ from store to store.
var writes = map[string][]string{
	"keys": {
		"DEL {$key}", "UNLINK {$key}", "PERSIST $key",
		"EXPIRE $key $seconds" + timeIf, "PEXPIRE $key $millis" + timeIf, "EXPIREAT $key $at" + timeIf, "PEXPIREAT $key $atMillis" + timeIf,
		"RENAME $key $key", "RENAMENX $key $key", "COPY $key $key [DB $db] [REPLACE]", "MOVE $key $db",
		"RESTORE $key (0|$millis) $payload [REPLACE] [IDLETIME 5]", "RESTORE $key $atMillis $payload ABSTTL [REPLACE]",
		"SORT ($list|$zset) [BY s*] [LIMIT 0 $small] [GET #] [GET h*->a] [DESC] STORE $list", "SORT ($list|$set) ALPHA [STORE $list]",
		"PUBLISH $key $value", "SPUBLISH $key $value",
	},
	"wipes": {"FLUSHALL [(ASYNC|SYNC)]", "FLUSHDB [(ASYNC|SYNC)]", "SWAPDB $db $db"},
	"functions": {
		"FUNCTION LOAD [REPLACE] $library", "FUNCTION DELETE (one|two)", "FUNCTION FLUSH [(ASYNC|SYNC)]",
		"FUNCTION RESTORE $libraries [(FLUSH|APPEND|REPLACE)]",
	},
	"strings": {
		"SET $string $value", "SET $string $value [(NX|XX)] [GET] [" + expiry + "|KEEPTTL)]",
		"SET $string $value (IFEQ $value|IFNE $value|IFDEQ $digest|IFDNE $digest) [GET] [" + expiry + "|KEEPTTL)]",
		"SETEX $string $seconds $value", "PSETEX $string $millis $value", "SETNX $string $value", "GETSET $string $value",
		"MSET {$string $value}", "MSETNX {$string $value}", "MSETEX #{$string $value} [(NX|XX)] [" + expiry + "|KEEPTTL)]",
		"GETEX $string [" + expiry + "|PERSIST)]", "GETDEL $string",
		"DELEX $string [(IFEQ $value|IFNE $value|IFDEQ $digest|IFDNE $digest)]", "DELIFEQ $string $value",
		"APPEND $string $value", "SETRANGE $string $small $value", "SETBIT $string $bit (0|1)",
		"BITFIELD $string {(GET u8 $bit|[OVERFLOW (WRAP|SAT|FAIL)] (SET i5 $bit $int|INCRBY u4 $bit $int))}",
		"BITOP (AND|OR|XOR|NOT|DIFF|DIFF1|ANDOR|ONE) $string {$string}",
	},
	"counters": {
		"SET $counter $int", "INCR $counter", "DECR $counter", "INCRBY $counter $int", "DECRBY $counter $int", "INCRBYFLOAT $counter $float",
		"INCREX $counter [(BYINT $int|BYFLOAT $float)] [SATURATE] [LBOUND -3] [UBOUND 5] [" + expiry + "|PERSIST) [ENX]]",
	},
	"hyperloglogs": {"PFADD $hll [{$member}]", "PFADD $hll {$unique}", "PFMERGE $hll [{$hll}]", "PFDEBUG (TODENSE|ENCODING) $hll"},
	"hashes": {
		"HSET $hash {$field $value}", "HMSET $hash {$field $int}", "HSETNX $hash $field $value", "HDEL $hash {$field}",
		"HINCRBY $hash $field $int", "HINCRBYFLOAT $hash $field $float",
		"HEXPIRE $hash $seconds" + timeIf + fieldList, "HPEXPIRE $hash $millis" + timeIf + fieldList,
		"HEXPIREAT $hash $at" + timeIf + fieldList, "HPEXPIREAT $hash $atMillis" + timeIf + fieldList, "HPERSIST $hash" + fieldList,
		"HGETEX $hash [" + expiry + "|PERSIST)]" + fieldList, "HGETDEL $hash" + fieldList,
		"HSETEX $hash [[(NX|XX)]] [(FNX|FXX)] [" + expiry + "|KEEPTTL)] FIELDS #{$field $value}",
	},
	"sets": {
		"SADD $set {$member}", "SADD $set {$int}", "SREM $set {$member}", "SMOVE $set $set $member",
		"SDIFFSTORE $set {$set}", "SINTERSTORE $set {$set}", "SUNIONSTORE $set {$set}",
		"SADD $looseSet {$unique}", "SPOP $looseSet [$small]",
	},
	"sorted sets": {
		"ZADD $zset {$score $member}", "ZADD $zset [(NX|XX)] [(GT|LT)] [CH] {$score $member}", "ZADD $zset [(NX|XX)] [(GT|LT)] INCR $score $member",
		"ZINCRBY $zset $score $member", "ZREM $zset {$member}",
		"ZREMRANGEBYRANK $zset $int $int", "ZREMRANGEBYSCORE $zset $score $score", "ZREMRANGEBYLEX $zset $lex $lex",
		"ZPOPMIN $zset [$small]", "ZPOPMAX $zset [$small]", "BZPOPMIN {$zset} $timeout", "BZPOPMAX {$zset} $timeout",
		"ZMPOP #{$zset} (MIN|MAX) [COUNT $small]", "BZMPOP $timeout #{$zset} (MIN|MAX) [COUNT $small]",
		"ZDIFFSTORE $zset #{$zset}", "ZINTERSTORE" + combined, "ZUNIONSTORE" + combined,
		"ZRANGESTORE $zset $zset ($int $int [REV]|$score $score BYSCORE [REV] [LIMIT 0 2])",
	},
	"geo": {
		"GEOADD $geo [(NX|XX)] [CH] {$place $place $member}", "GEOADD $geo {$place $place $member}",
		"GEORADIUS $geo $place $place" + geoSearch, "GEORADIUSBYMEMBER $geo $member" + geoSearch,
		"GEOSEARCHSTORE $geo $geo (FROMMEMBER $member|FROMLONLAT $place $place) (BYRADIUS $radius km|BYBOX $radius $radius km) [ASC COUNT 2] [STOREDIST]",
	},
	"lists": {
		"LPUSH $list {$value}", "RPUSH $list {$value}", "RPUSH $list {$int} {$value}", "LPUSHX $list {$value}", "RPUSHX $list {$value}",
		"LPOP $list [$small]", "RPOP $list [$small]", "BLPOP {$list} $timeout", "BRPOP {$list} $timeout",
		"LMPOP #{$list} (LEFT|RIGHT) [COUNT $small]", "BLMPOP $timeout #{$list} (LEFT|RIGHT) [COUNT $small]",
		"RPOPLPUSH $list $list", "BRPOPLPUSH $list $list $timeout", "LMOVE $list $list" + sides, "BLMOVE $list $list" + sides + " $timeout",
		"LSET $list $int $value", "LTRIM $list $small $int", "LREM $list $int $value", "LINSERT $list (BEFORE|AFTER) $value $value",
	},
	"streams": {
		"XADD $stream $nextID {$field $value}", "XADD $stream $nextID $field $unique", "XADD $stream $nextID $field $unique",
		"XADD $stream [NOMKSTREAM] [" + trimming + "] ($nextID|$id|9-*) {$field $value}", "XADD $stream" + refs + " " + trimming + " $nextID a b",
		"XTRIM $stream " + trimming + refs, "XDEL $stream {$id}", "XDELEX $stream" + refs + " IDS #{$id}",
		"XSETID $stream ($id|$nextID) [ENTRIESADDED 90 [MAXDELETEDID $id]]",
		"XGROUP CREATE $stream $group 0 MKSTREAM", "XGROUP CREATE $stream $group (0|$id|$end) [MKSTREAM] [ENTRIESREAD $small]",
		"XGROUP SETID $stream $group (0|$id|$end) [ENTRIESREAD $small]", "XGROUP DESTROY $stream (g2|g3)",
		"XGROUP CREATECONSUMER $stream $group $consumer", "XGROUP DELCONSUMER $stream $group $consumer",
		"XREADGROUP GROUP $group $consumer [COUNT $small] STREAMS $stream >",
		"XREADGROUP GROUP $group $consumer [COUNT $small] [BLOCK 2] [NOACK] STREAMS ($stream (>|0|$id)|$stream $stream (>|0) >)",
		"XACK $stream $group {$id}", "XACKDEL $stream $group" + refs + " IDS #{$id}",
		"XCLAIM $stream $group $consumer $idle {$id} [(IDLE 5|TIME 1000)] [RETRYCOUNT $small] [FORCE] [JUSTID] [LASTID $id]",
		"XAUTOCLAIM $stream $group $consumer $idle (0|$id) [COUNT $small] [JUSTID]",
		"XNACK $stream $group (SILENT|FAIL|FATAL) IDS #{$id} [RETRYCOUNT $small] [FORCE]",
		"XCFGSET $stream [IDMP-DURATION 500] [IDMP-MAXSIZE 50]", "XIDMPRECORD $stream $consumer $member $id",
	},
	"timed streams": {
		"XADD $looseStream [MAXLEN [~] 7] * {$field $value}", "XADD $looseStream (IDMP $consumer $member|IDMPAUTO $consumer) [MAXLEN 7] * $field $value",
		"XGROUP CREATE $looseStream $group (0|$end) MKSTREAM", "XAUTOCLAIM $looseStream $group $consumer (0|3) 0 [COUNT $small]",
		"XREADGROUP GROUP $group $consumer [COUNT $small] [CLAIM (0|3)] [NOACK] STREAMS $looseStream (>|>|0)",
	},
	"arrays": {
		"ARSET $array $small {$value}", "ARMSET $array {$bit $value}", "ARINSERT $array {$value}", "ARRING $array $small {$value}",
		"ARDEL $array {$small}", "ARDELRANGE $array {$small $bit}", "ARSEEK $array $small",
	},
	"vector sets": {
		// Redis 8.8 leaves an attribute that is set together with CAS out of its own dumps.
		"VADD $vectors VALUES 2 $float $place $member [NOQUANT] [EF 20] [(CAS|SETATTR $json)] [M 16]",
		"VADD $looseVectors REDUCE 2 VALUES 3 $float $place 1 $member",
		"VREM $vectors $member", "VSETATTR $vectors $member $json",
	},
}

var reads = []string{
	"TYPE $key", "EXISTS {$key}", "GET $string", "MGET {$counter}", "BITCOUNT $string", "PFCOUNT {$hll}",
	"HGETALL $hash", "HMGET $hash {$field}", "SMEMBERS $set", "ZRANGE $zset 0 -1 WITHSCORES", "ZSCORE $zset $member", "GEOPOS $geo $member",
	"LRANGE $list 0 -1", "XRANGE $stream - +", "XPENDING $stream $group", "XREAD COUNT 2 STREAMS $stream 0", "ARGETRANGE $array 0 5",
}

var keyPools = map[string][]string{
	"string": {"s1", "s2", ""}, "counter": {"n1", "n2"}, "hll": {"p1", "p2"}, "hash": {"h1", "h2"}, "set": {"e1", "e2"},
	"zset": {"z1", "z2"}, "geo": {"g1", "g2"}, "list": {"l1", "l2"}, "stream": {"x1", "x1", "x2"}, "array": {"a1", "a2"}, "vectors": {"v1", "v2"},
}

var pools = map[string][]string{
	"looseSet": {"loose:set"}, "looseStream": {"loose:stream"}, "looseVectors": {"loose:vectors"},

	"value":    {"a", "b", "hello", "", "7", "-2", "1.5", "\x00\xff\r\n", "get", "nx"},
	"digest":   {"9555e8555c62dcfd", "0000000000000001"}, // the first is that of hello
	"field":    {"a", "b", "c", "", "ex", "FIELDS"},
	"member":   {"a", "b", "c", "", "1", "xx"},
	"int":      {"0", "1", "2", "-1", "-2", "5"},
	"small":    {"0", "1", "2", "3", "5"},
	"bit":      {"0", "1", "7", "9", "100"},
	"float":    {"0.1", "-0.25", "3", "1e3", "0"},
	"score":    {"0", "1", "2", "-3", "0.1", "2.5", "1e17", "inf", "-inf"},
	"lex":      {"-", "+", "[a", "(b", "[c"},
	"place":    {"13.361389", "15.087269", "14", "-1.5"},
	"radius":   {"1", "300", "9000"},
	"json":     {`{"a":1}`, `{}`, ""},
	"db":       {"0", "1", "2"},
	"group":    {"g1", "g1", "g1", "g2"},
	"consumer": {"ann", "bob", "count"},
	"end":      {"$"},
	"idle":     {"0", "0", "1000000000"},
	"timeout":  {"0.005"},
	"library": {
		"#!lua name=one\nredis.register_function('f', function() return 1 end)",
		"#!lua name=one\nredis.register_function('g', function() return 2 end)",
		"#!lua name=two\nredis.register_function('h', function() return 3 end)",
		"#!lua name=two\nnot lua",
	},
}

// junk has no small positive number, which as a time to live would run out during the test.
var junk = []string{"", "x", "-1", "0", "-", "+", "~", "nan", "1e400", "99999999999999999999", "\x00\xff\r\n", "NX", "GET", "COUNT", "STORE", "IDS", "STREAMS", "FIELDS"}
