package chaos

import (
	"context"
	"fmt"
	"slices"

	"github.com/outrigger/outrigger/bench/testbed"
)

// blockSeconds is the timeout of a consumer's blocking pop.
const blockSeconds = "0.1"

// useQueue pushes to a queue that all sites share, or less often pops from it, so that elements remain.
func (w *writer) useQueue() {
	key := w.key("queue", w.generation())
	if w.oneIn(3) {
		w.pop([]string{pick(w.random, []string{"LPOP", "RPOP"}), key.Name}, key)
	} else {
		w.push(key)
	}
}

// feedConsumers pushes to a list that every site's consumer blocks on.
func (w *writer) feedConsumers() { w.push(pick(w.random, w.inboxes())) }

func (w *writer) consume() {
	keys := w.inboxes()
	w.pop([]string{"BRPOP", keys[0].Name, keys[1].Name, blockSeconds}, keys...)
}

// inboxes are this generation's, and one that is never quiet while the run lasts.
func (w *writer) inboxes() []testbed.Key {
	return []testbed.Key{w.key("inbox", w.generation()), w.key("backlog", 0)}
}

func (w *writer) push(key testbed.Key) {
	e := element{key, w.uniqueName()}
	w.emit([]string{pick(w.random, []string{"LPUSH", "RPUSH"}), key.Name, e.name}).pushes = e
}

func (w *writer) pop(command []string, keys ...testbed.Key) { w.emit(command).popsFrom = keys }

// A listBook is the history of the lists, without the refused ops.
type listBook struct {
	pushes      map[string]*op   // by element; their names are unique over all lists
	deliveries  map[string][]*op // likewise
	unknownPops map[testbed.Key]int
}

func newListBook(h history) listBook {
	b := listBook{map[string]*op{}, map[string][]*op{}, map[testbed.Key]int{}}
	for _, o := range h {
		switch {
		case o.Outcome == refused:
		case o.pushes.name != "":
			b.pushes[o.pushes.name] = o
		case o.Received != "":
			b.deliveries[o.Received] = append(b.deliveries[o.Received], o)
		case o.Outcome == unknown:
			for _, key := range o.popsFrom {
				b.unknownPops[key]++
			}
		}
	}
	return b
}

func listsExact(e *evidence) error {
	var found problems
	b := newListBook(e.history)
	b.checkDeliveries(&found)
	for i, dump := range e.dumps {
		b.checkStore(e.stores[i], dump, &found)
	}
	return found.err()
}

// checkDeliveries allows two sites to deliver one element, but not one site twice.
func (b listBook) checkDeliveries(found *problems) {
	for name, pops := range b.deliveries {
		if push := b.pushes[name]; push == nil || !slices.Contains(pops[0].popsFrom, push.pushes.key) {
			found.add("%s received %q, which was never pushed there", pops[0], name)
		}
		for i, pop := range pops {
			if j := slices.IndexFunc(pops, func(o *op) bool { return o.Site == pop.Site }); j < i {
				found.add("one site delivered %q twice: to %s, and to %s", name, pops[j], pop)
			}
		}
	}
}

func (b listBook) checkStore(store string, dump testbed.Dump, found *problems) {
	held := map[string]bool{}
	for key, value := range dump {
		lastRank := map[int]int{} // by client
		for _, name := range value.List {
			switch push := b.pushes[name]; {
			case push == nil || push.pushes.key != key:
				found.add("%s: %s holds %q, which was never pushed there", store, key, name)
			case held[name]:
				found.add("%s: %s holds twice the element of %s", store, key, push)
			case len(b.deliveries[name]) > 0:
				found.add("%s: %s still holds %q, which was received by %s", store, key, name, b.deliveries[name][0])
			case push.Outcome == acknowledged:
				if last, ok := lastRank[push.Client]; ok && rank(push) < last {
					found.add("%s: %s holds out of its client's order the element of %s", store, key, push)
				}
				lastRank[push.Client] = rank(push)
			}
			held[name] = true
		}
	}
	for key, pushes := range b.missing(held) {
		if len(pushes) > b.unknownPops[key] {
			found.add("%s: %s lacks %d elements that nobody received, after %d pops of unknown outcome; one is from %s",
				store, key, len(pushes), b.unknownPops[key], pushes[0])
		}
	}
}

// missing returns, by list, the acknowledged pushes whose elements are neither held nor delivered.
func (b listBook) missing(held map[string]bool) map[testbed.Key][]*op {
	missing := map[testbed.Key][]*op{}
	for name, push := range b.pushes {
		if push.Outcome == acknowledged && !held[name] && len(b.deliveries[name]) == 0 {
			missing[push.pushes.key] = append(missing[push.pushes.key], push)
		}
	}
	return missing
}

// rank orders one client's pushes from the left of a list to its right.
func rank(push *op) int {
	if push.Command[0] == "LPUSH" {
		return -push.Seq
	}
	return push.Seq
}

// loseElement removes an element that no pop can account for.
func loseElement(ctx context.Context, stores []*testbed.Store, h history) error {
	b := newListBook(h)
	for key, pushes := range b.missing(nil) {
		if b.unknownPops[key] == 0 {
			return runDirectly(ctx, stores, key.DB, []string{"LREM", key.Name, "1", pushes[0].pushes.name})
		}
	}
	return fmt.Errorf("no element is left in a list: %w", errNothingToDamage)
}
