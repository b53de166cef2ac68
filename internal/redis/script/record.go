package script

import (
	"bytes"
	"errors"
	"fmt"
	"net/url"

	"github.com/tinylib/msgp/msgp"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/redis/command"
	"github.com/outrigger/outrigger/internal/resp"
)

// marker stands on both sides of the record inside an error.
const marker = "~" + command.Internal + "~"

// A Reader takes apart the replies of wrapped scripts. The zero Reader is ready.
//
// A reply is a record, a list of a record and the script's result, or an error
// with a record in it. A record is one MessagePack array:
//
//	+--------+-------------------------------------------------------------+
//	| result | for each write: [0, pre, post] count, expiry, reply, args... |
//	+--------+-------------------------------------------------------------+
//
// In a fixed script, count is -1 less the index of the call, and there are no args.
// pre and post are lists of the replies to probes. false stands for what is absent.
type Reader struct {
	call        command.Call
	result, buf []byte
}

// A Run is one call of a script or function.
type Run struct {
	DB uint32
	// These are needed only for a script.
	Script     *Script
	Keys, Args [][]byte
}

// Unwrap splits the reply of a wrapped script into the record of its writes, and
// the reply that the script itself gave, which is valid until the next call. A
// reply of nil is a null. An error calls the script by its own name, not by wrapped.
func (r *Reader) Unwrap(whole resp.Reply, wrapped, own string) (record []byte, reply resp.Reply) {
	switch {
	case whole.IsError():
		return unwrapError(whole.Text(), wrapped, own)
	case whole.IsList():
		items := whole.Items()
		record = items.Next().Text()
		return record, resp.Reply(items)
	}
	record = whole.Text()
	_, rest, err := msgp.ReadArrayHeaderBytes(record)
	if err != nil || isAbsent(rest) {
		return record, nil
	}
	r.result, _, _ = appendReply(r.result[:0], rest) // Each reports a record that is unreadable
	return record, r.result
}

// CarriesRecord reports whether an error comes from a wrapped script that ran.
func CarriesRecord(err resp.Reply) bool { return bytes.Contains(err, []byte(marker)) }

func unwrapError(text []byte, wrapped, own string) (record []byte, reply resp.Reply) {
	if end := bytes.LastIndex(text, []byte(marker)); end > 0 {
		start := max(bytes.LastIndex(text[:end], []byte(marker)), 0)
		if fields := bytes.SplitN(text[min(start+len(marker), end):end], []byte(":"), 3); len(fields) == 3 {
			unescaped, _ := url.PathUnescape(string(fields[2])) // the wrapper escaped it
			record = []byte(unescaped)
			text = append(text[:start:start], text[end+len(marker):]...)
			for _, place := range []string{"user_script:%s.", "user_script:%s:", "user_script: %s:", "user_function:%s.", "user_function:%s:"} {
				text = bytes.ReplaceAll(text, fmt.Appendf(nil, place, fields[1]), fmt.Appendf(nil, place, fields[0]))
			}
		}
	}
	return record, resp.AppendError(nil, string(bytes.ReplaceAll(text, []byte(wrapped), []byte(own))))
}

// Each calls visit with every write in the record of a run.
func (r *Reader) Each(record []byte, commands *command.Table, run Run, visit func(*command.Call)) error {
	if len(record) == 0 {
		return nil
	}
	_, rest, err := msgp.ReadArrayHeaderBytes(record)
	if err == nil {
		rest, err = msgp.Skip(rest)
	}
	for c := &r.call; len(rest) > 0 && err == nil; {
		if rest, err = r.readCall(rest, &run); err != nil {
			break
		}
		if c.Command == nil || !c.Command.Is(c.Args) {
			c.Command = commands.Lookup(c.Args)
		}
		switch {
		case c.Command == nil:
		case c.Command.Name == "select":
			selected, _ := resp.ParseInt(c.Args[1])
			run.DB = uint32(selected)
		case c.Command.Kind == command.Write:
			c.DB = run.DB
			visit(c)
		}
	}
	if err != nil {
		return fmt.Errorf("a script's record of its writes is unreadable: %w", err)
	}
	return nil
}

func (r *Reader) readCall(b []byte, run *Run) (rest []byte, err error) {
	c := &r.call
	if r.buf = r.buf[:0]; cap(r.buf) > 1<<20 || cap(c.Args) > 4096 {
		r.buf, c.Args = nil, nil
	}
	c.Args, c.Pre, c.Post, c.Before = c.Args[:0], c.Pre[:0], c.Post[:0], change.None
	count, rest, err := msgp.ReadIntBytes(b)
	if err == nil && count == 0 {
		if c.Pre, rest, err = r.readProbes(c.Pre, rest); err == nil {
			c.Post, rest, err = r.readProbes(c.Post, rest)
		}
		if err == nil {
			count, rest, err = msgp.ReadIntBytes(rest)
		}
	}
	known := count > 0
	if i := -1 - count; i >= 0 && run.Script != nil && i < len(run.Script.calls) {
		c.Args, known = run.Script.calls[i].appendArgs(c.Args, run.Keys, run.Args)
	}
	if err != nil || !known {
		return nil, errors.Join(errors.New("a write lacks its arguments"), err)
	}
	before, rest, err := r.readReply(rest)
	if err != nil {
		return nil, err
	}
	if before[0] == ':' {
		c.Before = change.Expiry(before.Int())
	}
	for c.Reply, rest, err = r.readReply(rest); len(c.Args) < count && err == nil; {
		var arg []byte
		if msgp.NextType(rest) == msgp.StrType {
			arg, rest, err = msgp.ReadStringZC(rest)
		} else {
			start := len(r.buf)
			r.buf, rest, err = appendNumber(r.buf, rest)
			arg = r.buf[start:]
		}
		c.Args = append(c.Args, arg)
	}
	return rest, err
}

func (r *Reader) readReply(b []byte) (reply resp.Reply, rest []byte, err error) {
	start := len(r.buf)
	r.buf, rest, err = appendReply(r.buf, b)
	return r.buf[start:], rest, err
}

func (r *Reader) readProbes(replies []resp.Reply, b []byte) (all []resp.Reply, rest []byte, err error) {
	list, rest, err := r.readReply(b)
	if err != nil {
		return nil, nil, err
	}
	for items := list.Items(); len(items) > 0; {
		replies = append(replies, items.Next())
	}
	return replies, rest, nil
}
