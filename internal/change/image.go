package change

import "slices"

// The Value of an Image is logical, so that any version of a store can load it.
//
//	+------+------+------+-----+
//	| type | item | item | ... |
//	+------+------+------+-----+
//
// Items are strings: one for a string, the elements of a list or set, field and
// value for a hash (and then the deadline, in a timed one), score and member for
// a sorted set, and for a stream the Commands that build it. AnyType has one
// item, the store's own serialisation of a type that has no logical form.

// NewImage starts the Value of an image. Add items with AppendString.
func NewImage(t Type) []byte { return []byte{byte(t)} }

// ImageItems returns the type and items of an image that is not empty.
func ImageItems(value []byte) (Type, Decoder) { return Type(value[0]), Decoder{Rest: value[1:]} }

// A Command is a store's command with its key left out, so that it can run on a
// key of any name: a byte for the key's place, then the other arguments as strings.
type Command []byte

// NewCommand encodes a command whose key is at an index, which args leaves out.
func NewCommand(keyAt int, words ...string) Command {
	c := Command{byte(keyAt)}
	for _, w := range words {
		c = AppendString(c, w)
	}
	return c
}

// With appends arguments.
func (c Command) With(args ...[]byte) Command {
	for _, a := range args {
		c = AppendString(c, a)
	}
	return c
}

// Args appends the command's arguments, with the key in its place, to args.
func (c Command) Args(args [][]byte, key []byte) [][]byte {
	if len(c) == 0 {
		return args
	}
	at := len(args) + int(c[0])
	args = Strings(args, c[1:])
	return slices.Insert(args, min(at, len(args)), key)
}

// Strings appends each string in b to list.
func Strings(list [][]byte, b []byte) [][]byte {
	for d := (Decoder{Rest: b}); len(d.Rest) > 0; {
		list = append(list, d.String())
	}
	return list
}
