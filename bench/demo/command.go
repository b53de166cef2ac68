// Package demo is a guided tour of three real sites on this machine.
package demo

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"text/tabwriter"

	"github.com/outrigger/outrigger/bench/testbed"
)

// Command is `outrigger demo`.
type Command struct {
	Exit     bool   `help:"Exit after the tour instead of leaving the sites up until Ctrl-C."`
	StoreBin string `help:"Redis or Valkey server to run. Default: the one on PATH." placeholder:"FILE"`
}

// Run gives the tour and cleans up. Ctrl-C, at any point, is a normal way to end it.
func (c *Command) Run(ctx context.Context) error {
	if err := c.run(ctx, os.Stdout); ctx.Err() == nil {
		return err
	}
	return nil
}

func (c *Command) run(ctx context.Context, out io.Writer) error {
	binary, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "outrigger-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	mesh, err := testbed.StartMesh(ctx, testbed.MeshOptions{
		Binary: binary, Dir: dir, Sites: testbed.SiteNames(3), Relays: true,
		Store: testbed.StoreOptions{Binary: c.StoreBin},
	})
	if err != nil {
		return err
	}
	defer mesh.Close()

	if err := giveTour(ctx, mesh, out); err != nil {
		return err
	}
	if err := printPorts(mesh, out); err != nil || c.Exit {
		return err
	}
	fmt.Fprintf(out, "\nThe sites stay up, with their logs in %s. Ctrl-C stops them and removes it.\n", dir)
	<-ctx.Done()
	return nil
}

func printPorts(mesh *testbed.Mesh, out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "\nSite\tWrite and read here\tSee how it is doing\tIts plain store (don't write here)")
	for _, site := range mesh.Sites {
		fmt.Fprintf(table, "%s\tredis-cli -p %s\t%s status --admin %s\tredis-cli -p %s\n",
			site.Name, port(site.Sidecar.Addr), os.Args[0], site.Sidecar.AdminAddr, port(site.Store.Addr))
	}
	return table.Flush()
}

func port(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}
