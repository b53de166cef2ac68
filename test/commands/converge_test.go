package commands

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
)

// differences compares the sites. Streams that several have written are the
// contract's exception, so of those only the type and deadline count.
func differences(t *testing.T, mesh *testbed.Mesh) (diff testbed.Diff) {
	t.Helper()
	var first testbed.Dump
	for _, store := range mesh.Stores() {
		dump := testbedtest.Dump(t, store)
		for key, value := range dump {
			if value.Type == "stream" {
				dump[key] = testbed.Value{Type: value.Type, Deadline: value.Deadline}
			}
		}
		if first == nil {
			first = dump
		}
		diff = append(diff, first.Diff(dump)...)
	}
	return diff
}

// settle waits until all writes and images have been applied everywhere.
func settle(t *testing.T, mesh *testbed.Mesh) {
	t.Helper()
	for _, site := range mesh.Sites {
		arrive(t, mesh, site)
	}
	require.NoError(t, mesh.WaitDrained(testbedtest.Context(t)))
}

// manyWriters sends random pipelines to every site at once, and lets them converge after each burst.
func manyWriters(t *testing.T, mesh *testbed.Mesh, generators []*generator) {
	t.Helper()
	const burst = 50
	mesh.SetDelay(10 * time.Millisecond)
	for range max(*rounds/burst/2, 1) {
		var h history
		var mu sync.Mutex
		var writers sync.WaitGroup
		var failure error
		for i, site := range mesh.Sites {
			c, ctx := dial(t, site.Sidecar.Addr), testbedtest.Context(t)
			writers.Go(func() {
				for range burst {
					requests := generators[i].pipeline()
					replies, err := c.try(ctx, requests...)
					mu.Lock()
					if failure = errors.Join(failure, err); err == nil {
						h.add(site.Name, requests, replies)
					}
					mu.Unlock()
				}
			})
		}
		writers.Wait()
		require.NoError(t, failure)
		// A status may be from just before a key was marked, so one quiet round proves nothing.
		var diff testbed.Diff
		for range 5 {
			settle(t, mesh)
			if diff = differences(t, mesh); len(diff) == 0 {
				break
			}
		}
		h.requireNone(t, "the sites did not converge", diff)
	}
}

func TestManyWritersConverge(t *testing.T) {
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		t.Parallel()
		eachSeed(t, func(t *testing.T, seed uint64) {
			for _, sites := range []int{2, 3} {
				t.Run(fmt.Sprint(sites, "sites"), func(t *testing.T) {
					options := randomOptions(store)
					options.Relays = true
					scratch := testbedtest.Store(t, store)
					var generators []*generator
					for i := range sites {
						generators = append(generators, newGenerator(t, seed<<8|uint64(sites<<4|i), scratch, tableOf(t, scratch)))
					}
					manyWriters(t, linked(t, sites, options), generators)
				})
			}
		})
	})
}

// portable keeps to what any two of the stores can do alike.
func portable(r request) request {
	newer := []string{"KEEPREF", "DELREF", "ACKED", "IDMP", "IDMPAUTO", "CLAIM"}
	if slices.ContainsFunc(r, func(arg string) bool { return slices.Contains(newer, strings.ToUpper(arg)) }) {
		return nil
	}
	return r
}

// TestFlavoursReplicateToEachOther pairs each server with the next and with the one before.
func TestFlavoursReplicateToEachOther(t *testing.T) {
	flavours := slices.DeleteFunc(testbedtest.Flavours(t), func(f testbedtest.Flavour) bool { return strings.Contains(f.Name, "-6.") })
	pairs := map[string][2]string{}
	for i, a := range flavours {
		b := flavours[(i+1)%len(flavours)]
		pairs[a.Name+" to "+b.Name], pairs[b.Name+" to "+a.Name] = [2]string{a.Binary, b.Binary}, [2]string{b.Binary, a.Binary}
	}
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachSeed(t, func(t *testing.T, seed uint64) {
				options := randomOptions(testbed.StoreOptions{Binary: pairs[name][0]})
				mesh, plain := mixed(t, options, pairs[name][0], pairs[name][1]), testbedtest.Store(t, options.Store)
				g := newGenerator(t, seed, plain, tableOf(t, plain), tableOf(t, mesh.Sites[1].Store))
				g.edit = portable
				oneWriter(t, mesh, plain, g, *rounds/3)
			})
		})
	}
}

func TestAWriteThatTheFarStoreLacksIsReported(t *testing.T) {
	flavours := testbedtest.Flavours(t)
	for _, newer := range flavours[1:] {
		t.Run(newer.Name, func(t *testing.T) {
			mesh := mixed(t, testbed.MeshOptions{}, newer.Binary, flavours[0].Binary)
			near, far := mesh.Sites[0], mesh.Sites[1]
			lost := tableOf(t, near.Store).Named("hexpire") != nil && tableOf(t, far.Store).Named("hexpire") == nil
			dial(t, near.Sidecar.Addr).exchange(parse("HSET h f v; HEXPIRE h 10000 FIELDS 1 f; SET later 1")...)
			arrive(t, mesh, near)

			dump := testbedtest.Dump(t, far.Store)
			require.Equal(t, map[string]string{"f": "v"}, dump.Get("h").Hash)
			require.Equal(t, "1", dump.Get("later").Text)
			testbedtest.Eventually(t, func() error {
				report, err := far.Sidecar.Status(t.Context())
				if err == nil && strings.Contains(report.Store.Problem, "it has no HPEXPIREAT") != lost {
					err = fmt.Errorf("the store's problem is %q", report.Store.Problem)
				}
				return err
			})
		})
	}
}
