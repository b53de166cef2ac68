package demo

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/outrigger/outrigger/bench/testbed"
)

const linkDelay = 40 * time.Millisecond

func giveTour(ctx context.Context, mesh *testbed.Mesh, out io.Writer) error {
	version, err := mesh.Sites[0].Store.Version(ctx)
	if err != nil {
		return err
	}
	mesh.SetDelay(linkDelay)
	fmt.Fprintf(out, "Three sites, %s apart, each an unmodified %s with an Outrigger sidecar.\n", linkDelay, version)
	fmt.Fprintln(out, "Writes go to the sidecars. Every table is read straight from the stores.")

	s := &stage{mesh: mesh, out: out}
	east, west, asia := mesh.Sites[0], mesh.Sites[1], mesh.Sites[2]
	s.do(ctx, mesh.WaitLinked)

	s.say("1. All three sites write the same keys at once.")
	s.together(ctx,
		script{east, []string{"INCRBY visits 100", "SET banner from-east", "HSET user:1 name Ada", "SADD cart book"}},
		script{west, []string{"INCRBY visits 20", "SET banner from-west", "HSET user:1 city Oslo", "SADD cart lamp"}},
		script{asia, []string{"INCRBY visits 3", "SET banner from-asia", "HSET user:1 plan team", "SADD cart tea"}},
	)
	s.showOnceEqual(ctx, "Increments add up, fields and members are all kept, and the latest SET wins:", mesh.Sites...)

	s.say("2. The link between east and west is cut.")
	mesh.Relay(east, west).Cut()
	s.together(ctx, script{east, []string{"SET banner by-way-of-asia"}})
	s.showOnceEqual(ctx, "The write still reaches west, through asia:", mesh.Sites...)

	s.say("3. West loses its other link too. Both sides go on taking writes.")
	mesh.Isolate(west)
	s.together(ctx,
		script{east, []string{"INCRBY visits 1000", "SREM cart lamp"}},
		script{west, []string{"INCRBY visits 5000", "SADD cart pen", "DEL banner"}},
	)
	s.showOnceEqual(ctx, "For now west differs:", east, asia)

	s.say("4. West's sidecar is killed with kill -9, before those writes have left the site.")
	west.Sidecar.Kill()
	s.together(ctx, script{asia, []string{"HSET user:1 city Kyoto"}})
	s.showOnceEqual(ctx, "The others carry on:", east, asia)

	s.say("5. The sidecar starts again and the links heal.")
	mesh.Heal()
	s.do(ctx, west.Sidecar.Start)
	s.do(ctx, mesh.WaitLinked)
	s.showOnceEqual(ctx, "West's writes come out of its log, and it catches up on the rest:", mesh.Sites...)
	return s.err
}
