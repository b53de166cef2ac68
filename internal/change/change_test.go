package change

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/internal/clock"
)

func randomChanges(random *rand.Rand) []Change {
	text := func() []byte {
		if random.IntN(3) == 0 {
			return nil
		}
		b := make([]byte, 1+random.IntN(200))
		for i := range b {
			b[i] = byte(random.Uint32())
		}
		return b
	}
	changes := make([]Change, random.IntN(10))
	for i := range changes {
		c := Change{
			Op: Op(1 + random.IntN(int(opEnd)-1)), DB: random.Uint32() >> random.IntN(40), Key: append([]byte{}, text()...),
			Cell: text(), Value: text(), Result: text(),
			Deadline: Expiry(random.Int64N(2) * random.Int64()), Before: Expiry(random.Int64N(6) - 3),
		}
		if c.Follows = i > 0 && random.IntN(3) == 0; c.Follows {
			c.DB, c.Key = changes[i-1].DB, changes[i-1].Key
		}
		c.Slot = SlotOf(c.Key)
		changes[i] = c
	}
	return changes
}

func TestABlockGivesBackItsChanges(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 500 {
		changes := randomChanges(random)
		var seen Vector
		if random.IntN(2) == 0 {
			seen = Vector{{"default", "east", random.Uint64()}: {random.Uint64(), clock.Time(random.Int64())}}
		}
		var b Builder
		for i := range changes {
			b.Add(&changes[i])
		}
		block, rest, err := Cut(b.Seal(7, 1000, seen))
		require.NoError(t, err)
		require.Empty(t, rest)
		assert.Equal(t, Position{7 + uint64(len(changes)), clock.Time(1000 + max(len(changes)-1, 0))}, block.End())
		gotSeen, _, err := block.Body()
		require.NoError(t, err)
		assert.Equal(t, seen, gotSeen)
		got := []Change{}
		require.NoError(t, block.Each(func(c *Change, at clock.Time) {
			assert.EqualValues(t, 1000+len(got), at)
			got = append(got, *c)
		}))
		require.Equal(t, changes, got)

		block[random.IntN(len(block))] ^= 1 << random.IntN(8)
		damaged, _, _ := Cut(block)
		require.Nil(t, damaged)
	}
}

// These bytes are format 1. Changing them needs a new Format and a migration.
func TestTheFormatIsFixed(t *testing.T) {
	c := Change{Op: HSet, DB: 2, Key: []byte("foo"), Cell: []byte("f"), Value: []byte("v"), Before: Lasting}
	assert.Equal(t, "\x0c\x4e\x96\x2f\x03foo\x02\x01f\x01v\x01", string(c.Encode(nil)))
	var names []string
	for op := Op(1); op < opEnd; op++ {
		names = append(names, op.String())
	}
	assert.Equal(t, []string{
		"mark", "ask", "image", "set", "del", "expire", "setvalue", "incrby", "incrbyfloat", "append", "setrange",
		"hset", "hdel", "hincrby", "hincrbyfloat", "sadd", "srem", "zadd", "zrem", "zaddgt", "zaddlt", "zincrby", "zincrbyfloat",
		"replace", "hexpire", "geoadd", "setbit", "pfadd", "lpush", "rpush", "lpop", "rpop", "xadd", "xread",
		"string command", "list command", "stream command", "publish", "spublish", "claim",
	}, names[:40])
}

// The values are what CLUSTER KEYSLOT gives.
func TestSlotsAreRedisClusters(t *testing.T) {
	for key, slot := range map[string]uint16{
		"": 0, "foo": 12182, "123456789": 12739, "{foo}bar": 12182, "a{foo}{b}": 12182, "{}foo": 9500, "somekey": 11058,
	} {
		assert.Equal(t, slot, SlotOf([]byte(key)), key)
	}
}

func FuzzDecode(f *testing.F) {
	for _, c := range randomChanges(rand.New(rand.NewPCG(2, 2))) {
		f.Add(c.Encode(nil))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var c, again Change
		if _, err := c.Decode(b); err == nil {
			_, err = again.Decode(c.Encode(nil))
			require.NoError(t, err)
			assert.Equal(t, c.Encode(nil), again.Encode(nil))
		}
	})
}
