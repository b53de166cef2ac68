package chaos

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/outrigger/outrigger/bench/testbed"
)

// The checkers see only the final data, so a later write to a cell would hide the loss of an earlier
// one. Hence most cells are written for a moment and never again: private cells by one client in one
// pipeline, and shared keys by all clients during one generation.
const (
	generation   = 250 * time.Millisecond
	sharedCells  = 4 // of one kind, in one generation
	maxPadding   = 200
	padding      = "."
	shortExpiry  = 100 * time.Millisecond
	farExpiry    = 30 * 24 * time.Hour
	maxIncrement = 1000 // so that a lost and a doubled increment seldom cancel out
)

// A kind is a data type, as the commands that write one cell of it.
type kind struct {
	name             string
	part             part
	put, remove, add string
}

var (
	stringKind = kind{"string", stringValue, "SET", "DEL", "INCRBY"}
	hashKind   = kind{"hash", hashField, "HSET", "HDEL", "HINCRBY"}
	sortedKind = kind{"zset", sortedMember, "ZADD", "ZREM", "ZINCRBY"}
	setKind    = kind{"set", setMember, "SADD", "SREM", ""}

	allKinds     = []kind{stringKind, hashKind, sortedKind, setKind}
	counterKinds = allKinds[:3]
)

// A move adds a few related ops to a client's next pipeline. Each is equally likely.
type move func(*writer)

var consumerMoves = []move{(*writer).consume}

var writerMoves = []move{
	(*writer).writePrivate,
	(*writer).overwritePrivate,
	(*writer).removePrivate,
	(*writer).incrementOnce,
	(*writer).incrementShared,
	(*writer).incrementForever,
	(*writer).contest,
	(*writer).contestCounter,
	(*writer).changeExpiry,
	(*writer).rename,
	(*writer).useQueue,
	(*writer).feedConsumers,
	(*writer).addEntry,
	(*writer).transferByTransaction,
	(*writer).transferByScript,
}

// A writer makes one client's ops.
type writer struct {
	site   string
	client int
	db     int
	random *rand.Rand
	began  time.Time
	moves  []move

	seq     int
	pending []*op
}

// batch returns the pending ops, after making them at least n.
func (w *writer) batch(n int) []*op {
	for len(w.pending) < n {
		pick(w.random, w.moves)(w)
	}
	ops := w.pending
	w.pending = nil
	return ops
}

func (w *writer) writePrivate() {
	k := pick(w.random, allKinds)
	w.put(k, w.privateCell(k), w.randomPadding())
}

func (w *writer) overwritePrivate() {
	k := pick(w.random, allKinds)
	c := w.privateCell(k)
	w.put(k, c, w.randomPadding())
	if w.oneIn(2) {
		w.remove(k, c)
	}
	w.put(k, c, w.randomPadding())
}

func (w *writer) removePrivate() {
	k := pick(w.random, allKinds)
	c := w.privateCell(k)
	w.put(k, c, "")
	w.remove(k, c)
}

func (w *writer) incrementOnce() {
	k := pick(w.random, counterKinds)
	w.add(k, w.privateCell(k))
}

func (w *writer) incrementShared() {
	k := pick(w.random, counterKinds)
	w.add(k, w.sharedCell(k, "counter", w.generation()))
}

// incrementForever writes counters that are never quiet while the run lasts.
func (w *writer) incrementForever() {
	k := pick(w.random, counterKinds)
	w.add(k, w.sharedCell(k, "total", 0))
}

// contest races all sites for a few cells, and now and then deletes one that was written long ago.
func (w *writer) contest() {
	k := pick(w.random, allKinds)
	c := w.sharedCell(k, "contested", w.generation())
	switch {
	case w.oneIn(20):
		w.remove(k, w.sharedCell(k, "contested", w.random.IntN(w.generation()+1)))
	case w.oneIn(10):
		w.deleteKey(c.key)
	case w.oneIn(3):
		w.remove(k, c)
	default:
		w.put(k, c, w.randomPadding())
	}
}

// contestCounter races increments with the writes that reset them.
func (w *writer) contestCounter() {
	k := pick(w.random, counterKinds)
	c := w.sharedCell(k, "reset", w.generation())
	switch {
	case w.oneIn(20):
		w.deleteKey(c.key)
	case w.oneIn(5):
		w.put(k, c, "")
	default:
		w.add(k, c)
	}
}

func (w *writer) changeExpiry() {
	c := w.privateCell(stringKind)
	if w.oneIn(4) {
		// It will have expired before the checkers look.
		w.emit([]string{"SET", c.key.Name, "0", "PX", decimal(shortExpiry.Milliseconds())}, effect{cell: c, action: remove})
		return
	}
	expiry := cell{key: c.key, part: deadline}
	value, at := w.uniqueValue(), w.farDeadline()
	w.emit([]string{"SET", c.key.Name, decimal(value), "PXAT", decimal(at)}, effect{c, put, value}, effect{expiry, put, at})
	switch w.random.IntN(4) {
	case 0:
		at = w.farDeadline()
		w.emit([]string{"PEXPIREAT", c.key.Name, decimal(at)}, effect{expiry, put, at}).conditional = true
	case 1:
		w.emit([]string{"PERSIST", c.key.Name}, effect{cell: expiry, action: remove}).conditional = true
	case 2:
		w.put(stringKind, c, "")
	}
}

// rename is a write that ships by value. It replaces a private string, or one that all sites contest.
func (w *writer) rename() {
	from, value := w.privateCell(stringKind), w.uniqueValue()
	w.put(stringKind, from, w.randomPadding())
	to := w.privateCell(stringKind)
	if w.oneIn(2) {
		to = w.sharedCell(stringKind, "contested", w.generation())
	}
	w.emit([]string{"RENAME", from.key.Name, to.key.Name}, removal(from.key), effect{to, put, value})
}

// privateCell is new, and no other client writes it. A collection holds those of all clients.
func (w *writer) privateCell(k kind) cell {
	return w.cell(k, "private", w.generation(), w.uniqueName())
}

func (w *writer) sharedCell(k kind, family string, generation int) cell {
	return w.cell(k, family, generation, strconv.Itoa(w.random.IntN(sharedCells)))
}

func (w *writer) cell(k kind, family string, generation int, name string) cell {
	key := w.key(family+":"+k.name, generation)
	if k.part == stringValue {
		key.Name, name = key.Name+":"+name, ""
	}
	return cell{key, k.part, name}
}

func (w *writer) key(family string, generation int) testbed.Key {
	return testbed.Key{DB: w.db, Name: fmt.Sprintf("%s:%d", family, generation)}
}

func (w *writer) put(k kind, c cell, pad string) {
	value := w.uniqueValue()
	if k.part == setMember {
		value = 1
	}
	o := w.emit(command(k.put, c, decimal(value), pad), effect{c, put, value})
	if k.part == stringValue {
		o.effects = append(o.effects, effect{cell: cell{key: c.key, part: deadline}, action: remove})
	}
}

func (w *writer) remove(k kind, c cell) {
	if k.part == stringValue {
		w.deleteKey(c.key)
		return
	}
	w.emit([]string{k.remove, c.key.Name, c.name}, effect{cell: c, action: remove})
}

func (w *writer) add(k kind, c cell) {
	amount := 1 + w.random.Int64N(maxIncrement)
	w.emit(command(k.add, c, decimal(amount), ""), effect{c, add, amount})
}

func (w *writer) deleteKey(key testbed.Key) { w.emit([]string{"DEL", key.Name}, removal(key)) }

func removal(key testbed.Key) effect {
	return effect{cell: cell{key: key, part: wholeKey}, action: remove}
}

// command spells a write of a number to a cell. Only strings and hash fields can take the padding.
func command(name string, c cell, number, pad string) []string {
	switch c.part {
	case stringValue:
		return []string{name, c.key.Name, number + pad}
	case hashField:
		return []string{name, c.key.Name, c.name, number + pad}
	case sortedMember:
		return []string{name, c.key.Name, number, c.name}
	default:
		return []string{name, c.key.Name, c.name}
	}
}

func (w *writer) emit(command []string, effects ...effect) *op {
	o := &op{Site: w.site, Client: w.client, Seq: w.seq, DB: w.db, Command: command, effects: effects}
	w.seq++
	w.pending = append(w.pending, o)
	return o
}

// uniqueValue names the next op. Values lie further apart than increments can carry them, and
// stay below 2^53 so that a score holds them exactly.
func (w *writer) uniqueValue() int64 {
	const spacing = 1_000_000
	return (int64(w.seq+1)*maxClients + int64(w.client)) * spacing
}

func (w *writer) farDeadline() int64    { return w.began.Add(farExpiry).UnixMilli() + int64(w.seq) }
func (w *writer) generation() int       { return generationSince(w.began) }
func (w *writer) uniqueName() string    { return fmt.Sprintf("%d-%d", w.client, w.seq) }
func (w *writer) oneIn(n int) bool      { return w.random.IntN(n) == 0 }
func (w *writer) randomPadding() string { return strings.Repeat(padding, w.random.IntN(maxPadding)) }

func generationSince(began time.Time) int { return int(time.Since(began) / generation) }

func decimal(n int64) string { return strconv.FormatInt(n, 10) }

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }
