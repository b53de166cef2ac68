package resp

import (
	"bytes"
	"iter"
	"slices"
)

// A Reply is one whole value, as a Scanner delimited it.
type Reply []byte

// Error is an error reply.
type Error string

func (e Error) Error() string { return string(e) }

// IsError reports whether r is an error.
func (r Reply) IsError() bool { return r[0] == '-' || r[0] == '!' }

// Err returns r as an Error, or nil if it is none.
func (r Reply) Err() error {
	if r.IsError() {
		return Error(r.Text())
	}
	return nil
}

// IsNull reports whether r is one of the null values.
func (r Reply) IsNull() bool { return r[0] == '_' || (r[0] == '$' || r[0] == '*') && r[1] == '-' }

// IsList reports whether r is an array, set, map or push that is not null.
func (r Reply) IsList() bool {
	return r[0] == '*' && r[1] != '-' || r[0] == '~' || r[0] == '%' || r[0] == '>'
}

// Text returns the content of a string, number or error.
func (r Reply) Text() []byte {
	switch {
	case r.IsNull():
		return nil
	case r[0] == '$' || r[0] == '!':
		return r[lineEnd(r, 0) : len(r)-2]
	case r[0] == '=':
		_, text, _ := bytes.Cut(r[lineEnd(r, 0):len(r)-2], []byte(":"))
		return text
	}
	return r[1:max(len(r)-2, 1)]
}

// Int returns the value of a number, or 0.
func (r Reply) Int() int64 {
	n, _ := ParseInt(r.Text())
	return n
}

// Items returns the elements of a list. A map gives keys and values in turn.
func (r Reply) Items() Items {
	if !r.IsList() {
		return nil
	}
	return Items(r[lineEnd(r, 0):])
}

// Items is whole replies, one after another.
type Items []byte

var null = Reply("_\r\n")

// Next takes the first reply. With none left it gives a null.
func (it *Items) Next() Reply {
	var s Scanner
	n, _ := s.Scan(*it)
	if n == 0 {
		*it = nil
		return null
	}
	r := Reply((*it)[:n])
	*it = (*it)[n:]
	return r
}

// All yields each reply.
func (it Items) All() iter.Seq[Reply] {
	return func(yield func(Reply) bool) {
		for more := true; more && len(it) > 0; {
			more = yield(it.Next())
		}
	}
}

// List returns the elements of a list.
func (r Reply) List() []Reply { return slices.Collect(r.Items().All()) }

// Field returns the value that follows a name in a map, or in a list of pairs.
func (r Reply) Field(name string) Reply {
	for it := r.Items(); len(it) > 0; {
		if key, value := it.Next(), it.Next(); string(key.Text()) == name {
			return value
		}
	}
	return null
}

// Leaves appends the text of every string and number in r, at any depth.
func (r Reply) Leaves(texts [][]byte) [][]byte {
	if !r.IsList() {
		if r.IsNull() {
			return texts
		}
		return append(texts, r.Text())
	}
	for it := r.Items(); len(it) > 0; {
		texts = it.Next().Leaves(texts)
	}
	return texts
}
