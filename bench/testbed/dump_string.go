package testbed

import "strings"

// A HyperLogLog is a header, then registers of 6 bits or runs of equal ones.
//
//	0        4        5        8              16
//	+--------+--------+--------+--------------+-----------+
//	| "HYLL" | sparse | unused | cached count | registers |
//	+--------+--------+--------+--------------+-----------+
const (
	hllHeader    = 16
	hllRegisters = 1 << 14
)

func stringValue(text string) Value {
	if len(text) < hllHeader || !strings.HasPrefix(text, "HYLL") {
		return Value{Text: text}
	}
	decode := sparseRegisters
	if text[4] == 0 {
		decode = denseRegisters
	}
	if registers, ok := decode(text[hllHeader:]); ok {
		return Value{Registers: registers}
	}
	// PFCOUNT is a read, and yet updates the cached count.
	return Value{Text: text[:8] + text[hllHeader:]}
}

func denseRegisters(body string) (map[int]byte, bool) {
	if len(body) != hllRegisters*6/8 {
		return nil, false
	}
	registers, body := map[int]byte{}, body+"\x00"
	for i := range hllRegisters {
		at, shift := i*6/8, i*6%8
		if rank := (body[at]>>shift | body[at+1]<<(8-shift)) & 63; rank > 0 {
			registers[i] = rank
		}
	}
	return registers, true
}

func sparseRegisters(body string) (map[int]byte, bool) {
	registers, next := map[int]byte{}, 0
	for i := 0; i < len(body); i++ {
		switch b := body[i]; {
		case b&0x80 != 0:
			for range b&3 + 1 {
				registers[next] = b>>2&31 + 1
				next++
			}
		case b&0x40 == 0:
			next += int(b) + 1
		case i+1 < len(body):
			i++
			next += int(b&63)<<8 + int(body[i]) + 1
		default:
			return nil, false
		}
	}
	return registers, next == hllRegisters
}
