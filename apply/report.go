package apply

import (
	"cmp"
	"fmt"
	"time"

	"github.com/outrigger/outrigger/internal/change"
)

// A Report is how applying stood a moment ago.
type Report struct {
	Connected bool
	// Problem is why nothing can be applied, or why the store is incomplete.
	Problem   string
	Sites     map[string]SiteReport
	Conflicts uint64
	Unsettled int
}

// A SiteReport is how applying stands with one other site.
type SiteReport struct {
	// Problem is why one of its streams cannot be applied.
	Problem string
	// Lag is the age of its oldest unapplied change, or how overdue its heartbeat is.
	Lag time.Duration
	// Acknowledged is how far it has applied this site's stream.
	Acknowledged change.Position
}

// Report returns the latest report.
func (a *Applier) Report() *Report { return a.report.Load() }

func (a *Applier) publish() {
	r := &Report{Connected: a.connected, Sites: map[string]SiteReport{}, Conflicts: a.window.Conflicts(), Unsettled: a.window.Unsettled()}
	r.Problem = cmp.Or(describe(a.problem), a.Memory.Incomplete)
	for _, u := range a.unreadable {
		r.Problem = cmp.Or(r.Problem, "a key cannot be settled: "+u.cause.Error())
	}
	for _, site := range a.Sites {
		s := SiteReport{Acknowledged: a.window.Acknowledged(site, a.own.Stream())}
		r.Problem = cmp.Or(r.Problem, a.unshipped(site))
		for _, c := range a.cursors {
			id := c.log.Stream()
			if id.Site != site {
				continue
			}
			if s.Problem = cmp.Or(s.Problem, describe(c.problem)); id != a.newest(site) {
				continue
			}
			if next, _ := c.peek(); next != nil {
				s.Lag = max(a.Wall().Sub(next.Time()), 0)
			} else if applied := a.window.Position(id).Time; applied != 0 {
				s.Lag = max(a.Wall().Sub(applied)-heartbeat, 0)
			}
		}
		r.Sites[site] = s
	}
	a.report.Store(r)
}

// unshipped describes the writes of earlier epochs that only this site's store has.
func (a *Applier) unshipped(site string) string {
	own := a.own.Stream()
	if site == own.Site || a.window.Acknowledged(site, own).Time == 0 {
		return ""
	}
	for _, c := range a.cursors {
		id := c.log.Stream()
		if had, here := a.window.Acknowledged(site, id).Seq, a.window.Position(id).Seq; id.Site == own.Site && had < here && c.supplies() < here {
			return fmt.Sprintf("it has %d changes that %s has not, and the log of them was lost", here-had, site)
		}
	}
	return ""
}

func describe(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func (a *Applier) acknowledged() {
	if a.Acknowledged == nil {
		return
	}
	counts := make([]uint64, 0, len(a.Sites))
	for _, site := range a.Sites {
		if site != a.own.Stream().Site {
			counts = append(counts, a.window.Acknowledged(site, a.own.Stream()).Seq)
		}
	}
	a.Acknowledged(counts)
}
