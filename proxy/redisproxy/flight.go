package redisproxy

import (
	"github.com/outrigger/outrigger/capture"
	"github.com/outrigger/outrigger/internal/redis/command"
	"github.com/outrigger/outrigger/internal/redis/script"
	"github.com/outrigger/outrigger/internal/resp"
)

const (
	// flightSize is the size past which a flight takes no more clients' commands until it has left.
	flightSize = 256 << 10
	// maxFlights is how many a lane may have at the store before reads wait.
	maxFlights = 4
)

// A flight is commands that go to the store in one write.
type flight struct {
	buf   []byte
	slots []slot
	// answered is how many slots have had their replies.
	answered int

	// number is set in a flight of writes.
	number uint64
	writes
	// bare has attempts outside MULTI, and checked some whose keys are to be read first.
	bare, checked bool
}

// writes is what must be known of some writes before they run.
type writes struct {
	intent capture.Intent
	// wipes are the commands that change whole databases.
	wipes []wipe
	// libraries says that a command may change function libraries.
	libraries bool
}

type wipe struct {
	// databases is nil for all of them.
	databases []uint32
	swaps     bool
}

// A slot is one command of a client, with the reads that the proxy put around it.
// Their replies come in this order: before, pre, the command's, post.
type slot struct {
	client  *client
	command *command.Command
	// raw is the command, if finish needs it.
	raw []byte
	// finish takes the replies. If nil, the command's goes to the client.
	finish func(*lane, *slot, replies)
	script *script.Script
	// refusal, if set, stands in for the command's reply.
	refusal string
	// end is where the slot's commands end in the flight.
	end               int
	before, pre, post int32
	// silent drops the reply. An attempt's is for its waiter.
	silent, attempt bool
	writes, checked bool
}

func (s *slot) count() int { return int(s.before + s.pre + 1 + s.post) }

// replies are those to one slot.
type replies struct {
	main              resp.Reply
	before, pre, post []resp.Reply
}

func (s *slot) split(all []resp.Reply) replies {
	at := s.before + s.pre
	r := replies{all[at], all[:s.before], all[s.before:at], all[at+1:]}
	if s.refusal != "" {
		r.main = resp.AppendError(nil, s.refusal)
	}
	return r
}

// add appends a slot. Its commands are those given, after any that are already in buf.
func (f *flight) add(s slot, commands ...[]byte) {
	for i, c := range commands {
		if f.buf = append(f.buf, c...); i == int(s.pre) && s.raw == nil {
			s.raw = f.buf[len(f.buf)-len(c):]
		}
	}
	s.end = len(f.buf)
	f.slots = append(f.slots, s)
}

// rewrite gives each slot the commands that edit returns for it, and drops it for nil.
func (f *flight) rewrite(edit func(s *slot, commands []byte) []byte) {
	old, slots, start := f.buf, f.slots, 0
	f.buf, f.slots = nil, nil
	for _, s := range slots {
		commands := edit(&s, old[start:s.end:s.end])
		if start = s.end; commands != nil {
			f.buf = append(f.buf, commands...)
			f.add(s)
		} else {
			s.client.pending--
		}
	}
}

func (p *Proxy) newFlight() *flight {
	if n := len(p.spareFlights); n > 0 {
		f := p.spareFlights[n-1]
		p.spareFlights = p.spareFlights[:n-1]
		return f
	}
	return &flight{}
}

func (p *Proxy) recycle(f *flight) {
	if len(p.spareFlights) < 2*maxFlights && cap(f.buf) <= 8*flightSize {
		clear(f.slots)
		f.intent.Reset()
		*f = flight{buf: f.buf[:0], slots: f.slots[:0], writes: writes{intent: f.intent}}
		p.spareFlights = append(p.spareFlights, f)
	}
}
