package change

import "bytes"

// Slots is the number of hash slots.
const Slots = 16384

// crc16[n][b] is the CRC-16/XMODEM of byte b followed by n zero bytes.
var crc16 = func() (t [4][256]uint16) {
	for b := range 256 {
		crc := uint16(b) << 8
		for n := range t {
			for range 8 {
				crc = crc<<1 ^ (crc>>15)*0x1021
			}
			t[n][b] = crc
		}
	}
	return t
}()

// SlotOf returns the Redis Cluster hash slot of a key.
func SlotOf(key []byte) uint16 {
	if open := bytes.IndexByte(key, '{'); open >= 0 {
		if n := bytes.IndexByte(key[open+1:], '}'); n > 0 {
			key = key[open+1:][:n]
		}
	}
	var crc uint16
	for ; len(key) >= 4; key = key[4:] {
		crc = crc16[3][byte(crc>>8)^key[0]] ^ crc16[2][byte(crc)^key[1]] ^ crc16[1][key[2]] ^ crc16[0][key[3]]
	}
	for _, b := range key {
		crc = crc<<8 ^ crc16[0][byte(crc>>8)^b]
	}
	return crc % Slots
}
