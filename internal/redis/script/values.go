package script

import (
	"strconv"

	"github.com/tinylib/msgp/msgp"

	"github.com/outrigger/outrigger/internal/resp"
)

func isAbsent(b []byte) bool { return msgp.NextType(b) == msgp.BoolType }

func appendNumber(out, b []byte) (text, rest []byte, err error) {
	if t := msgp.NextType(b); t == msgp.Float32Type || t == msgp.Float64Type {
		f, rest, err := msgp.ReadFloat64Bytes(b)
		return strconv.AppendFloat(out, f, 'g', 17, 64), rest, err
	}
	n, rest, err := msgp.ReadInt64Bytes(b)
	return strconv.AppendInt(out, n, 10), rest, err
}

// appendReply turns a Lua value back into the reply that the store made it from.
func appendReply(out, b []byte) (reply, rest []byte, err error) {
	switch msgp.NextType(b) {
	case msgp.NilType, msgp.BoolType:
		return append(out, "_\r\n"...), b[1:], nil
	case msgp.ArrayType:
		n, rest, err := msgp.ReadArrayHeaderBytes(b)
		for out = resp.AppendArray(out, int(n)); n > 0 && err == nil; n-- {
			out, rest, err = appendReply(out, rest)
		}
		return out, rest, err
	case msgp.MapType:
		return appendTable(out, b)
	case msgp.StrType:
		text, rest, err := msgp.ReadStringZC(b)
		return resp.AppendBulk(out, text), rest, err
	default:
		out, rest, err = appendNumber(append(out, ':'), b)
		return append(out, '\r', '\n'), rest, err
	}
}

// appendTable converts a table that stands for a status, an error or a RESP3
// type, or that is an array with nulls in it.
func appendTable(out, b []byte) (reply, rest []byte, err error) {
	n, rest, err := msgp.ReadMapHeaderBytes(b)
	var items []resp.Reply
	for ; n > 0 && err == nil; n-- {
		var key []byte
		var value resp.Reply
		if msgp.NextType(rest) == msgp.StrType {
			key, rest, err = msgp.ReadStringZC(rest)
		} else {
			key, rest, err = appendNumber(nil, rest)
		}
		if err != nil {
			break
		}
		switch index, isIndex := resp.ParseInt(key); {
		case string(key) == "map" || string(key) == "set":
			value, rest, err = appendMembers(rest, string(key) == "map")
			return append(out, value...), rest, err
		case isIndex && index > 0:
			for int64(len(items)) < index {
				items = append(items, resp.Reply("_\r\n"))
			}
			items[index-1], rest, err = appendReply(nil, rest)
		case string(key) == "err":
			value, rest, err = msgp.ReadStringZC(rest)
			reply = resp.AppendError(nil, string(value))
		case reply == nil:
			reply, rest, err = appendReply(nil, rest)
		default:
			rest, err = msgp.Skip(rest)
		}
	}
	if reply != nil {
		return append(out, reply...), rest, err
	}
	out = resp.AppendArray(out, len(items))
	for _, item := range items {
		out = append(out, item...)
	}
	return out, rest, err
}

// appendMembers converts the inner table of a RESP3 map, or of a set.
func appendMembers(b []byte, isMap bool) (out, rest []byte, err error) {
	if msgp.NextType(b) != msgp.MapType {
		return appendReply(nil, b)
	}
	n, rest, err := msgp.ReadMapHeaderBytes(b)
	if out = resp.AppendArray(nil, int(n)); isMap {
		out[0] = '%'
	}
	for ; n > 0 && err == nil; n-- {
		if out, rest, err = appendReply(out, rest); err == nil && isMap {
			out, rest, err = appendReply(out, rest)
		} else if err == nil {
			rest, err = msgp.Skip(rest)
		}
	}
	return out, rest, err
}
