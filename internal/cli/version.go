package cli

import (
	"fmt"
	"runtime"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/wire"
)

type versionCommand struct{}

func (versionCommand) Run(p *Program) error {
	_, err := fmt.Fprintf(p.Stdout, "outrigger %s (%s, %s/%s)\nlog format %d\nwire format %d\n",
		p.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH, change.Format, wire.Version)
	return err
}
