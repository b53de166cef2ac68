package chaos

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/outrigger/outrigger/bench/testbed"
)

// A checker is one promise, with the damage that --plant does to show that it can fail.
type checker struct {
	name  string // as --plant takes it
	title string
	check func(*evidence) error
	plant plant
}

var checkers = []checker{
	{"lost", "none lost", noneAre(lost), plant{inStores: loseWrite}},
	{"doubled", "none doubled", noneAre(doubled), plant{inStores: repeatIncrement}},
	{"resurrected", "none resurrected", noneAre(resurrected), plant{inStores: undoRemoval}},
	{"invented", "none invented", noneAre(invented), plant{inStores: inventKey}},
	{"counters", "counters exact", noneAre(miscounted), plant{inStores: skewCounter}},
	{"lists", "lists exact", listsExact, plant{inStores: loseElement}},
	{"streams", "streams exact", streamsExact, plant{inStores: repeatEntry}},
	{"transfers", "transfers whole in the end", transfersWhole, plant{inStores: halveTransfer}},
	{"torn", "no transfer seen in part", func(e *evidence) error { return e.torn }, plant{underLoad: showHalfTransfer}},
	{"equal", "sites equal", sitesEqual, plant{inStores: changeOneSite}},
	{"progress", "progress after healing", func(e *evidence) error { return e.stall }, plant{inMesh: isolateForGood}},
}

// evidence is what the checkers judge.
type evidence struct {
	history  history
	stores   []string
	dumps    []testbed.Dump
	findings map[verdict][]finding
	stall    error // why the healed mesh made no progress
	torn     error // what the auditor saw
}

// A finding is a cell whose reading is not allowed.
type finding struct {
	store   string
	cell    cell
	reading reading
	account *account
}

// addStore judges every cell that the store holds, or that was ever written.
func (e *evidence) addStore(name string, dump testbed.Dump, l ledger) {
	e.stores, e.dumps = append(e.stores, name), append(e.dumps, dump)
	cells := readCells(dump)
	judge := func(c cell, a *account) {
		if v := a.judge(cells[c]); v != allowed {
			e.findings[v] = append(e.findings[v], finding{name, c, cells[c], a})
		}
	}
	for c, a := range l {
		judge(c, a)
	}
	for c := range cells {
		if l[c] == nil {
			judge(c, new(account))
		}
	}
}

func noneAre(v verdict) func(*evidence) error {
	return func(e *evidence) error {
		findings := e.findings[v]
		if len(findings) == 0 {
			return nil
		}
		slices.SortStableFunc(findings, func(a, b finding) int {
			return cmp.Or(cmp.Compare(a.cell.key.Name, b.cell.key.Name), cmp.Compare(a.cell.name, b.cell.name))
		})
		var b strings.Builder
		fmt.Fprintf(&b, "wrong cells, over all stores: %d", len(findings))
		for _, f := range findings[:min(len(findings), shownProblems)] {
			fmt.Fprintf(&b, "\n%s: %s is %s; %s", f.store, f.cell, f.reading, f.account.explain())
		}
		return errors.New(b.String())
	}
}

func sitesEqual(e *evidence) error {
	var errs []error
	for i := 1; i < len(e.dumps); i++ {
		if diff := forgetLocalIDs(e.dumps[0]).Diff(forgetLocalIDs(e.dumps[i])); len(diff) > 0 {
			errs = append(errs, fmt.Errorf("%s and %s: %s", e.stores[0], e.stores[i], diff))
		}
	}
	return errors.Join(errs...)
}

const shownProblems = 3

// problems counts what a checker finds, and keeps the first few.
type problems struct {
	count int
	shown []string
}

func (p *problems) add(format string, args ...any) {
	if p.count++; p.count <= shownProblems {
		p.shown = append(p.shown, fmt.Sprintf(format, args...))
	}
}

func (p *problems) err() error {
	if p.count == 0 {
		return nil
	}
	return fmt.Errorf("problems, over all stores: %d\n%s", p.count, strings.Join(p.shown, "\n"))
}
