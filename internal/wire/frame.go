package wire

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
)

const maxFrame = 4 << 20

// WriteFrame sends a payload in one write.
//
//	+------------------+---------+
//	| length: u32, big | payload |
//	+------------------+---------+
func WriteFrame(w io.Writer, payload []byte) error {
	if len(payload) > maxFrame {
		return frameTooLarge(uint64(len(payload)))
	}
	frame := binary.BigEndian.AppendUint32(make([]byte, 0, 4+len(payload)), uint32(len(payload)))
	_, err := w.Write(append(frame, payload...))
	return err
}

// ReadFrame returns the next payload, and reads nothing beyond it.
func ReadFrame(r io.Reader) ([]byte, error) {
	var header [4]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	length := binary.BigEndian.Uint32(header[:])
	if length > maxFrame {
		return nil, frameTooLarge(uint64(length))
	}
	payload := make([]byte, length)
	_, err := io.ReadFull(r, payload)
	return payload, err
}

func frameTooLarge(length uint64) error {
	return fmt.Errorf("frame of %d bytes is over the limit of %d", length, maxFrame)
}

// Message is a control message: a frame of JSON. They are rare, so they are readable rather than small.
type Message interface {
	Hello | Verdict | Holdings | Subscription
}

// WriteMessage sends one control message.
func WriteMessage[M Message](w io.Writer, message M) error {
	payload, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return WriteFrame(w, payload)
}

// ReadMessage returns the next control message. Fields that it does not know are ignored.
func ReadMessage[M Message](r io.Reader) (M, error) {
	var message M
	payload, err := ReadFrame(r)
	if err != nil {
		return message, err
	}
	if err := json.Unmarshal(payload, &message); err != nil {
		return message, fmt.Errorf("malformed %T: %w", message, err)
	}
	return message, nil
}
