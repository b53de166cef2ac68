package wire

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
)

// The answer to a Subscription is one endless zstd frame, so that each batch is compressed against those before it.
// TLS and each block's CRC make zstd's own checksum needless. Inside the frame are records:
//
//	+------+------------------+----------------------------------------+
//	| type | length: u32, big | batch: whole blocks, as in the log     |
//	|      |                  | stop:  why no more will come, as text  |
//	|      |                  | stale: u64 time; see BatchWriter.Stale |
//	+------+------------------+----------------------------------------+
const (
	recordBatch = iota + 1
	recordStop
	recordStale

	recordHeader = 5
	maxStop      = 4 << 10
)

const (
	// BatchSize is the most that a batch holds, unless it is a single larger block.
	BatchSize = 512 << 10

	zstdWindow = 256 << 10
	// sendBuffer gathers zstd's small writes. With yamux's 12-byte header it makes exactly four full TLS records.
	sendBuffer = 64<<10 - 12
)

// BatchWriter answers a Subscription.
type BatchWriter struct {
	out     *bufio.Writer
	encoder *zstd.Encoder
	header  [recordHeader]byte
}

// NewBatchWriter starts the answer. It has no goroutines, and needs no closing.
func NewBatchWriter(w io.Writer) (*BatchWriter, error) {
	out := bufio.NewWriterSize(w, sendBuffer)
	encoder, err := zstd.NewWriter(out, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(zstdWindow), zstd.WithEncoderCRC(false))
	return &BatchWriter{out: out, encoder: encoder}, err
}

// Write adds a batch. Part of it may be held back until Flush.
func (w *BatchWriter) Write(blocks change.Blocks) error { return w.record(recordBatch, blocks) }

// Stale says that the stream up to t has waited out an outage.
func (w *BatchWriter) Stale(t clock.Time) error {
	return w.record(recordStale, binary.BigEndian.AppendUint64(nil, uint64(t)))
}

// Flush sends all that was written.
func (w *BatchWriter) Flush() error {
	if err := w.encoder.Flush(); err != nil {
		return err
	}
	return w.out.Flush()
}

// Stop tells the subscriber why nothing more will come.
func (w *BatchWriter) Stop(cause error) error {
	text := []byte(cause.Error())
	if err := w.record(recordStop, text[:min(len(text), maxStop)]); err != nil {
		return err
	}
	return w.Flush()
}

func (w *BatchWriter) record(kind byte, body []byte) error {
	w.header[0] = kind
	binary.BigEndian.PutUint32(w.header[1:], uint32(len(body)))
	if _, err := w.encoder.Write(w.header[:]); err != nil {
		return err
	}
	_, err := w.encoder.Write(body)
	return err
}

// BatchReader reads what a BatchWriter wrote.
type BatchReader struct {
	// Stale is the last time that the writer called stale.
	Stale clock.Time

	decoder *zstd.Decoder
	header  [recordHeader]byte
	body    []byte
}

// NewBatchReader returns a reader, which must be closed.
func NewBatchReader(r io.Reader) (*BatchReader, error) {
	decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(false),
		zstd.WithDecoderMaxWindow(zstdWindow))
	return &BatchReader{decoder: decoder}, err
}

// Next waits for a batch, whose blocks the caller must check. It is valid until the next call.
func (r *BatchReader) Next() ([]byte, error) {
	if cap(r.body) > 2*BatchSize {
		r.body = nil
	}
	if _, err := io.ReadFull(r.decoder, r.header[:]); err != nil {
		return nil, err
	}
	switch kind, length := r.header[0], binary.BigEndian.Uint32(r.header[1:]); {
	case kind == recordBatch && length <= change.MaxBlock:
		err := r.readBody(int(length))
		return r.body, err
	case kind == recordStale && length == 8:
		if err := r.readBody(int(length)); err != nil {
			return nil, err
		}
		r.Stale = clock.Time(binary.BigEndian.Uint64(r.body))
		return r.Next()
	case kind == recordStop && length <= maxStop:
		if err := r.readBody(int(length)); err != nil {
			return nil, err
		}
		return nil, fmt.Errorf("the sender stopped: %s", r.body)
	default:
		return nil, fmt.Errorf("malformed record of type %d and %d bytes", kind, length)
	}
}

// readBody takes memory as the bytes arrive, so a wrong length alone cannot claim gigabytes.
func (r *BatchReader) readBody(length int) error {
	for r.body = r.body[:0]; len(r.body) < length; {
		have := len(r.body)
		step := min(length-have, max(have, BatchSize))
		r.body = slices.Grow(r.body, step)[:have+step]
		if _, err := io.ReadFull(r.decoder, r.body[have:]); err != nil {
			return err
		}
	}
	return nil
}

// Close releases the decoder.
func (r *BatchReader) Close() { r.decoder.Close() }

// CountChanges returns the number of changes in a batch.
func CountChanges(blocks change.Blocks) (changes uint64) {
	for len(blocks) > 0 {
		var block change.Block
		block, blocks = blocks.Next()
		changes += uint64(block.Count())
	}
	return changes
}
