package testbed

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// A Dump is the user's data in one store.
type Dump map[Key]Value

// Libraries is the DB whose keys are the store's function libraries.
const Libraries = -1

// A Key is a key in one database.
type Key struct {
	DB   int
	Name string
}

// A Value is a key's content and expiry. Only the field for its Type is set; the zero Value is a missing key.
type Value struct {
	Type     string // as TYPE names it
	Text     string // a string, or the DUMP payload of a module's type
	Hash     map[string]string
	Set      map[string]struct{}
	ZSet     map[string]float64
	List     []string
	Stream   []StreamEntry
	Deadline int64 // Unix milliseconds; 0 for none

	FieldDeadlines map[string]int64  // of the hash fields that have one
	Registers      map[int]byte      // of a HyperLogLog, which has no Text: equal ones can differ in their bytes
	Elements       map[string]string // of an array or vector set
	LastID         string            // of a stream, unless it is that of the last entry
	Groups         map[string]StreamGroup
}

// A StreamGroup is a consumer group, without its times.
type StreamGroup struct {
	LastDelivered string
	Consumers     []string
	Pending       []PendingEntry
}

// A PendingEntry has been delivered and not acknowledged.
type PendingEntry struct {
	ID, Consumer string
	Deliveries   int64
}

// A StreamEntry is one entry of a Redis stream.
type StreamEntry struct {
	ID     string
	Fields []string // names and values, alternating
}

// A Difference is one key on which two dumps disagree.
type Difference struct {
	Key         Key
	Left, Right Value
}

// A Diff is all the differences between two dumps, in key order.
type Diff []Difference

// How much a printed Diff shows.
const (
	shownKeys  = 10
	shownParts = 5
)

// Get returns the value of a key in database 0.
func (d Dump) Get(name string) Value { return d[Key{Name: name}] }

// Diff compares d, on the left, with another dump.
func (d Dump) Diff(right Dump) Diff {
	var diff Diff
	for key, value := range d {
		if !reflect.DeepEqual(value, right[key]) {
			diff = append(diff, Difference{key, value, right[key]})
		}
	}
	for key, value := range right {
		if _, both := d[key]; !both {
			diff = append(diff, Difference{Key: key, Right: value})
		}
	}
	slices.SortFunc(diff, func(a, b Difference) int {
		return cmp.Or(cmp.Compare(a.Key.DB, b.Key.DB), cmp.Compare(a.Key.Name, b.Key.Name))
	})
	return diff
}

func (k Key) String() string {
	if k.DB == 0 {
		return strconv.Quote(k.Name)
	}
	return fmt.Sprintf("%q in db %d", k.Name, k.DB)
}

func (d Diff) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "keys that differ: %d", len(d))
	for _, difference := range d[:min(len(d), shownKeys)] {
		fmt.Fprintf(&b, "\n  %s", difference)
	}
	return b.String()
}

// String names only the parts that differ, so that one wrong field of a big hash stands out.
func (d Difference) String() string {
	left, right := d.Left.parts(), d.Right.parts()
	names := maps.Clone(left)
	maps.Copy(names, right)
	var found []string
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if left[name] != right[name] {
			found = append(found, fmt.Sprintf("%s: %s vs %s", name, cmp.Or(left[name], "absent"), cmp.Or(right[name], "absent")))
		}
	}
	if more := len(found) - shownParts; more > 0 {
		found = append(found[:shownParts], fmt.Sprintf("and %d more", more))
	}
	return fmt.Sprintf("%s: %s", d.Key, strings.Join(found, "; "))
}

// parts spells out the value piece by piece, for people.
func (v Value) parts() map[string]string {
	parts := map[string]string{"(type)": v.Type, "(last id)": v.LastID}
	if v.Deadline != 0 {
		parts["(deadline)"] = strconv.FormatInt(v.Deadline, 10)
	}
	if v.Type == "string" || v.Text != "" {
		parts["value"] = fmt.Sprintf("%.200q (%d bytes)", v.Text, len(v.Text))
	}
	for field, value := range v.Hash {
		parts[fmt.Sprintf("field %q", field)] = fmt.Sprintf("%.200q", value)
	}
	for field, deadline := range v.FieldDeadlines {
		parts[fmt.Sprintf("deadline of %q", field)] = strconv.FormatInt(deadline, 10)
	}
	for i, rank := range v.Registers {
		parts[fmt.Sprintf("register %d", i)] = fmt.Sprint(rank)
	}
	for name, value := range v.Elements {
		parts[fmt.Sprintf("element %q", name)] = fmt.Sprintf("%.200q", value)
	}
	for name, group := range v.Groups {
		parts[fmt.Sprintf("group %q", name)] = fmt.Sprintf("%.1000s", fmt.Sprint(group))
	}
	for member := range v.Set {
		parts[fmt.Sprintf("member %q", member)] = "present"
	}
	for member, score := range v.ZSet {
		parts[fmt.Sprintf("score of %q", member)] = fmt.Sprint(score)
	}
	for i, element := range v.List {
		parts[fmt.Sprintf("element %d", i)] = fmt.Sprintf("%.200q", element)
	}
	for _, entry := range v.Stream {
		parts["entry "+entry.ID] = fmt.Sprintf("%.200q", entry.Fields)
	}
	return parts
}
