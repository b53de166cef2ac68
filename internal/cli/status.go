package cli

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/outrigger/outrigger/internal/admin"
)

type statusCommand struct {
	Admin string `default:"${admin}" help:"The admin port of any sidecar."`
	JSON  bool   `help:"Print the report as JSON."`
}

func (c *statusCommand) Run(ctx context.Context, p *Program) error {
	if err := checkDialAddress(c.Admin); err != nil {
		return badFlag("admin", c.Admin, err)
	}
	report, err := admin.FetchStatus(ctx, c.Admin)
	if err != nil {
		return badFlag("admin", c.Admin, err)
	}
	if c.JSON {
		encoder := json.NewEncoder(p.Stdout)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(report)
	} else {
		err = report.Print(p.Stdout)
	}
	if found := len(report.Findings()); err == nil && found > 0 {
		return problemsFound(found)
	}
	return err
}

type problemsFound int

func (n problemsFound) Error() string { return fmt.Sprintf("problems found: %d", int(n)) }
func (problemsFound) ExitCode() int   { return exitFinding }
