package chaos

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/outrigger/outrigger/bench/testbed"
)

// A ledger is the history by cell, without the refused ops. It knows which final values the
// contract allows: those of some order of the writes that respects op.before, in which each
// write of unknown outcome ran once or not at all.
type ledger map[cell]*account

// An account is the writes to one cell.
type account struct {
	overwrites []write // puts and removals
	adds       []write
}

type write struct {
	*op
	action action
	value  int64
}

// A reading is a cell as a store holds it.
type reading struct {
	present bool
	value   int64
}

// garbled is the reading of a cell that holds no number. No write explains it.
var garbled = reading{true, math.MinInt64}

// A verdict says whether a reading is allowed, and if not, what went wrong.
type verdict int

const (
	allowed verdict = iota
	lost
	doubled
	resurrected
	miscounted
	invented
)

func newLedger(h history) ledger {
	l := ledger{}
	keyRemovals := map[testbed.Key][]write{}
	for _, o := range h {
		if o.Outcome == refused {
			continue
		}
		for _, e := range o.effects {
			w := write{o, e.action, e.value}
			if e.cell.part == wholeKey {
				keyRemovals[e.cell.key] = append(keyRemovals[e.cell.key], w)
				continue
			}
			a := cmp.Or(l[e.cell], new(account))
			if l[e.cell] = a; e.action == add {
				a.adds = append(a.adds, w)
			} else {
				a.overwrites = append(a.overwrites, w)
			}
		}
	}
	for c, a := range l {
		a.overwrites = append(a.overwrites, keyRemovals[c.key]...)
	}
	return l
}

// judge returns the verdict on a cell's reading.
func (a *account) judge(r reading) verdict {
	spans := a.spans()
	if slices.ContainsFunc(spans, func(s span) bool { return s.contains(r) }) {
		return allowed
	}
	switch {
	case len(a.adds) > 1:
		return miscounted
	case !r.present:
		return lost
	case len(a.adds) == 1 && r.value > a.adds[0].value && len(a.overwrites) == 0:
		return doubled
	case len(a.adds) == 1:
		return miscounted
	case !slices.ContainsFunc(a.overwrites, func(w write) bool { return w.action == put && w.value == r.value }):
		return invented
	case slices.ContainsFunc(spans, func(s span) bool { return s.mayBeAbsent }):
		return resurrected
	default:
		return lost // the write that should have replaced this value
	}
}

// certain reports whether all of the cell's writes were acknowledged.
func (a *account) certain() bool {
	isUnknown := func(w write) bool { return w.Outcome == unknown }
	return !slices.ContainsFunc(a.overwrites, isUnknown) && !slices.ContainsFunc(a.adds, isUnknown)
}

// A span is what a cell may hold if one particular overwrite came last.
type span struct {
	mayBeAbsent, mayBePresent bool
	least, most               int64
}

func (s span) contains(r reading) bool {
	if !r.present {
		return s.mayBeAbsent
	}
	return s.mayBePresent && s.least <= r.value && r.value <= s.most
}

// spans has one span for each overwrite that may have come last.
func (a *account) spans() []span {
	// A cell starts as if it had been removed before the run.
	start := write{op: &op{Client: -1, Ended: math.MinInt64, Sent: math.MinInt64, Outcome: acknowledged}, action: remove}
	var spans []span
	for _, base := range append([]write{start}, a.overwrites...) {
		replaces := func(w write) bool { return w.Outcome == acknowledged && base.before(w.op) }
		if !slices.ContainsFunc(a.overwrites, replaces) {
			spans = append(spans, a.spanAfter(base))
		}
	}
	return spans
}

func (a *account) spanAfter(base write) span {
	s := span{mayBeAbsent: base.action == remove, mayBePresent: base.action == put, least: base.value, most: base.value}
	for _, w := range a.adds {
		if w.before(base.op) {
			continue
		}
		s.mayBePresent = true
		s.most += w.value
		if w.Outcome == acknowledged && base.before(w.op) {
			s.mayBeAbsent = false
			s.least += w.value
		}
	}
	return s
}

// explain says what the cell may hold, and lists its last few writes.
func (a *account) explain() string {
	const shown = 6
	var options []string
	for _, s := range a.spans() {
		if s.mayBeAbsent {
			options = append(options, reading{}.String())
		}
		if s.mayBePresent && s.least == s.most {
			options = append(options, decimal(s.least))
		} else if s.mayBePresent {
			options = append(options, fmt.Sprintf("%d to %d", s.least, s.most))
		}
	}
	slices.Sort(options)
	writes := slices.SortedStableFunc(slices.Values(slices.Concat(a.overwrites, a.adds)),
		func(a, b write) int { return cmp.Compare(a.Sent, b.Sent) })

	var b strings.Builder
	fmt.Fprintf(&b, "%d writes allow: %.300s", len(writes), strings.Join(slices.Compact(options), ", "))
	for _, w := range writes[max(0, len(writes)-shown):] {
		fmt.Fprintf(&b, "\n  %s", w.op)
	}
	return b.String()
}

// readCells returns every cell that a store holds.
func readCells(dump testbed.Dump) map[cell]reading {
	cells := map[cell]reading{}
	for key, value := range dump {
		switch value.Type {
		case "string":
			if !strings.HasPrefix(key.Name, balances+":") { // which their receipts account for
				cells[cell{key, stringValue, ""}] = readNumber(value.Text)
			}
		case "hash", "set", "zset":
		case "list", "stream": // they have checkers of their own
		default:
			cells[cell{key, wholeKey, ""}] = garbled
		}
		for name, text := range value.Hash {
			cells[cell{key, hashField, name}] = readNumber(text)
		}
		for name := range value.Set {
			cells[cell{key, setMember, name}] = reading{true, 1}
		}
		for name, score := range value.ZSet {
			cells[cell{key, sortedMember, name}] = readNumber(strconv.FormatFloat(score, 'f', -1, 64))
		}
		if value.Deadline != 0 {
			cells[cell{key, deadline, ""}] = reading{true, value.Deadline}
		}
	}
	return cells
}

func readNumber(text string) reading {
	n, err := strconv.ParseInt(strings.TrimRight(text, padding), 10, 64)
	if err != nil {
		return garbled
	}
	return reading{true, n}
}

func (r reading) String() string {
	switch {
	case !r.present:
		return "absent"
	case r == garbled:
		return "not a number"
	default:
		return decimal(r.value)
	}
}
