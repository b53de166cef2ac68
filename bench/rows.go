package bench

import (
	"fmt"
	"slices"
	"strings"
)

// A Row is one load, and what Outrigger should reach on it.
type Row struct {
	Name     string `json:"name"`
	Title    string `json:"title"`
	Clients  int    `json:"clients"`
	Pipeline int    `json:"pipeline"`
	Writes   int    `json:"writes"` // in one round

	MinRatio         float64 `json:"min_ratio"`                     // of the baseline's throughput
	MaxBytesPerWrite float64 `json:"max_bytes_per_write,omitempty"` // 0 for no target

	newWorkload      func() workload
	commandsPerWrite int    // if more than one
	script           string // for each client to load first
}

var rows = []Row{
	{
		Name: "set", Title: "SET, 16 clients, pipeline 32", newWorkload: newSets,
		Clients: 16, Pipeline: 32, Writes: 1_000_000, MinRatio: 0.52, MaxBytesPerWrite: 30,
	},
	{
		Name: "incr", Title: "INCR, 16 clients, pipeline 32", newWorkload: newIncrements,
		Clients: 16, Pipeline: 32, Writes: 1_000_000, MinRatio: 0.55,
	},
	{
		Name: "set-unpipelined", Title: "SET, 50 clients, no pipeline", newWorkload: newSets,
		Clients: 50, Pipeline: 1, Writes: 150_000, MinRatio: 0.60,
	},
	{
		Name: "hset", Title: "HSET, 16 clients, pipeline 32", newWorkload: newFields,
		Clients: 16, Pipeline: 32, Writes: 400_000, MinRatio: 0.5,
	},
	{
		Name: "zadd", Title: "ZADD, 16 clients, pipeline 32", newWorkload: newScores,
		Clients: 16, Pipeline: 32, Writes: 300_000, MinRatio: 0.5,
	},
	{
		Name: "queue", Title: "LPUSH with BRPOP, 16 clients, pipeline 32", newWorkload: newQueues,
		Clients: 16, Pipeline: 32, Writes: 600_000, MinRatio: 0.5,
	},
	{
		Name: "xadd", Title: "XADD, 16 clients, pipeline 32", newWorkload: newEntries,
		Clients: 16, Pipeline: 32, Writes: 300_000, MinRatio: 0.5,
	},
	{
		Name: "multi", Title: "MULTI, 16 clients, pipeline 32", newWorkload: newTransactions,
		Clients: 16, Pipeline: 32, Writes: 250_000, MinRatio: 0.5, commandsPerWrite: transactionCommands,
	},
	{
		Name: "evalsha", Title: "EVALSHA, 16 clients, pipeline 32", newWorkload: newScripts,
		Clients: 16, Pipeline: 32, Writes: 150_000, MinRatio: 0.5, script: quotaScript,
	},
}

// selectRows returns the named rows, or all of them for no names.
func selectRows(names []string) ([]Row, error) {
	if len(names) == 0 {
		return rows, nil
	}
	var known []string
	for _, row := range rows {
		known = append(known, row.Name)
	}
	var chosen []Row
	for _, name := range names {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, fmt.Errorf("--rows has %q; the rows are %s", name, strings.Join(known, ", "))
		}
		chosen = append(chosen, rows[i])
	}
	return chosen, nil
}
