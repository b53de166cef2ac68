package simulation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/outrigger/outrigger/apply"
	"github.com/outrigger/outrigger/internal/change"
	"github.com/outrigger/outrigger/internal/clock"
	"github.com/outrigger/outrigger/internal/merge"
)

// A value is one key of the model. A string is the cell "", and so is a list, with a comma after each element.
type value struct {
	kind     change.Type
	cells    map[string]string
	deadline change.Expiry
}

func (v *value) String() string {
	if v == nil {
		return "missing"
	}
	return fmt.Sprint(v.cells, " type ", v.kind, " deadline ", v.deadline)
}

// data is a Redis database, as far as changes can tell.
type data map[string]*value

func (d data) clone() data {
	c := data{}
	for key, v := range d {
		c[key] = &value{v.kind, maps.Clone(v.cells), v.deadline}
	}
	return c
}

func (d data) get(key string, now clock.Time) *value {
	if v := d[key]; v != nil && v.deadline.Passed(now) {
		delete(d, key)
	}
	return d[key]
}

func (d data) expiry(key string, now clock.Time) change.Expiry {
	switch v := d.get(key, now); {
	case v == nil:
		return change.Missing
	case v.deadline == change.None:
		return change.Lasting
	default:
		return v.deadline
	}
}

// run reports whether the value accepted the change.
func (d data) run(c *change.Change, now clock.Time) bool {
	key := string(c.Key)
	v := d.get(key, now)
	switch c.Op {
	case change.Del:
		delete(d, key)
	case change.Set:
		d[key] = &value{change.String, map[string]string{"": string(c.Value)}, c.Deadline}
	case change.SetValue:
		d[key] = &value{change.String, map[string]string{"": string(c.Value)}, max(d.expiry(key, now), change.None)}
	case change.Expire:
		if v != nil {
			v.deadline = c.Deadline
		}
	case change.Image:
		delete(d, key)
		if len(c.Value) > 0 {
			kind, items := change.ImageItems(c.Value)
			v = &value{kind, map[string]string{}, c.Deadline}
			for len(items.Rest) > 0 {
				cell := string(items.String())
				v.cells[cell] = string(items.String())
			}
			d[key] = v
		}
	default:
		if v == nil {
			v = &value{kind: c.Op.Type(), cells: map[string]string{}}
		}
		if v.kind != c.Op.Type() || !v.edit(c) {
			return false
		}
		if d[key] = v; len(v.cells) == 0 {
			delete(d, key)
		}
	}
	return true
}

func (v *value) edit(c *change.Change) bool {
	cell := string(c.Cell)
	old, had := v.cells[cell]
	was, err := strconv.Atoi(old)
	arg, _ := strconv.Atoi(string(c.Value))
	switch c.Op {
	case change.HDel, change.SRem, change.ZRem:
		delete(v.cells, cell)
	case change.IncrBy, change.HIncrBy, change.ZIncrBy:
		if had && (err != nil || len(old) > 12) {
			return false
		}
		v.cells[cell] = strconv.Itoa(was + arg)
	case change.LPush:
		v.cells[""] = string(c.Value) + "," + v.cells[""]
	case change.RPush:
		v.cells[""] += string(c.Value) + ","
	case change.LPop:
		if v.cells[""] = strings.Replace(","+v.cells[""], ","+cell+",", ",", 1)[1:]; v.cells[""] == "" {
			delete(v.cells, "")
		}
	case change.Append:
		v.cells[cell] += string(c.Value)
	case change.ZAddGT, change.ZAddLT:
		if !had || (arg > was) == (c.Op == change.ZAddGT) {
			v.cells[cell] = string(c.Value)
		}
	default:
		v.cells[cell] = string(c.Value)
	}
	return true
}

// A store is the model behind apply.Store.
type store struct {
	data      data
	positions change.Vector
	id        int
	evicts    bool
	now       func() clock.Time
	// failBefore and failAfter break the connection around the next batch.
	failBefore, failAfter bool
}

var errConnection = errors.New("connection lost")

func (s *store) Open(context.Context) (apply.StoreState, error) {
	return apply.StoreState{ID: strconv.Itoa(s.id + 1), Positions: maps.Clone(s.positions)}, nil
}

func (s *store) Check(context.Context) error { return nil }

func (s *store) Conditions() merge.Conditions {
	return merge.Conditions{Now: s.now(), Volatile: func(uint32) bool { return s.volatile() }, Evicts: s.evicts, EvictsAny: s.evicts}
}

func (s *store) volatile() bool {
	return s.evicts || slices.ContainsFunc(slices.Collect(maps.Values(s.data)), func(v *value) bool { return v.deadline.Timed() })
}

func (s *store) Apply(_ context.Context, steps []merge.Step, positions change.Vector) error {
	if s.failBefore {
		s.failBefore = false
		return errConnection
	}
	for i := range steps {
		step := &steps[i]
		if step.Probe {
			step.Found = s.data.expiry(string(step.Key), s.now())
		}
		step.Failed = !s.data.run(step.Change, s.now())
		if step.Pin.Timed() {
			s.data.run(&change.Change{Op: change.Expire, Key: step.Key, Deadline: step.Pin}, s.now())
		}
	}
	s.positions = maps.Clone(positions)
	if s.failAfter {
		s.failAfter = false
		return errConnection
	}
	return nil
}

func (s *store) Images(_ context.Context, keys []change.Key) ([]change.Change, error) {
	var images []change.Change
	for _, key := range keys {
		image := key.Note(change.Image)
		if v := s.data.get(key.Name, s.now()); v != nil {
			image.Value, image.Deadline = change.NewImage(v.kind), v.deadline
			for _, cell := range slices.Sorted(maps.Keys(v.cells)) {
				image.Value = change.AppendString(change.AppendString(image.Value, cell), v.cells[cell])
			}
		}
		images = append(images, image)
	}
	return images, nil
}
