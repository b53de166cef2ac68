package script

import (
	"bytes"
	"encoding/binary"
	"hash/crc64"
)

// The payload of FUNCTION DUMP:
//
//	+-----------------------------+---------+--------+
//	| (opcode, string) by library | version | CRC-64 |
//	+-----------------------------+---------+--------+
//	                                2 bytes   8 bytes
//
// A string is a length and bytes, or compressed: a mark, two lengths and LZF.
const (
	libraryOpcode  = 245
	compressedMark = 0xc3
	footerSize     = 10
)

var jones = crc64.MakeTable(0x95ac9329ac4bc9b5)

// WithoutShadows returns a payload of FUNCTION DUMP with only the user's libraries.
// One in a format that it does not know is returned as it is.
func WithoutShadows(payload []byte) []byte {
	if len(payload) < footerSize {
		return payload
	}
	var kept []byte
	footer := len(payload) - footerSize
	for rest := payload[:footer]; len(rest) > 0; {
		code, after, ok := cutLibrary(rest)
		if !ok {
			return payload
		}
		if !bytes.HasPrefix(code, []byte(shadowShebang)) {
			kept = append(kept, rest[:len(rest)-len(after)]...)
		}
		rest = after
	}
	kept = append(kept, payload[footer:footer+2]...)
	return binary.LittleEndian.AppendUint64(kept, ^crc64.Update(^uint64(0), jones, kept))
}

// cutLibrary returns the first library, of which only the start is sure to be plain text.
func cutLibrary(b []byte) (code, rest []byte, ok bool) {
	if len(b) < 2 || b[0] != libraryOpcode {
		return nil, nil, false
	}
	n, rest := cutLength(b[1:])
	skip := 0
	if b[1] == compressedMark {
		// LZF starts with a count and that many bytes as they are, since nothing in a shebang repeats.
		n, rest = cutLength(b[2:])
		_, rest = cutLength(rest)
		skip = 1
	}
	if n < skip || n > len(rest) {
		return nil, nil, false
	}
	return rest[skip:n], rest[n:], true
}

// cutLength reads a length as RDB writes it, or gives -1.
func cutLength(b []byte) (n int, rest []byte) {
	switch {
	case len(b) > 0 && b[0]>>6 == 0:
		return int(b[0]), b[1:]
	case len(b) > 1 && b[0]>>6 == 1:
		return int(binary.BigEndian.Uint16(b) & 0x3fff), b[2:]
	case len(b) > 4 && b[0] == 0x80:
		return int(binary.BigEndian.Uint32(b[1:])), b[5:]
	}
	return -1, nil
}
