package chaos

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/outrigger/outrigger/bench/testbed"
)

// A plant is deliberate damage, done behind the sidecars' backs.
type plant struct {
	underLoad func(context.Context, []*testbed.Store, *auditor) error // before the first fault
	inMesh    func(*testbed.Mesh)                                     // after healing
	inStores  func(context.Context, []*testbed.Store, history) error  // once they are quiet
}

// findPlant returns the plant for the named checker, and for "" one that does nothing.
func findPlant(name string) (plant, error) {
	var names []string
	for _, c := range checkers {
		if c.name == name {
			return c.plant, nil
		}
		names = append(names, c.name)
	}
	if name == "" {
		return plant{}, nil
	}
	return plant{}, fmt.Errorf("--plant is %q; the checkers are %s", name, strings.Join(names, ", "))
}

// Most plants damage all stores alike, so that comparing the sites could not reveal them.

func loseWrite(ctx context.Context, stores []*testbed.Store, h history) error {
	return newLedger(h).damage(ctx, stores, func(c cell, a *account) []string {
		if c.part == hashField && len(a.adds) == 0 && len(a.overwrites) == 1 && a.overwrites[0].action == put {
			return []string{"HDEL", c.key.Name, c.name}
		}
		return nil
	})
}

func repeatIncrement(ctx context.Context, stores []*testbed.Store, h history) error {
	return newLedger(h).damage(ctx, stores, func(c cell, a *account) []string {
		if len(a.adds) == 1 && len(a.overwrites) == 0 && isPrivate(c) {
			return a.adds[0].Command
		}
		return nil
	})
}

func undoRemoval(ctx context.Context, stores []*testbed.Store, h history) error {
	return newLedger(h).damage(ctx, stores, func(c cell, a *account) []string {
		if w := a.overwrites; isPrivate(c) && c.part != deadline && len(a.adds) == 0 && len(w) == 2 &&
			w[0].action == put && w[1].action == remove && w[0].before(w[1].op) {
			return w[0].Command
		}
		return nil
	})
}

func skewCounter(ctx context.Context, stores []*testbed.Store, h history) error {
	return newLedger(h).damage(ctx, stores, func(c cell, a *account) []string {
		if c.part == stringValue && len(a.adds) > 1 && len(a.overwrites) == 0 {
			return []string{"DECR", c.key.Name}
		}
		return nil
	})
}

func inventKey(ctx context.Context, stores []*testbed.Store, _ history) error {
	return runDirectly(ctx, stores, 0, []string{"SET", "planted", "1"})
}

// changeOneSite pads a value, which leaves its number as the history wants it.
func changeOneSite(ctx context.Context, stores []*testbed.Store, h history) error {
	return newLedger(h).damage(ctx, stores[:1], func(c cell, a *account) []string {
		if c.part == stringValue && len(a.adds) == 0 && len(a.overwrites) == 1 && a.overwrites[0].action == put {
			return []string{"APPEND", c.key.Name, padding}
		}
		return nil
	})
}

func isPrivate(c cell) bool { return strings.HasPrefix(c.key.Name, "private:") }

func isolateForGood(mesh *testbed.Mesh) { mesh.Isolate(mesh.Sites[0]) }

// damage runs the command that choose makes of the first cell that suits it. Cells with a write
// of unknown outcome are passed over, since damage there might be an allowed result.
func (l ledger) damage(ctx context.Context, stores []*testbed.Store, choose func(cell, *account) []string) error {
	for c, a := range l {
		if command := choose(c, a); command != nil && a.certain() {
			return runDirectly(ctx, stores, c.key.DB, command)
		}
	}
	return fmt.Errorf("no cell suits this plant: %w", errNothingToDamage)
}

var errNothingToDamage = errors.New("the history is too short; raise --rate or --faults")

func runDirectly(ctx context.Context, stores []*testbed.Store, db int, command []string) error {
	args := make([]any, len(command))
	for i, arg := range command {
		args[i] = arg
	}
	for _, store := range stores {
		client := store.NewClient(db)
		if err := errors.Join(client.Do(ctx, args...).Err(), client.Close()); err != nil {
			return fmt.Errorf("run %q at the %s: %w", command, store.Name, err)
		}
	}
	return nil
}
