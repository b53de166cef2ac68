package commands

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
	"github.com/outrigger/outrigger/bench/testbed/testbedtest"
	"github.com/outrigger/outrigger/internal/resp"
)

// randomOptions make blocked commands time out promptly, and approximate trims remove something.
func randomOptions(store testbed.StoreOptions) testbed.MeshOptions {
	store.Args = []string{"--hz", "200", "--stream-node-max-entries", "3"}
	return testbed.MeshOptions{Store: store, Flags: []string{"--allow-mass-delete"}}
}

// A history is what has been sent, with the replies, for explaining a failure.
type history []string

func (h *history) add(site string, requests []request, replies []resp.Reply) {
	for i, r := range requests {
		*h = append(*h, fmt.Sprintf("%s: %v -> %.150q", site, r, replies[i]))
	}
}

func (h history) about(key string) string {
	lines := slices.DeleteFunc(slices.Clone(h), func(line string) bool {
		return !strings.Contains(line, fmt.Sprintf("%q", key)) && !strings.Contains(line, "SELECT") && !strings.Contains(strings.ToUpper(line), "SWAPDB")
	})
	return strings.Join(lines[max(len(lines)-20, 0):], "\n")
}

func (h history) requireNone(t *testing.T, what string, diff testbed.Diff) {
	t.Helper()
	if len(diff) > 0 {
		t.Fatalf("%s: %v\nafter:\n%s", what, diff, h.about(diff[0].Key.Name))
	}
}

// scriptLine starts some errors that Redis 6.2 returns to a script, and counts the sidecar's wrapper.
var scriptLine = regexp.MustCompile(`^-@user_script: \d+`)

// requireNoNotes fails if a site found that a change did not fit its copy. The image that follows would cover up a wrong rule.
func (h history) requireNoNotes(t *testing.T, site *testbed.Site) {
	t.Helper()
	if found := notes(t, site); len(found) > 0 {
		first := found[0]
		t.Fatalf("a single writer caused a %v of %q in database %d, after:\n%s", first.Op, first.Key, first.DB, h.about(string(first.Key)))
	}
}

// normal is a reply without what may differ between two plain stores.
func normal(r request, reply resp.Reply) string {
	name := strings.ToUpper(r[0])
	if name == "EVAL" {
		name = strings.ToUpper(r[3])
	}
	switch {
	case reply.IsError():
		return scriptLine.ReplaceAllString(string(reply), "")
	case r.loose() || name == "HELLO":
		return "no error"
	case name == "SMEMBERS" || name == "HGETALL":
		return fmt.Sprintf("%c%q", reply[0], slices.Sorted(slices.Values(words(reply))))
	}
	return string(reply)
}

func (h history) requireSameReplies(t *testing.T, requests []request, want, got []resp.Reply) {
	t.Helper()
	var queued []request
	for i, r := range requests {
		switch {
		case r[0] == "MULTI":
			queued = nil
		case r[0] == "EXEC" && want[i].IsList() && got[i].IsList():
			require.Len(t, got[i].List(), len(queued))
			h.requireSameReplies(t, queued, want[i].List(), got[i].List())
			continue
		default:
			queued = append(queued, r)
		}
		if normal(r, want[i]) != normal(r, got[i]) {
			t.Fatalf("%v\n  direct: %q\n sidecar: %q\nafter:\n%s", r, want[i], got[i], strings.Join(h[max(len(h)-35, 0):], "\n"))
		}
	}
}

// timeless is a dump without what may differ between two plain stores.
func timeless(dump testbed.Dump) testbed.Dump {
	maps.DeleteFunc(dump, func(key testbed.Key, _ testbed.Value) bool {
		return strings.HasPrefix(key.Name, "loose:") || strings.HasPrefix(key.Name, barrierPrefix)
	})
	for key, value := range dump {
		value.Deadline = min(value.Deadline, 1)
		for field := range value.FieldDeadlines {
			value.FieldDeadlines[field] = 1
		}
		dump[key] = value
	}
	return dump
}

// oneWriter sends random pipelines to the first site and to a plain store, and compares after each.
func oneWriter(t *testing.T, mesh *testbed.Mesh, plain *testbed.Store, g *generator, rounds int) {
	t.Helper()
	near, far := mesh.Sites[0], mesh.Sites[1]
	direct, proxied := dial(t, plain.Addr), dial(t, near.Sidecar.Addr)
	var h history
	for round := range rounds {
		requests := g.pipeline()
		want := direct.exchange(requests...)
		var got []resp.Reply
		// A transaction that arrives in pieces takes another way through the sidecar.
		for some := range slices.Chunk(requests, []int{1, 4, 100, 100}[g.IntN(4)]) {
			got = append(got, proxied.exchange(some...)...)
		}
		h.add(near.Name, requests, got)
		h.requireSameReplies(t, requests, want, got)

		arrive(t, mesh, near)
		dump := testbedtest.Dump(t, near.Store)
		h.requireNone(t, "near and far", dump.Diff(testbedtest.Dump(t, far.Store)))
		h.requireNone(t, "plain and near", timeless(testbedtest.Dump(t, plain)).Diff(timeless(dump)))
		if round%10 == 0 {
			h.requireNoNotes(t, far)
		}
	}
	arrive(t, mesh, far)
	h.requireNoNotes(t, far)
	// The writer marks a key only if it is written just as its database gets a first deadline.
	require.Less(t, len(notes(t, near)), 5)
	require.NoError(t, mesh.WaitDrained(testbedtest.Context(t)))
}

func TestOneWriterMatchesAPlainStore(t *testing.T) {
	testbedtest.EachFlavour(t, func(t *testing.T, store testbed.StoreOptions) {
		t.Parallel()
		eachSeed(t, func(t *testing.T, seed uint64) {
			options := randomOptions(store)
			plain := testbedtest.Store(t, options.Store)
			oneWriter(t, linked(t, 2, options), plain, newGenerator(t, seed, plain, tableOf(t, plain)), *rounds)
		})
	})
}
