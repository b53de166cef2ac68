// Package clock is the hybrid logical clock that stamps changes.
package clock

import "time"

// Time is a timestamp in Unix nanoseconds. The logical part is the few
// nanoseconds by which it may run ahead of the wall clock.
type Time int64

// Wall reads the machine's clock.
func Wall() Time { return Time(time.Now().UnixNano()) }

// UnixMilli returns t in the unit of deadlines.
func (t Time) UnixMilli() int64 { return int64(t) / int64(time.Millisecond) }

// Add returns the time d after t.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Sub returns the time from u to t.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// A Clock hands out timestamps later than all that it has handed out or seen.
type Clock struct{ last Time }

// Stamp reserves n consecutive timestamps and returns the first.
func (c *Clock) Stamp(wall Time, n int) Time {
	first := max(c.last+1, wall)
	c.last = first + Time(n-1)
	return first
}

// Adopt takes note of a timestamp seen elsewhere.
func (c *Clock) Adopt(t Time) { c.last = max(c.last, t) }
