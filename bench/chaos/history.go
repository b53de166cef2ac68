package chaos

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/internal/resp"
)

// An outcome is what a client learned about its write.
type outcome string

const (
	acknowledged outcome = "acknowledged" // it took effect
	refused      outcome = "refused"      // it did not
	unknown      outcome = "unknown"      // it may have, at any time after it was sent
)

// An op is one write as its client saw it. Times count from the start of the run.
type op struct {
	Site     string        `json:"site"`
	Client   int           `json:"client"`
	Seq      int           `json:"seq"` // among that client's ops
	DB       int           `json:"db"`
	Queued   [][]string    `json:"queued,omitempty"` // from MULTI on, if Command is EXEC
	Command  []string      `json:"command"`
	Sent     time.Duration `json:"sent_ns"`
	Ended    time.Duration `json:"ended_ns"`
	Outcome  outcome       `json:"outcome"`
	Error    string        `json:"error,omitempty"`
	Received string        `json:"received,omitempty"` // the element that a pop returned

	effects     []effect
	conditional bool // a reply of 0 means that it had no effect
	pushes      element
	appends     element
	popsFrom    []testbed.Key
}

// An element is one of a list, or an entry of a stream.
type element struct {
	key  testbed.Key
	name string
}

// A cell is the unit that writes compete for.
type cell struct {
	key  testbed.Key
	part part
	name string // of a field or member
}

type part string

const (
	wholeKey     part = "key" // as the target of a removal, every cell of the key
	stringValue  part = "value"
	deadline     part = "deadline"
	hashField    part = "field"
	setMember    part = "member" // holds 1
	sortedMember part = "score"
)

// An effect is what a write does to one cell. Every cell holds a whole number.
type effect struct {
	cell   cell
	action action
	value  int64
}

type action int

const (
	put action = iota
	remove
	add // a positive amount
)

// A history is all ops of a run.
type history []*op

// clockSlack is how far apart two sites' writes must be for their timestamps to be in the same order.
// The sites share one machine's clock.
const clockSlack = 20 * time.Millisecond

// before reports whether o is certain to be ordered before the other op.
func (o *op) before(later *op) bool {
	switch {
	case o.Outcome != acknowledged:
		return false
	case o.Client == later.Client:
		return o.Seq < later.Seq
	case o.Site == later.Site:
		return o.Ended < later.Sent
	case later.Outcome == unknown:
		// It may have no timestamp. Its site's image then puts it before all that the site had not seen.
		return false
	default:
		return o.Ended+clockSlack < later.Sent
	}
}

func (o *op) appendCommands(b []byte) []byte {
	for _, command := range o.Queued {
		b = resp.AppendCommand(b, command...)
	}
	return resp.AppendCommand(b, o.Command...)
}

func (o *op) String() string {
	return fmt.Sprintf("%.24q by client %d at %s, %.3fs to %.3fs, %s",
		o.Command, o.Client, o.Site, o.Sent.Seconds(), o.Ended.Seconds(), o.Outcome)
}

func (c cell) String() string {
	if c.name == "" {
		return fmt.Sprintf("%s of %s", c.part, c.key)
	}
	return fmt.Sprintf("%s %q of %s", c.part, c.name, c.key)
}

func (h history) count(o outcome) (n int) {
	for _, op := range h {
		if op.Outcome == o {
			n++
		}
	}
	return n
}

func (h history) hasAcknowledged(site string) bool {
	return slices.ContainsFunc(h, func(o *op) bool { return o.Site == site && o.Outcome == acknowledged })
}

// save writes one line of JSON for each op.
func (h history) save(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	encoder := json.NewEncoder(buffered)
	for i := 0; i < len(h) && err == nil; i++ {
		err = encoder.Encode(h[i])
	}
	return errors.Join(err, buffered.Flush(), file.Close())
}
