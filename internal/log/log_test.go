package log

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
)

var stream = change.Stream{Replication: "default", Site: "east", Epoch: 1}

func open(t *testing.T, path string) *Log {
	t.Helper()
	dir, err := OpenDir(path, Options{SegmentSize: 100 << 10})
	require.NoError(t, err)
	t.Cleanup(func() { _ = dir.Close() })
	l, err := dir.Open(stream, change.Position{})
	require.NoError(t, err)
	return l
}

func next(tail change.Position, size int) change.Block {
	var b change.Builder
	b.Add(&change.Change{Op: change.Set, Key: []byte("k"), Value: make([]byte, size)})
	return b.Seal(tail.Seq, tail.Time+10, nil)
}

func fill(t *testing.T, l *Log, n int) (blocks []change.Block) {
	t.Helper()
	random := rand.New(rand.NewPCG(1, 1))
	for range n {
		b := next(l.Tail(), random.IntN(3000))
		_, err := l.Append(b)
		require.NoError(t, err)
		blocks = append(blocks, b)
	}
	return blocks
}

func readAll(t *testing.T, r *Reader, limit int) (all change.Block) {
	t.Helper()
	for {
		blocks, err := r.Next(limit)
		require.NoError(t, err)
		if len(blocks) == 0 {
			return all
		}
		all = append(all, blocks...)
	}
}

func segments(t *testing.T, path string) []string {
	t.Helper()
	names, err := filepath.Glob(filepath.Join(path, "*", "*.log"))
	require.NoError(t, err)
	return names
}

func TestReadersStartAnywhere(t *testing.T) {
	path := t.TempDir()
	written := open(t, path)
	blocks := fill(t, written, 300)
	for _, l := range []*Log{written, open(t, path)} {
		for i := 0; i < len(blocks); i += 7 {
			assert.True(t, slices.Equal(slices.Concat(blocks[i:]...), readAll(t, l.Reader(blocks[i].Time()-1), 1+i*40)), "from block %d", i)
		}
	}
}

func TestAppendDropsDuplicatesAndRefusesGaps(t *testing.T) {
	l := open(t, t.TempDir())
	blocks := fill(t, l, 3)
	fourth := next(l.Tail(), 1)
	_, err := l.Append(next(fourth.End(), 1))
	require.ErrorIs(t, err, ErrGap)
	_, err = l.Append(fourth[:len(fourth)-1])
	require.ErrorIs(t, err, change.ErrCorrupt)
	duplicates, err := l.Append(slices.Concat(blocks[1], blocks[2], fourth))
	require.NoError(t, err)
	assert.Equal(t, 2, duplicates)
	assert.Equal(t, slices.Concat(append(blocks, fourth)...), readAll(t, l.Reader(0), 1<<20))
}

func TestAnAppendCutAtAnyByteLosesOnlyItself(t *testing.T) {
	path := t.TempDir()
	l := open(t, path)
	blocks := fill(t, l, 2)
	last := next(l.Tail(), 20)
	name := segments(t, path)[0]
	whole, err := os.ReadFile(name)
	require.NoError(t, err)
	for n := range last {
		require.NoError(t, os.WriteFile(name, slices.Concat(whole, last[:n]), 0o600))
		l = open(t, path)
		assert.False(t, l.Torn())
		_, err = l.Append(last)
		require.NoError(t, err)
		require.Equal(t, slices.Concat(blocks[0], blocks[1], last), readAll(t, l.Reader(0), 1<<20))
	}
}

func TestDamageEndsTheLog(t *testing.T) {
	path := t.TempDir()
	blocks := fill(t, open(t, path), 300)
	name := segments(t, path)[1]
	content, err := os.ReadFile(name)
	require.NoError(t, err)
	content[len(content)/2]++
	require.NoError(t, os.WriteFile(name, content, 0o600))

	l := open(t, path)
	assert.True(t, l.Torn())
	assert.Len(t, segments(t, path), 2)
	assert.InDelta(t, 100, l.Tail().Seq, 15)
	assert.Equal(t, slices.Concat(blocks[:l.Tail().Seq]...), readAll(t, l.Reader(0), 1<<20))
}

func TestAnotherFormatIsRefusedUntouched(t *testing.T) {
	path := t.TempDir()
	fill(t, open(t, path), 1)
	name := segments(t, path)[0]
	content, err := os.ReadFile(name)
	require.NoError(t, err)
	content[len(magic)] = 9
	require.NoError(t, os.WriteFile(name, content, 0o600))
	_, err = OpenDir(path, Options{})
	require.ErrorContains(t, err, "log format 9 is unknown")
	assert.FileExists(t, name)
}

func TestTrimKeepsWhatIsNeededAndWhatIsSpare(t *testing.T) {
	l := open(t, t.TempDir())
	blocks := fill(t, l, 300)
	needed := blocks[200].End().Time
	require.NoError(t, l.Trim(needed, 1<<30))
	assert.Zero(t, l.First())
	require.NoError(t, l.Trim(needed, 0))
	assert.InDelta(t, 165, l.First().Seq, 36)
	assert.Equal(t, slices.Concat(blocks[201:]...), readAll(t, l.Reader(needed), 1<<20))
	_, err := l.Reader(0).Next(1 << 20)
	require.ErrorIs(t, err, ErrTrimmed)
}

func TestAScanResumesWhereItStopped(t *testing.T) {
	l := open(t, t.TempDir())
	blocks := fill(t, l, 300)
	var after clock.Time
	for _, stop := range []int{0, 1, 70, 70, 299} {
		require.NoError(t, l.Scan(after, func(b change.Block, offset int64) (bool, error) {
			stored := make(change.Block, len(b))
			require.Equal(t, after+10, b.Time())
			require.NoError(t, l.ReadAt(stored, offset))
			require.Equal(t, b, stored)
			if b.Seq() == uint64(stop) {
				return false, nil
			}
			after = b.End().Time
			return true, nil
		}))
		assert.Equal(t, blocks[stop].Time()-10, after)
	}
}
