package redis

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/resp"
)

// streamCommands turns XINFO STREAM FULL into the commands that build the stream.
func streamCommands(info resp.Reply) (commands [][]byte) {
	entries, present := [][][]byte{}, map[string]bool{}
	for entry := range info.Field("entries").Items().All() {
		leaves := entry.Leaves(nil)
		entries, present[string(leaves[0])] = append(entries, leaves), true
	}
	// Only an entry that exists can be made pending, so a deleted one is stood in for.
	var groups, deletes [][]byte
	for group := range info.Field("groups").Items().All() {
		name := group.Field("name").Text()
		create := change.NewCommand(2, "XGROUP", "CREATE").With(name, group.Field("last-delivered-id").Text())
		if read := group.Field("entries-read"); !read.IsNull() {
			create = create.With([]byte("ENTRIESREAD"), read.Text())
		}
		groups = append(groups, create)
		for consumer := range group.Field("consumers").Items().All() {
			groups = append(groups, change.NewCommand(2, "XGROUP", "CREATECONSUMER").With(name, consumer.Field("name").Text()))
		}
		for pending := range group.Field("pending").Items().All() {
			p := pending.Leaves(nil) // id, consumer, time, count
			if len(p) < 4 {
				continue
			}
			groups = append(groups, change.NewCommand(1, "XCLAIM", string(name), string(p[1]), "0", string(p[0]),
				"TIME", string(p[2]), "RETRYCOUNT", string(p[3]), "FORCE", "JUSTID"))
			if !present[string(p[0])] {
				entries, present[string(p[0])] = append(entries, [][]byte{p[0], nil, nil}), true
				deletes = append(deletes, change.NewCommand(1, "XDEL").With(p[0]))
			}
		}
	}
	slices.SortFunc(entries, func(a, b [][]byte) int { return compareIDs(a[0], b[0]) })
	if len(entries) == 0 {
		commands = append(commands, change.NewCommand(2, "XGROUP", "CREATE", "", "0", "MKSTREAM"), change.NewCommand(2, "XGROUP", "DESTROY", ""))
	}
	for _, entry := range entries {
		commands = append(commands, change.NewCommand(1, "XADD").With(entry...))
	}
	last := change.NewCommand(1, "XSETID").With(info.Field("last-generated-id").Text())
	if added := info.Field("entries-added"); !added.IsNull() {
		last = last.With([]byte("ENTRIESADDED"), added.Text(), []byte("MAXDELETEDID"), info.Field("max-deleted-entry-id").Text())
	}
	return append(slices.Concat(commands, groups, deletes), last)
}

func compareIDs(a, b []byte) int {
	number := func(x, y []byte) int { return cmp.Or(cmp.Compare(len(x), len(y)), bytes.Compare(x, y)) }
	aTime, aSeq, _ := bytes.Cut(a, []byte("-"))
	bTime, bSeq, _ := bytes.Cut(b, []byte("-"))
	return cmp.Or(number(aTime, bTime), number(aSeq, bSeq))
}
