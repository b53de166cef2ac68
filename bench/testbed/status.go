package testbed

import (
	"context"
	"fmt"
	"strings"

	"github.com/outrigger/outrigger/internal/admin"
	"github.com/outrigger/outrigger/internal/status"
)

// Status is the sidecar's own report.
func (s *Sidecar) Status(ctx context.Context) (status.Report, error) {
	return admin.FetchStatus(ctx, s.AdminAddr)
}

// WaitLinked waits until every pair of sites has its own link up and no sidecar reports a problem.
func (m *Mesh) WaitLinked(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return m.waitHealthy(ctx, func(site *Site, report status.Report) error {
		for _, peer := range m.Peers(site) {
			if !report.Link(peer.Name).Up {
				return fmt.Errorf("no link to %s", peer.Name)
			}
		}
		return nil
	})
}

// WaitDrained waits until no sidecar reports a problem, a backlog or a key still to settle.
func (m *Mesh) WaitDrained(ctx context.Context) error {
	return m.waitHealthy(ctx, func(_ *Site, report status.Report) error {
		for _, replication := range report.Replications {
			if replication.Unsettled > 0 {
				return fmt.Errorf("%d keys are unsettled", replication.Unsettled)
			}
			for _, peer := range replication.Sites {
				if peer.Backlog > 0 {
					return fmt.Errorf("%s has not acknowledged %d changes", peer.Name, peer.Backlog)
				}
			}
		}
		return nil
	})
}

func (m *Mesh) waitHealthy(ctx context.Context, check func(*Site, status.Report) error) error {
	return Until(ctx, func() error {
		for _, site := range m.Sites {
			if err := site.Sidecar.CheckRunning(); err != nil {
				return GiveUp(err)
			}
			report, err := site.Sidecar.Status(ctx)
			if findings := report.Findings(); len(findings) > 0 {
				return fmt.Errorf("%s: %s", site.Name, strings.Join(findings, "; "))
			}
			if err == nil {
				err = check(site, report)
			}
			if err != nil {
				return fmt.Errorf("%s: %w", site.Name, err)
			}
		}
		return nil
	})
}
