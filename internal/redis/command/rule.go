package command

import (
	"maps"
	"strings"

	"github.com/outrigger/outrigger/internal/resp"
)

// A Rule says how a write becomes changes.
type Rule struct {
	// Ships says, for the command reference, what reaches the other sites.
	Ships string
	// Creates is the index of a key that the command may create while writing only
	// part of it, or could damage if it had expired and been created anew.
	// That key's expiry is read first, if its database has deadlines.
	Creates int
	// Pre and Post are what must be read around the command to know its effect.
	Pre, Post *Probe
	// Wipes is set for a command that empties or swaps whole databases.
	Wipes func(db uint32, args [][]byte) []uint32
	// Blocks is set for a command that can wait for a key.
	Blocks *Blocking
	// Keyless says that the command changes something although it names no key.
	Keyless bool
	// MayRead says that a call which names no key to write is a read.
	MayRead bool

	// keys, if nil, come from the store.
	keys    Keys
	effects func(*Call)
}

// A Probe is a read that the sidecar adds beside a write. It is plain data,
// since both the proxy and the wrapper around scripts carry it out.
type Probe struct {
	Command string
	Form    Form
	// If Words are given, the read is made only when an argument from From on is one of them.
	From  int
	Words []string
	// Volatile reads are made only in a database that has deadlines.
	Volatile bool
}

// A Form is how a Probe's arguments follow from those of the write.
type Form uint8

const (
	// OfKey has the first key.
	OfKey Form = iota
	// OfArguments has all the write's arguments.
	OfArguments
	// OfFields has the first key, and the other arguments as its FIELDS.
	OfFields
	// OfFirstEntry has the range of a stream's first entry.
	OfFirstEntry
	// OfEachEntry is one read of a stream's entry for each argument from From on.
	OfEachEntry
	// OfStream has the word STREAM and the first key.
	OfStream
)

// Probes are spelled as Quiet does it.
const (
	// ReadExpiry gives a key's change.Expiry.
	ReadExpiry = "pEXPIRETIME"
	// ReadFieldExpiry gives that of hash fields.
	ReadFieldExpiry = "hPEXPIRETIME"
	readEntries     = "xRANGE"
	readStream      = "xINFO"
	readScores      = "zMSCORE"
	readByRank      = "zRANGE"
	readByScore     = "zRANGEBYSCORE"
	readByLex       = "zRANGEBYLEX"
)

// Quiet spells a command with only its first letter in lower case. That is how
// the sidecar's own reads are told from clients' commands in MONITOR.
func Quiet(name string) string { return strings.ToLower(name[:1]) + strings.ToUpper(name[1:]) }

// ProbeCommands lists the commands of the probes, with arguments that may follow a key.
var ProbeCommands = []struct {
	Name   string
	Sample []string
}{
	{ReadFieldExpiry, []string{"FIELDS", "1", "f"}}, {readEntries, []string{"-", "+"}}, {readScores, []string{"m"}},
	{readByRank, []string{"0", "0"}}, {readByScore, []string{"0", "0"}}, {readByLex, []string{"-", "+"}},
}

// WordsWithin bounds the arguments that are searched for a Probe's Words.
const WordsWithin = 10

// Applies reports whether a write needs the read.
func (p *Probe) Applies(args [][]byte) bool {
	return p != nil && (p.Words == nil || resp.Find(args[:min(len(args), WordsWithin)], p.From, p.Words...) > 0)
}

// Append appends the reads, and returns how many there are. expiry is the start
// of the store's command for ReadExpiry.
func (p *Probe) Append(b []byte, args [][]byte, expiry []byte) ([]byte, int) {
	start := func(n int) { b = resp.AppendBulk(resp.AppendBulk(resp.AppendArray(b, n), p.Command), args[1]) }
	switch p.Form {
	case OfKey:
		return resp.AppendBulk(append(b, expiry...), args[1]), 1
	case OfStream:
		return resp.AppendBulk(resp.AppendBulk(resp.AppendBulk(resp.AppendArray(b, 3), p.Command), "STREAM"), args[1]), 1
	case OfFirstEntry:
		start(6)
		return append(b, "$1\r\n-\r\n$1\r\n+\r\n$5\r\nCOUNT\r\n$1\r\n1\r\n"...), 1
	case OfEachEntry:
		for _, id := range args[p.From:] {
			start(4)
			b = resp.AppendBulk(resp.AppendBulk(b, id), id)
		}
		return b, len(args) - p.From
	case OfFields:
		start(len(args) + 2)
		b = resp.AppendBulkInt(resp.AppendBulk(b, "FIELDS"), int64(len(args)-2))
	case OfArguments:
		start(len(args))
	}
	for _, arg := range args[2:] {
		b = resp.AppendBulk(b, arg)
	}
	return b, 1
}

// A Blocking says how a command waits.
type Blocking struct {
	// Timeout returns the index of the timeout, or 0 if this call does not wait.
	Timeout func(args [][]byte) int
	// Keys are those that it waits for.
	Keys Keys
	// Stream says that the timeout is in milliseconds, after the word BLOCK.
	Stream bool
}

var rules = func() map[string]*Rule {
	all := map[string]*Rule{}
	for _, f := range families {
		maps.Copy(all, f.rules)
	}
	return all
}()

const (
	replicates = "it would replace the store's data, or take it, behind the sidecar's back; run it on the store itself"
	inCluster  = "it is for Redis Cluster's own use"
)

// refusals gives the reason for each command that cannot be replicated.
var refusals = map[string]string{
	"migrate":           "it moves keys to a server that the other sites cannot follow; use DUMP, RESTORE and DEL",
	"replicaof":         replicates,
	"slaveof":           replicates,
	"failover":          replicates,
	"psync":             "a replica must connect to the store itself, not to its sidecar",
	"sync":              "a replica must connect to the store itself, not to its sidecar",
	"replconf":          "a replica must connect to the store itself, not to its sidecar",
	"restore-asking":    inCluster,
	"trimslots":         inCluster,
	"cluster|flushslot": inCluster,
	"debug|populate":    "it creates keys without naming them",
	"debug|loadaof":     replicates,
	"debug|flushall":    "it deletes keys without naming them; use FLUSHALL",
	"script|debug":      "the debugger takes over the connection, and its writes cannot be captured",
}

// SetsDeadline reports whether the probe reads a deadline that its write sets.
func (p *Probe) SetsDeadline() bool { return p.Form == OfKey || p.Form == OfFields }

// HasOwnRule reports whether a write has a rule by name, and not just the one for all others.
func (c *Command) HasOwnRule() bool { return c.Rule != byValue }
