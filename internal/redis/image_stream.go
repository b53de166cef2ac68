package redis

import (
	"slices"
	"strconv"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/redis/command"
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
	length := len(entries)
	var groups, deletes [][]byte
	for group := range info.Field("groups").Items().All() {
		groups = append(groups, groupCommands(group, func(id []byte) {
			if present[string(id)] {
				return
			}
			// One before the first entry is trimmed instead, which leaves no mark of a deletion.
			if length > 0 && command.CompareIDs(id, entries[0][0]) > 0 {
				deletes = append(deletes, change.NewCommand(1, "XDEL").With(id))
			}
			entries, present[string(id)] = append(entries, [][]byte{id, nil, nil}), true
		})...)
	}
	slices.SortFunc(entries, func(a, b [][]byte) int { return command.CompareIDs(a[0], b[0]) })
	if len(entries) == 0 {
		commands = append(commands, change.NewCommand(2, "XGROUP", "CREATE", "", "0", "MKSTREAM"), change.NewCommand(2, "XGROUP", "DESTROY", ""))
	}
	for _, entry := range entries {
		commands = append(commands, change.NewCommand(1, "XADD").With(entry...))
	}
	lastID := info.Field("last-generated-id").Text()
	last := change.NewCommand(1, "XSETID").With(lastID)
	if added := info.Field("entries-added"); !added.IsNull() {
		// Redis 7.0 lets the last id be set back past a deleted one, but not both at once.
		deleted := slices.MinFunc([][]byte{info.Field("max-deleted-entry-id").Text(), lastID}, command.CompareIDs)
		last = last.With([]byte("ENTRIESADDED"), added.Text(), []byte("MAXDELETEDID"), deleted)
		// A new group cannot have read more than the stream has had.
		top := []byte("0-0")
		if len(entries) > 0 {
			top = entries[len(entries)-1][0]
		}
		commands = append(commands, change.NewCommand(1, "XSETID", string(top), "ENTRIESADDED", strconv.FormatInt(max(added.Int(), int64(len(entries))), 10)))
	}
	return append(slices.Concat(commands, groups, deletes), change.NewCommand(1, "XTRIM", "MAXLEN", strconv.Itoa(length)), last)
}

// groupCommands builds a consumer group. It calls need with each pending id.
func groupCommands(group resp.Reply, need func(id []byte)) [][]byte {
	name := string(group.Field("name").Text())
	create := change.NewCommand(2, "XGROUP", "CREATE", name).With(group.Field("last-delivered-id").Text())
	if read := group.Field("entries-read"); !read.IsNull() {
		create = create.With([]byte("ENTRIESREAD"), read.Text())
	}
	commands, owned := [][]byte{create}, map[string]bool{}
	for consumer := range group.Field("consumers").Items().All() {
		commands = append(commands, change.NewCommand(2, "XGROUP", "CREATECONSUMER", name).With(consumer.Field("name").Text()))
		for pending := range consumer.Field("pending").Items().All() {
			fields := pending.Items()
			owned[string(fields.Next().Text())] = true
		}
	}
	for pending := range group.Field("pending").Items().All() {
		p := pending.Leaves(nil)
		if len(p) < 4 {
			continue
		}
		need(p[0])
		if id, consumer, at, count := string(p[0]), string(p[1]), string(p[2]), string(p[3]); owned[id] {
			commands = append(commands, change.NewCommand(1, "XCLAIM", name, consumer, "0", id, "TIME", at, "RETRYCOUNT", count, "FORCE", "JUSTID"))
		} else {
			commands = append(commands, change.NewCommand(1, "XNACK", name, "FAIL", "IDS", "1", id, "RETRYCOUNT", count, "FORCE"))
		}
	}
	return commands
}
