package node

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/outrigger/outrigger/internal/status"
)

// Ready implements admin.Sidecar.
func (n *node) Ready() error {
	if report := n.applier.Report(); !report.Connected {
		return errors.New(cmp.Or(report.Problem, "the store has yet to be reached"))
	}
	if !n.serving.Load() {
		return errors.New("the client port is not serving")
	}
	return nil
}

// Status implements admin.Sidecar.
func (n *node) Status() status.Report {
	applying := n.applier.Report()
	r := status.Report{Site: n.Site, Version: n.Version, Store: status.Store{Address: n.server.Address(), Problem: applying.Problem}}
	if facts := n.server.Facts(); facts != nil {
		r.Store.Product, r.Store.Version = facts.Product, facts.Version
	}
	if skipped := n.store.Skipped(); skipped != nil && r.Store.Problem == "" {
		r.Store.Problem = fmt.Sprintf("it could not take %d changes; the last was %s", skipped.Count, skipped.Last)
	}
	if n.data.own.Size() >= n.share && r.Store.Problem == "" {
		r.Store.Problem = "writes are refused: the log has filled its share of --max-log-size"
	}
	if m := n.mesh.Load(); m != nil {
		r.Mesh = m.Status()
	}
	health := status.Replication{Name: replication, Conflicts: applying.Conflicts, Unsettled: applying.Unsettled}
	for _, l := range n.data.logs.Logs() {
		health.LogBytes += l.Size()
	}
	written := n.data.own.Tail().Seq
	for _, name := range n.Sites {
		if name == n.Site {
			continue
		}
		known := applying.Sites[name]
		site := status.Site{
			Name: name, State: status.Replicating, Cause: known.Problem, Route: r.RouteFrom(replication, name),
			LagSeconds: known.Lag.Seconds(), Backlog: written - min(known.Acknowledged.Seq, written),
		}
		if site.Cause != "" {
			site.State = status.Failed
		} else if site.Route == "" {
			site.State = status.Disconnected
		}
		health.Sites = append(health.Sites, site)
	}
	r.Replications = []status.Replication{health}
	return r
}

func (n *node) statusLines() []string {
	var text strings.Builder
	_ = n.Status().Print(&text) // a Builder never fails
	return strings.Split(strings.TrimSpace(text.String()), "\n")
}
