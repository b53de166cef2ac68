package wire

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// pipe returns the two ends of a subscription. A read beyond what was flushed fails, where a network would wait.
func pipe(t *testing.T) (*BatchWriter, *BatchReader) {
	t.Helper()
	var network bytes.Buffer
	w, err := NewBatchWriter(&network)
	require.NoError(t, err)
	return w, readerOf(t, &network)
}

func readerOf(t *testing.T, r io.Reader) *BatchReader {
	t.Helper()
	reader, err := NewBatchReader(struct{ io.Reader }{r}) // zstd would decode a bare Buffer all at once
	require.NoError(t, err)
	t.Cleanup(reader.Close)
	return reader
}

func TestEachFlushedBatchArrivesWholeAndLargeBuffersGo(t *testing.T) {
	w, r := pipe(t)
	for _, size := range []int{1, 64<<10 - recordHeader, BatchSize, 20 << 20, 100} {
		sent := bytes.Repeat([]byte("0123456"), size)[:size]
		require.NoError(t, errors.Join(w.Write(sent), w.Flush()))
		got, err := r.Next()
		require.NoError(t, err)
		require.True(t, bytes.Equal(sent, got), "%d bytes", size)
	}
	assert.Less(t, cap(r.body), BatchSize)

	require.NoError(t, w.Stop(errors.New("log trimmed")))
	_, err := r.Next()
	require.ErrorContains(t, err, "log trimmed")
}

func TestBatchesAllocateNothing(t *testing.T) {
	w, r := pipe(t)
	batch := bytes.Repeat([]byte("a change "), 20_000)
	var failed error
	roundTrip := func() {
		err := errors.Join(w.Write(batch), w.Flush())
		_, readErr := r.Next()
		failed = errors.Join(failed, err, readErr)
	}
	assert.Zero(t, testing.AllocsPerRun(50, roundTrip))
	require.NoError(t, failed)
}

func TestMalformedRecordsAreRefused(t *testing.T) {
	encoder, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	for record, want := range map[string]string{
		"\x09\x00\x00\x00\x00":      "type 9",
		"\x01\xff\xff\xff\xff":      "4294967295 bytes",
		"\x02\x01\x00\x00\x00":      "type 2",
		"\x01\x7f\x00\x00\x00short": "EOF",
	} {
		r := readerOf(t, bytes.NewReader(encoder.EncodeAll([]byte(record), nil)))
		_, err := r.Next()
		require.ErrorContains(t, err, want)
		assert.LessOrEqual(t, cap(r.body), BatchSize)
	}
}

func TestAnOversizeFrameIsRefused(t *testing.T) {
	_, err := ReadMessage[Hello](strings.NewReader("\xff\xff\xff\xff"))
	require.ErrorContains(t, err, "over the limit")
}
