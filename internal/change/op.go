package change

import "github.com/outrigger/outrigger/internal/clock"

// Op is the kind of a change. The numbers are stored: add new ones at the end.
type Op uint8

const (
	// Mark notes that its author owes the other sites an image of the key. A Mark or
	// Image with a Cell carries a write that no log has.
	Mark Op = iota + 1
	// Ask notes that its author may hold the key incompletely. Value is a Grade.
	// With a Cell, it only declines to answer another site's ask.
	Ask
	// Image is the key's whole value and deadline. An empty Value is no key.
	Image

	// Set replaces the key with a string and a deadline.
	Set
	// Del removes the key.
	Del
	// Expire sets the deadline, or removes it.
	Expire
	// SetValue replaces the value and keeps the deadline.
	SetValue
	// IncrBy and the rest do what the Redis command of that name does to one cell.
	IncrBy
	IncrByFloat
	Append
	// SetRange has its offset in Cell.
	SetRange
	HSet
	HDel
	HIncrBy
	HIncrByFloat
	SAdd
	SRem
	ZAdd
	ZRem
	ZAddGT
	ZAddLT
	// ZIncrBy is an increment that no order of addition can round differently.
	ZIncrBy
	ZIncrByFloat

	// Replace is a write by value: its Value is that of an image.
	Replace
	// HExpire sets or removes the deadline of a field.
	HExpire
	// GeoAdd has a longitude, a space and a latitude in Value.
	GeoAdd
	// SetBit has its offset in Cell.
	SetBit
	// PFAdd has no element if Cell is set.
	PFAdd
	LPush
	RPush
	// LPop and RPop remove the element in Cell that is nearest their end.
	LPop
	RPop
	// XAdd has the id in Cell, and the fields and values as strings in Value.
	XAdd
	// XRead delivers entries to the group in Cell. Value is the strings consumer
	// and NOACK or nothing, and then a guard for each entry.
	XRead
	// StringCommand and the next two have a Command in Value. A StreamCommand
	// with a guard in Cell runs only where the id names the same entry, and an XTRIM
	// MAXLEN with an id there removes only entries before it.
	StringCommand
	ListCommand
	StreamCommand
	// Publish and SPublish have the channel in Key.
	Publish
	SPublish
	// Claim is a Mark whose author holds a key that a writer lacked, and may have evicted.
	Claim

	opEnd
)

// Effect says how an Op combines with the other writes to its key.
type Effect uint8

const (
	// Notes are about a key and do not write it.
	Notes Effect = iota
	// Replaces overwrites the whole key and its deadline.
	Replaces
	// Times overwrites the deadline.
	Times
	// Overwrites sets one cell.
	Overwrites
	// Removes deletes one cell, and the key with its last cell.
	Removes
	// Commutes adds to one cell, and gives one result in any order with its own kind.
	Commutes
	// Ordered adds to one cell, with a result that depends on the order.
	Ordered
	// Messages are delivered and not stored.
	Messages
)

// Type is the type of value that an Op needs.
type Type uint8

// The numbers are stored in images.
const (
	AnyType Type = iota
	String
	Hash
	SetType
	SortedSet
	List
	StreamType
	// Bitmap is a string whose bits are its cells.
	Bitmap
	// TimedHash is, in an image, a hash with a deadline on some field.
	TimedHash
)

var ops = [opEnd]struct {
	name   string
	effect Effect
	needs  Type
}{
	Mark:         {"mark", Notes, AnyType},
	Ask:          {"ask", Notes, AnyType},
	Claim:        {"claim", Notes, AnyType},
	Image:        {"image", Notes, AnyType},
	Set:          {"set", Replaces, String},
	Del:          {"del", Replaces, AnyType},
	Expire:       {"expire", Times, AnyType},
	SetValue:     {"setvalue", Overwrites, String},
	IncrBy:       {"incrby", Commutes, String},
	IncrByFloat:  {"incrbyfloat", Ordered, String},
	Append:       {"append", Ordered, String},
	SetRange:     {"setrange", Ordered, String},
	HSet:         {"hset", Overwrites, Hash},
	HDel:         {"hdel", Removes, Hash},
	HIncrBy:      {"hincrby", Commutes, Hash},
	HIncrByFloat: {"hincrbyfloat", Ordered, Hash},
	SAdd:         {"sadd", Overwrites, SetType},
	SRem:         {"srem", Removes, SetType},
	ZAdd:         {"zadd", Overwrites, SortedSet},
	ZRem:         {"zrem", Removes, SortedSet},
	ZAddGT:       {"zaddgt", Commutes, SortedSet},
	ZAddLT:       {"zaddlt", Commutes, SortedSet},
	ZIncrBy:      {"zincrby", Commutes, SortedSet},
	ZIncrByFloat: {"zincrbyfloat", Ordered, SortedSet},

	Replace:       {"replace", Replaces, AnyType},
	HExpire:       {"hexpire", Commutes, Hash},
	GeoAdd:        {"geoadd", Overwrites, SortedSet},
	SetBit:        {"setbit", Overwrites, Bitmap},
	PFAdd:         {"pfadd", Commutes, String},
	LPush:         {"lpush", Ordered, List},
	RPush:         {"rpush", Ordered, List},
	LPop:          {"lpop", Ordered, List},
	RPop:          {"rpop", Ordered, List},
	XAdd:          {"xadd", Commutes, StreamType},
	XRead:         {"xread", Commutes, StreamType},
	StringCommand: {"string command", Ordered, String},
	ListCommand:   {"list command", Ordered, List},
	StreamCommand: {"stream command", Commutes, StreamType},
	Publish:       {"publish", Messages, AnyType},
	SPublish:      {"spublish", Messages, AnyType},
}

func (o Op) String() string { return ops[o].name }

// Effect returns how o combines with other writes.
func (o Op) Effect() Effect { return ops[o].effect }

// Type returns the type of value that o works on.
func (o Op) Type() Type { return ops[o].needs }

// Pushes reports whether o adds an element at an end of a list.
func (o Op) Pushes() bool { return o == LPush || o == RPush }

// Pops reports whether o takes an element from a list.
func (o Op) Pops() bool { return o == LPop || o == RPop }

// A Grade says how far the author of an Ask distrusts its own copy. If all sites
// ask, the lowest answers.
type Grade uint64

const (
	// Doubtful is a copy that a crash may have left wrong.
	Doubtful Grade = 1
	// Unlogged is a copy with a local write that no log has. The grades above it are the
	// times at which a store that evicts created a key, and so may have lost what came before.
	Unlogged Grade = 2
	// Evicted is no key, at a store that may have evicted it.
	Evicted Grade = 1 << 62
	// Lost is a copy that is known to lack something.
	Lost Grade = 1<<63 - 1
)

// RolledBack is the grade of a store that has gone back to a time. It is worse
// than Evicted, since it may hold what has been deleted.
func RolledBack(to clock.Time) Grade { return Lost - Grade(to.UnixMilli()) }
