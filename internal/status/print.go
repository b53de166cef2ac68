package status

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
)

// Print writes the report as tables for people to read.
func (r Report) Print(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(cells ...string) { _, _ = fmt.Fprintln(table, strings.Join(cells, "\t")) } // Flush reports a failure

	row("Site", r.Site+", outrigger "+r.Version)
	row("Store", strings.TrimSuffix(r.Store.Address+", "+strings.TrimSpace(r.Store.Product+" "+r.Store.Version), ", "))

	for _, rep := range r.Replications {
		row(fmt.Sprintf("\nReplication %s: %d conflicts, %d keys waiting to settle, %s of log",
			rep.Name, rep.Conflicts, rep.Unsettled, humanize.IBytes(uint64(rep.LogBytes))))
		row("SITE", "STATE", "ROUTE", "LAG", "BACKLOG")
		for _, s := range rep.Sites {
			row(s.Name, string(s.State), cmp.Or(s.Route, "-"), fmt.Sprintf("%.3fs", s.LagSeconds), count(s.Backlog))
		}
	}

	row()
	row("LINK", "STATE", "SENT", "RECEIVED", "CHANGES OUT", "CHANGES IN", "DUPLICATES")
	for _, l := range r.Links {
		state := "down"
		if l.Up {
			state = "up " + time.Since(l.Since).Round(time.Second).String()
		}
		row(l.Site, state, humanize.IBytes(l.BytesSent), humanize.IBytes(l.BytesReceived),
			count(l.ChangesSent), count(l.ChangesReceived), count(l.DuplicatesDropped))
	}

	row()
	row("MEMBER", "SITE", "ADDRESS")
	for _, m := range r.Members {
		row(m.Node, m.Site, m.Address)
	}

	if findings := r.Findings(); len(findings) > 0 {
		row("\nPROBLEMS\n" + strings.Join(findings, "\n"))
	}
	return table.Flush()
}

func count(n uint64) string { return humanize.Comma(int64(n)) }
