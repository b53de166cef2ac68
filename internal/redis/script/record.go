package script

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strconv"

	"github.com/tinylib/msgp/msgp"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/redis/command"
	"github.com/outrigger/outrigger/internal/resp"
)

// marker stands on both sides of the record inside an error.
const marker = "~" + command.Internal + "~"

// Unwrap splits the reply of a wrapped script into the record of its writes, and
// the reply that the script itself gave. A reply of nil is a null. An error calls
// the script by its own name, not by wrapped.
func Unwrap(r resp.Reply, wrapped, own string) (record []byte, reply resp.Reply) {
	if !r.IsError() {
		items := r.Items()
		if record = items.Next().Text(); len(items) == 0 {
			return record, nil
		}
		return record, resp.Reply(items)
	}
	text := r.Text()
	if end := bytes.LastIndex(text, []byte(marker)); end > 0 {
		start := max(bytes.LastIndex(text[:end], []byte(marker)), 0)
		if fields := bytes.Split(text[min(start+len(marker), end):end], []byte(":")); len(fields) == 3 {
			record, _ = hex.DecodeString(string(fields[2]))
			text = append(text[:start:start], text[end+len(marker):]...)
			for _, chunk := range []string{"user_script:", "user_function:"} {
				for _, after := range []string{".", ":"} {
					text = bytes.ReplaceAll(text, []byte(chunk+string(fields[1])+after), []byte(chunk+string(fields[0])+after))
				}
			}
		}
	}
	return record, resp.AppendError(nil, string(bytes.ReplaceAll(text, []byte(wrapped), []byte(own))))
}

// A Reader turns records into calls. The zero Reader is ready.
//
// A record is MessagePack: for each call its number of arguments, then
// [index of a key, its expiry], the replies to the Pre probes, its own reply and
// the replies to the Post probes (false where there are none), then the arguments.
type Reader struct {
	call command.Call
	buf  []byte
}

// Each calls visit with every write in a record, of a script that began in a database.
func (r *Reader) Each(record []byte, commands *command.Table, db uint32, visit func(*command.Call)) error {
	for c := &r.call; len(record) > 0; {
		n, rest, err := msgp.ReadIntBytes(record)
		var parts [4]resp.Reply
		if r.buf = r.buf[:0]; cap(r.buf) > 1<<20 {
			r.buf = nil
		}
		for i := 0; i < len(parts) && err == nil; i++ {
			start := len(r.buf)
			r.buf, rest, err = appendReply(r.buf, rest)
			parts[i] = r.buf[start:]
		}
		for c.Args = c.Args[:0]; len(c.Args) < n && err == nil; {
			var arg []byte
			arg, rest, err = readText(rest)
			c.Args = append(c.Args, arg)
		}
		if record = rest; err != nil || n < 1 {
			return fmt.Errorf("a script's record of its writes is unreadable: %w", err)
		}
		if c.Command == nil || !c.Command.Is(c.Args) {
			c.Command = commands.Lookup(c.Args)
		}
		switch {
		case c.Command == nil:
		case c.Command.Name == "select":
			selected, _ := resp.ParseInt(c.Args[1])
			db = uint32(selected)
		case c.Command.Kind == command.Write:
			c.DB, c.Pre, c.Reply, c.Post, c.Before = db, parts[1].List(), parts[2], parts[3].List(), change.None
			if before := parts[0].Items(); int(before.Next().Int()) == c.Command.Rule.Creates {
				c.Before = change.Expiry(before.Next().Int())
			}
			visit(c)
		}
	}
	return nil
}

func readText(b []byte) (text, rest []byte, err error) {
	if msgp.NextType(b) == msgp.StrType {
		return msgp.ReadStringZC(b)
	}
	var number msgp.Number
	if rest, err = number.UnmarshalMsg(b); err != nil {
		return nil, nil, err
	}
	if f, isFloat := number.Float(); isFloat {
		return strconv.AppendFloat(nil, f, 'g', 17, 64), rest, nil
	}
	return []byte(number.String()), rest, nil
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
		text, rest, err := readText(b)
		return resp.AppendBulk(out, text), rest, err
	default:
		text, rest, err := readText(b)
		return append(append(append(out, ':'), text...), '\r', '\n'), rest, err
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
		if key, rest, err = readText(rest); err != nil {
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
			reply = []byte("-ERR\r\n")
			rest, err = msgp.Skip(rest)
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
