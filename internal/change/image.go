package change

// The Value of an Image is logical, so that any version of a store can load it.
//
//	+------+------+------+-----+
//	| type | item | item | ... |
//	+------+------+------+-----+
//
// Items are strings: one for a string, members for a set, field and value for a
// hash, score and member for a sorted set. AnyType has one item, which is the
// store's own serialisation of a type that has no logical form.

// NewImage starts the Value of an image. Add items with AppendString.
func NewImage(t Type) []byte { return []byte{byte(t)} }

// ImageItems returns the type and items of an image that is not empty.
func ImageItems(value []byte) (Type, Decoder) { return Type(value[0]), Decoder{Rest: value[1:]} }
