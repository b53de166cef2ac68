// Package redisapply applies changes to Redis and Valkey.
package redisapply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/outrigger/outrigger/apply"
	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/merge"
	"github.com/outrigger/outrigger/internal/redis"
)

// A Store is the apply.Store of one server.
type Store struct {
	Server *redis.Server
	Site   string
	// Epoch is that of the site's own stream.
	Epoch  uint64
	Logger zerolog.Logger
	// Applied, if set, sees the steps of each batch that has run.
	Applied func([]merge.Step)

	conn *redis.Conn
	// databases are those that the store is known to have.
	databases map[uint32]bool
	batch     batch
	// positions is the value last saved.
	positions []byte
	skipped   atomic.Pointer[Skipped]
}

// Skipped counts the changes that the store could not take although nothing conflicted.
type Skipped struct {
	Count int
	Last  string
}

// Skipped returns those since the sidecar started, or nil. It is safe for concurrent use.
func (s *Store) Skipped() *Skipped { return s.skipped.Load() }

var errFence = errors.New("a connection to the store broke with writes in flight")

// Open implements apply.Store.
func (s *Store) Open(ctx context.Context) (state apply.StoreState, err error) {
	s.Close()
	defer func() {
		if err != nil {
			s.Close() // or it would pass for a running sidecar's
		}
	}()
	if s.conn, err = s.Server.DialOwn(ctx, redis.ApplyJob+strconv.FormatUint(s.Epoch, 16)); err != nil {
		return state, err
	}
	facts, err := s.Server.Refresh(ctx, s.conn)
	if err == nil {
		err = usable(facts)
	}
	if err != nil {
		return state, err
	}
	// Before the fence, which would cut off the store's rightful sidecar.
	if _, err = s.readPositions(ctx); err != nil {
		return state, err
	}
	if err = s.Server.Fence(ctx, s.conn, facts.RunID); err != nil {
		return state, err
	}
	if facts, err = s.Server.Refresh(ctx, s.conn); err != nil {
		return state, err
	}
	s.databases, state.ID = map[uint32]bool{0: true, change.Libraries: true}, facts.RunID
	s.Server.LibrariesChanged()
	if state.Doubtful, err = s.conn.Touched(ctx, facts.Databases); err != nil {
		return state, err
	}
	state.Positions, err = s.readPositions(ctx)
	return state, err
}

func usable(f *redis.Facts) error {
	switch {
	case f.Cluster:
		return fmt.Errorf("%w: it is part of a cluster, and this build serves single servers only", apply.ErrUnfit)
	case f.Replica:
		return fmt.Errorf("%w: it is a replica, and this build serves primaries only", apply.ErrUnfit)
	case f.Loading:
		return errors.New("the store is loading its data")
	}
	return nil
}

// The value of redis.PositionsKey:
//
//	+--------+------+--------+
//	| format | site | vector |
//	+--------+------+--------+
func (s *Store) readPositions(ctx context.Context) (change.Vector, error) {
	s.conn.Select(0)
	reply, err := s.conn.Do(ctx, "GET", redis.PositionsKey)
	if err != nil || reply.IsNull() {
		return nil, err
	}
	d := change.Decoder{Rest: reply.Text()}
	format, site, positions := d.Uvarint(), string(d.String()), d.Vector()
	switch {
	case format != change.Format || d.Err != nil:
		return nil, fmt.Errorf("%w: its key %s has a format that this build does not know", apply.ErrUnfit, redis.PositionsKey)
	case site != s.Site:
		return nil, fmt.Errorf("%w: it holds the data of site %q, not %q; each site needs its own store", apply.ErrUnfit, site, s.Site)
	}
	return positions, nil
}

// Close closes the connection.
func (s *Store) Close() {
	if s.conn != nil {
		_ = s.conn.Close() // nothing is buffered
		s.conn = nil
	}
}

// Check implements apply.Store.
func (s *Store) Check(ctx context.Context) error {
	if s.Server.NeedsFence() {
		return errFence
	}
	facts, err := s.Server.Refresh(ctx, s.conn)
	if err != nil {
		return err
	}
	if err := usable(facts); err != nil {
		return err
	}
	// Every script has its outcome logged by now.
	for _, db := range facts.Databases {
		s.conn.Select(db)
		s.conn.Send("UNLINK", redis.TouchedKey)
	}
	if s.positions != nil {
		// Eviction and FLUSHALL remove the positions.
		s.conn.Select(0)
		s.conn.Send("SET", redis.PositionsKey, string(s.positions), "NX")
	}
	_, err = s.conn.Exchange(ctx)
	return err
}

// Conditions implements apply.Store.
func (s *Store) Conditions() merge.Conditions {
	facts := s.Server.Facts()
	return merge.Conditions{Now: s.Server.Now(), Volatile: s.Server.Deadlines.Present, Evicts: facts.Evicts, EvictsAny: facts.EvictsAny}
}

// imageBytes is how much is read for one block, unless a single key is larger.
const imageBytes = 64 << 20

// imagesAtOnce bounds the keys that are read in vain past imageBytes.
const imagesAtOnce = 8

// Images implements apply.Store.
func (s *Store) Images(ctx context.Context, keys []change.Key) ([]change.Change, error) {
	if s.Server.NeedsFence() {
		return nil, errFence
	}
	var images []change.Change
	size := 0
	for some := range slices.Chunk(keys, imagesAtOnce) {
		read, err := s.Server.ReadImages(ctx, s.conn, some)
		if errors.Is(err, redis.ErrTooLarge) {
			return nil, fmt.Errorf("%w: %w", apply.ErrRefused, err)
		} else if err != nil {
			return nil, err
		}
		for i := range read {
			if size += len(read[i].Value); len(images) > 0 && size > imageBytes {
				return images, nil
			}
			images = append(images, read[i])
		}
	}
	return images, nil
}

// Apply implements apply.Store.
func (s *Store) Apply(ctx context.Context, steps []merge.Step, positions change.Vector) error {
	if err := s.checkDatabases(ctx, steps); err != nil {
		return err
	}
	value := positions.Encode(change.AppendString([]byte{change.Format}, s.Site))
	b := &s.batch
	b.encode(s.conn, s.Server.Facts(), steps, value)
	s.Server.Deadlines.Add(b.timed)
	if b.libraries {
		defer s.Server.LibrariesChanged()
	}
	replies, err := s.conn.Exchange(ctx)
	if err != nil {
		return err
	}
	if err := refusal(replies); err != nil {
		return err
	}
	s.positions = value
	b.results(replies[len(replies)-1].Items(), steps, s.skip)
	if s.Applied != nil {
		s.Applied(steps)
	}
	return nil
}

// checkDatabases keeps a failed SELECT from sending changes to another database.
func (s *Store) checkDatabases(ctx context.Context, steps []merge.Step) error {
	for i := range steps {
		if db := steps[i].DB; db != 0 && !s.databases[db] {
			s.conn.Select(db)
			replies, err := s.conn.Exchange(ctx)
			if err != nil {
				return err
			}
			if err := replies[0].Err(); err != nil {
				return fmt.Errorf("%w: another site wrote to database %d: %w", apply.ErrRefused, db, err)
			}
			s.databases[db] = true
		}
	}
	return nil
}

func (s *Store) skip(step *merge.Step, cause error) {
	s.Logger.Error().Err(cause).Bytes("key", step.Key).Stringer("op", step.Op).Msg("the store could not take a change")
	next := Skipped{Count: 1, Last: fmt.Sprintf("key %q: %v", step.Key, cause)}
	if old := s.skipped.Load(); old != nil {
		next.Count += old.Count
	}
	s.skipped.Store(&next)
}
