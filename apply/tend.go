package apply

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
	"github.com/outrigger/outrigger/internal/merge"
)

const (
	// imagesPerTurn bounds how long local writes wait for keys to be read.
	imagesPerTurn = 256
	// imagesPerTick leaves time for applying while many keys are unsettled.
	imagesPerTick = 32 * imagesPerTurn
)

// tend does what depends on time: heartbeats, settling and trimming.
func (a *Applier) tend(ctx context.Context) {
	defer a.publish()
	if a.every(&a.beaten, heartbeat-tick) {
		err := errors.Join(a.inTurn(func() error { return a.beat(ctx) }), a.trim())
		if a.connected {
			a.setProblem(ctx, err)
		}
	}
	maps.DeleteFunc(a.unreadable, func(_ change.Key, u unreadable) bool { return a.Wall().Sub(u.at).Abs() > unreadableRetry })
	due := slices.DeleteFunc(a.window.Due(a.Wall(), imagesPerTick), func(d merge.Due) bool { return a.unreadable[d.Key].cause != nil })
	for perTurn := imagesPerTurn; a.connected && len(due) > 0; {
		var n int
		err := a.indexing(func() error {
			return a.inTurn(func() (err error) {
				n, err = a.settle(ctx, due[:min(len(due), perTurn)])
				return err
			})
		})
		switch {
		case errors.Is(err, ErrRefused) && perTurn > 1:
			perTurn = 1
		case errors.Is(err, ErrRefused):
			a.unreadable[due[0].Key], n = unreadable{a.Wall(), err}, 1
		case err != nil:
			a.setProblem(ctx, err)
			return
		}
		due = due[n:]
	}
}

// unreadable is a key that the store would not give an image of. It is left alone
// for a while, so that the others settle.
type unreadable struct {
	at    clock.Time
	cause error
}

const unreadableRetry = 10 * time.Minute

func (a *Applier) beat(ctx context.Context) (err error) {
	if a.connected {
		if err = a.Store.Check(ctx); err != nil {
			a.fail(ctx, err)
		} else if a.own.Tail().Seq != a.saved {
			// The site's own position shows how far a restarted store has rolled back.
			err = a.save(ctx, nil, a.window.Applied())
		}
	}
	return cmp.Or(a.acknowledge(nil), err)
}

func (a *Applier) trim() (err error) {
	a.window.Forget()
	for id, t := range a.window.Disposable() {
		spare := a.Spare
		if a.newest(id.Site) != id {
			spare = 0
		}
		err = errors.Join(err, a.Logs.Lookup(id).Trim(t, spare))
	}
	return err
}

// settle logs images of the first keys, and returns how many it dealt with.
func (a *Applier) settle(ctx context.Context, due []merge.Due) (int, error) {
	keys := make([]change.Key, len(due))
	for i, d := range due {
		keys[i] = d.Key
	}
	images, err := a.Store.Images(ctx, keys)
	if err != nil {
		return 0, a.storeError(ctx, err)
	}
	for i := range images {
		if images[i], err = a.answer(&images[i], due[i]); err != nil {
			return 0, err
		}
	}
	return len(images), a.acknowledge(images)
}

// answer returns the note to log for a key. A site sends no image of one that it
// may hold incompletely, unless no site's copy is better.
func (a *Applier) answer(image *change.Change, due merge.Due) (_ change.Change, err error) {
	var grade change.Grade
	if a.Memory.Incomplete != "" {
		grade = change.Lost
	} else if a.Store.Conditions().Evicts {
		grade, err = a.window.Distrust(image)
	}
	if due.Yields {
		grade = max(grade, change.Unlogged)
	}
	if grade > due.Asked || err != nil {
		return due.Ask(grade), err
	}
	carries, err := a.window.Carries(image)
	if carries {
		return image.Flagged(), err
	}
	return *image, err
}
