package change

// Op is the kind of a change. The numbers are stored: add new ones at the end.
type Op uint8

const (
	// Mark notes that its author owes the other sites an image of the key.
	Mark Op = iota + 1
	// Ask notes that its author may hold the key incompletely. Value is a Grade.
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
)

var ops = [opEnd]struct {
	name   string
	effect Effect
	needs  Type
}{
	Mark:         {"mark", Notes, AnyType},
	Ask:          {"ask", Notes, AnyType},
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
}

func (o Op) String() string { return ops[o].name }

// Effect returns how o combines with other writes.
func (o Op) Effect() Effect { return ops[o].effect }

// Type returns the type of value that o works on.
func (o Op) Type() Type { return ops[o].needs }

// Grade says how far the author of an Ask distrusts its own copy.
type Grade uint8

const (
	// Doubtful is a copy that a crash may have left wrong.
	Doubtful Grade = iota + 1
	// Lost is a copy that is known to lack something.
	Lost
)
