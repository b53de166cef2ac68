package apply

import (
	"context"
	"errors"

	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/merge"
)

// A Store is what replication needs from one kind of store.
type Store interface {
	// Open connects, and makes sure that nothing sent earlier can still run.
	Open(ctx context.Context) (StoreState, error)
	// Check confirms that the store is still there, and refreshes its Conditions.
	Check(ctx context.Context) error
	Conditions() merge.Conditions
	// Apply runs the steps and saves the positions, all or nothing. After an
	// error that is not ErrRefused, which of the two is unknown until Open.
	Apply(ctx context.Context, steps []merge.Step, positions change.Vector) error
	// Images reads the first of the keys and as many more as is economical.
	Images(ctx context.Context, keys []change.Key) ([]change.Change, error)
}

// StoreState is what a store remembers of replication.
type StoreState struct {
	// ID changes when the store restarts.
	ID string
	// Positions are those last saved, or nil.
	Positions change.Vector
	// Doubtful are keys that a write with no outcome may have changed, besides those in its intent.
	Doubtful []change.Key
}

var (
	// ErrRefused marks a batch of which the store has run nothing.
	ErrRefused = errors.New("the store refused a batch")
	// ErrUnfit marks a store that no retry will make usable.
	ErrUnfit = errors.New("the store cannot be replicated")
)
