package demo

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/outrigger/outrigger/bench/testbed"
)

const (
	stepTimeout = time.Minute
	// quiet outlasts a round trip, and also paces the tour for its reader.
	quiet = 700 * time.Millisecond
)

// A stage performs the tour's steps. After the first error it does nothing more, so that the
// tour reads as a story.
type stage struct {
	mesh *testbed.Mesh
	out  io.Writer
	err  error
}

// A script is commands for one site, with their words separated by spaces.
type script struct {
	site     *testbed.Site
	commands []string
}

func (s *stage) do(ctx context.Context, step func(context.Context) error) {
	if s.err == nil {
		ctx, cancel := context.WithTimeout(ctx, stepTimeout)
		defer cancel()
		s.err = step(ctx)
	}
}

func (s *stage) say(text string) {
	if s.err == nil {
		fmt.Fprintf(s.out, "\n%s\n", text)
	}
}

// together runs the scripts at the same time, through their sites' sidecars.
func (s *stage) together(ctx context.Context, scripts ...script) {
	s.do(ctx, func(ctx context.Context) error {
		var sites errgroup.Group
		for _, script := range scripts {
			fmt.Fprintf(s.out, "   %s> %s\n", script.site.Name, strings.Join(script.commands, "; "))
			sites.Go(func() error { return script.run(ctx) })
		}
		return sites.Wait()
	})
}

func (s script) run(ctx context.Context) error {
	for _, command := range s.commands {
		var args []any
		for word := range strings.FieldsSeq(command) {
			args = append(args, word)
		}
		if err := s.site.Sidecar.Client.Do(ctx, args...).Err(); err != nil {
			return fmt.Errorf("%s at %s: %w", command, s.site.Name, err)
		}
	}
	return nil
}

// showOnceEqual waits for some sites to agree, and then prints what all of the stores hold.
func (s *stage) showOnceEqual(ctx context.Context, caption string, sites ...*testbed.Site) {
	s.do(ctx, func(ctx context.Context) error {
		if _, err := testbed.WaitQuiet(ctx, quiet, (&testbed.Mesh{Sites: sites}).Stores()...); err != nil {
			return err
		}
		s.say("   " + caption)
		return s.show(ctx)
	})
}

func (s *stage) show(ctx context.Context) error {
	keys := []string{"visits", "banner", "cart", "user:1"}
	table := tabwriter.NewWriter(s.out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "   \t%s\n", strings.Join(keys, "\t"))
	for _, site := range s.mesh.Sites {
		dump, err := site.Store.Dump(ctx)
		if err != nil {
			return err
		}
		fmt.Fprintf(table, "   %s", site.Name)
		for _, key := range keys {
			fmt.Fprintf(table, "\t%s", spell(dump.Get(key)))
		}
		fmt.Fprintln(table)
	}
	return table.Flush()
}

func spell(value testbed.Value) string {
	switch value.Type {
	case "":
		return "(none)"
	case "set":
		return strings.Join(slices.Sorted(maps.Keys(value.Set)), ",")
	case "hash":
		var pairs []string
		for _, field := range slices.Sorted(maps.Keys(value.Hash)) {
			pairs = append(pairs, field+"="+value.Hash[field])
		}
		return strings.Join(pairs, ",")
	default:
		return value.Text
	}
}
