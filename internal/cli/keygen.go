package cli

import (
	"fmt"

	"github.com/outrigger/outrigger/internal/link"
)

type keygenCommand struct{}

func (keygenCommand) Run(p *Program) error {
	_, err := fmt.Fprintln(p.Stdout, link.NewKey().Text())
	return err
}
