package chaos

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/outrigger/outrigger/bench/testbed"
)

var testKey = testbed.Key{Name: "stream:0"}

// A case gives the words of a value, and part of the error that it should bring, or "".
func requireVerdicts(t *testing.T, check func(*evidence) error, h history, value func([]string) testbed.Value, cases map[string]string) {
	t.Helper()
	for words, want := range cases {
		err := check(&evidence{history: h, stores: []string{"store"}, dumps: []testbed.Dump{{testKey: value(strings.Fields(words))}}})
		if want == "" {
			require.NoError(t, err, words)
		} else {
			require.ErrorContains(t, err, want, words)
		}
	}
}

func TestListVerdicts(t *testing.T) {
	push := func(seq int, name string, result outcome) *op {
		return &op{Seq: seq, Command: []string{"RPUSH"}, Outcome: result, pushes: element{testKey, name}}
	}
	pop := func(site, received string, result outcome) *op {
		return &op{Site: site, Outcome: result, Received: received, popsFrom: []testbed.Key{testKey}}
	}
	pushes := history{push(1, "a", acknowledged), push(2, "b", acknowledged), push(3, "maybe", unknown), push(4, "never", refused)}
	verdicts := func(cases map[string]string, pops ...*op) {
		requireVerdicts(t, listsExact, append(pops, pushes...), func(words []string) testbed.Value { return testbed.Value{List: words} }, cases)
	}
	verdicts(map[string]string{"a b": "", "a b maybe": "", "a": "lacks 1", "a b b": "twice", "b a": "order", "a b never": "never pushed"})
	verdicts(map[string]string{"b": "", "a b": "still holds"}, pop("east", "a", acknowledged), pop("west", "a", acknowledged))
	verdicts(map[string]string{"b": "delivered \"a\" twice"}, pop("east", "a", acknowledged), pop("east", "a", acknowledged))
	verdicts(map[string]string{"a b": "never pushed"}, pop("east", "never", acknowledged))
	verdicts(map[string]string{"a b": "", "a": "", "": "lacks 2"}, pop("east", "", unknown))
}

func TestStreamVerdicts(t *testing.T) {
	add := func(site string, client, second int, name string, result outcome) *op {
		at := time.Duration(second) * time.Second
		return &op{Site: site, Client: client, Seq: second, Sent: at, Ended: at, Outcome: result, appends: element{testKey, name}}
	}
	h := history{
		add("east", 0, 1, "a", acknowledged), add("east", 1, 2, "b", acknowledged),
		add("west", 2, 3, "far", acknowledged), add("west", 2, 4, "maybe", unknown), add("west", 2, 5, "never", refused),
	}
	stream := func(names []string) (v testbed.Value) {
		for _, name := range names {
			v.Stream = append(v.Stream, testbed.StreamEntry{Fields: []string{"name", name}})
		}
		return v
	}
	requireVerdicts(t, streamsExact, h, stream, map[string]string{
		"a b far": "", "far a maybe b": "", "a far": "lacks", "a b b far": "twice",
		"b a far": "after that of", "a b maybe far": "after that of", "a b far never": "never added",
	})
}

func TestOnlySharedStreamsMayDifferInTheirIDs(t *testing.T) {
	for name, mayDiffer := range map[string]bool{"stream:0": true, "journal:east:0": false} {
		dump := func(id string) testbed.Dump {
			return testbed.Dump{{Name: name}: {Stream: []testbed.StreamEntry{{ID: id, Fields: []string{"name", "a"}}}}}
		}
		err := sitesEqual(&evidence{stores: []string{"east", "west"}, dumps: []testbed.Dump{dump("1-0"), dump("2-0")}})
		require.Equal(t, mayDiffer, err == nil, name)
	}
}
