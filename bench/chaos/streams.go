package chaos

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/outrigger/outrigger/bench/testbed"
)

const sharedStreams = "stream"

// addEntry writes to a stream that all sites share, or to one that only this site writes.
func (w *writer) addEntry() {
	e := element{w.key(sharedStreams, w.generation()), w.uniqueName()}
	if w.oneIn(2) {
		e.key = w.key("journal:"+w.site, w.generation())
	}
	w.emit([]string{"XADD", e.key.Name, "*", "name", e.name}).appends = e
}

// forgetLocalIDs leaves of a shared stream what all sites must agree on: which entries it has.
// A late entry gets a new local id, and so a place of its own.
func forgetLocalIDs(dump testbed.Dump) testbed.Dump {
	agreed := make(testbed.Dump, len(dump))
	for key, value := range dump {
		if strings.HasPrefix(key.Name, sharedStreams+":") {
			entries := slices.Clone(value.Stream)
			for i := range entries {
				entries[i].ID = entryName(entries[i])
			}
			slices.SortFunc(entries, func(a, b testbed.StreamEntry) int { return strings.Compare(a.ID, b.ID) })
			value.Stream = entries
		}
		agreed[key] = value
	}
	return agreed
}

func entryName(entry testbed.StreamEntry) string {
	return strings.TrimPrefix(strings.Join(entry.Fields, " "), "name ")
}

func streamsExact(e *evidence) error {
	added := map[element]*op{}
	for _, o := range e.history {
		if o.appends.name != "" && o.Outcome != refused {
			added[o.appends] = o
		}
	}
	var found problems
	for i, dump := range e.dumps {
		checkStreams(e.stores[i], dump, added, &found)
	}
	return found.err()
}

func checkStreams(store string, dump testbed.Dump, added map[element]*op, found *problems) {
	held := map[*op]bool{}
	for key, value := range dump {
		newest := map[int]*op{} // by client, of the entries so far
		for _, entry := range value.Stream {
			o := added[element{key, entryName(entry)}]
			if o == nil {
				found.add("%s: %s holds %q, which was never added", store, key, entry.Fields)
				continue
			}
			if held[o] {
				found.add("%s: %s holds twice the entry of %s", store, key, o)
				continue
			}
			for _, ahead := range newest {
				if ahead.Site == o.Site && o.before(ahead) {
					found.add("%s: %s holds the entry of %s after that of %s", store, key, o, ahead)
				}
			}
			if last := newest[o.Client]; last == nil || last.Seq < o.Seq {
				newest[o.Client] = o
			}
			held[o] = true
		}
	}
	for e, o := range added {
		if o.Outcome == acknowledged && !held[o] {
			found.add("%s: %s lacks the entry of %s", store, e.key, o)
		}
	}
}

func repeatEntry(ctx context.Context, stores []*testbed.Store, h history) error {
	for _, o := range h {
		if o.Outcome == acknowledged && strings.HasPrefix(o.appends.key.Name, sharedStreams+":") {
			return runDirectly(ctx, stores, o.DB, o.Command)
		}
	}
	return fmt.Errorf("no entry was added to a stream: %w", errNothingToDamage)
}
