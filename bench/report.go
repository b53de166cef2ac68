package bench

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

// A Report is the outcome of one run, and the JSON that --json prints.
type Report struct {
	Store    string   `json:"store"`
	Platform string   `json:"platform"`
	CPUs     int      `json:"cpus"`
	Keys     int      `json:"keys"`
	Results  []Result `json:"results"`
}

// A Result is one row on both systems.
type Result struct {
	Row
	Baseline  Series  `json:"baseline"`
	Outrigger Series  `json:"outrigger"`
	Ratio     float64 `json:"ratio"` // of the median throughputs
}

// A Series is one system's rounds.
type Series struct {
	Median Measurement   `json:"median"` // of each figure by itself
	Rounds []Measurement `json:"rounds"`
}

// A Measurement is the figures of one round.
type Measurement struct {
	WritesPerSecond   float64            `json:"writes_per_second"`
	BytesPerWrite     float64            `json:"bytes_per_write"`      // between the sites
	CPUMicrosPerWrite map[string]float64 `json:"cpu_micros_per_write"` // by process
}

func newResult(row Row, baseline, outrigger []Measurement) Result {
	r := Result{Row: row, Baseline: newSeries(baseline), Outrigger: newSeries(outrigger)}
	r.Ratio = r.Outrigger.Median.WritesPerSecond / r.Baseline.Median.WritesPerSecond
	return r
}

func newSeries(rounds []Measurement) Series {
	s := Series{Rounds: rounds, Median: Measurement{
		WritesPerSecond:   median(rounds, func(m Measurement) float64 { return m.WritesPerSecond }),
		BytesPerWrite:     median(rounds, func(m Measurement) float64 { return m.BytesPerWrite }),
		CPUMicrosPerWrite: map[string]float64{},
	}}
	for process := range rounds[0].CPUMicrosPerWrite {
		s.Median.CPUMicrosPerWrite[process] = median(rounds, func(m Measurement) float64 { return m.CPUMicrosPerWrite[process] })
	}
	return s
}

func median(rounds []Measurement, figure func(Measurement) float64) float64 {
	figures := make([]float64, len(rounds))
	for i, m := range rounds {
		figures[i] = figure(m)
	}
	slices.Sort(figures)
	return (figures[(len(figures)-1)/2] + figures[len(figures)/2]) / 2
}

func (r Report) print(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "%s on %s, %d CPUs, %s keys. Medians of %d rounds.\nThe baseline is that store with one ordinary replica and no proxy.\n\n",
		r.Store, r.Platform, r.CPUs, humanize.Comma(int64(r.Keys)), len(r.Results[0].Baseline.Rounds))
	r.printTargets(table)
	fmt.Fprintln(table)
	r.printCosts(table)
	return table.Flush()
}

func (r Report) printTargets(table io.Writer) {
	fmt.Fprintln(table, "Load\tBaseline\tOutrigger\tRatio\tTarget")
	for _, result := range r.Results {
		fmt.Fprintf(table, "%s\t%s\t%s\t%.2fx\t%.2fx, %s\n", result.Title,
			rate(result.Baseline.Median.WritesPerSecond), rate(result.Outrigger.Median.WritesPerSecond),
			result.Ratio, result.MinRatio, verdict(result.Ratio >= result.MinRatio))
	}
	for _, result := range r.Results {
		if limit := result.MaxBytesPerWrite; limit > 0 {
			theirs, ours := result.Baseline.Median.BytesPerWrite, result.Outrigger.Median.BytesPerWrite
			fmt.Fprintf(table, "Bytes per write between sites (%s)\t%.1f\t%.1f\t%.2fx\t%.0f or fewer, %s\n",
				result.Name, theirs, ours, ours/theirs, limit, verdict(ours <= limit))
		}
	}
}

func (r Report) printCosts(table io.Writer) {
	processes := slices.Sorted(maps.Keys(r.Results[0].Outrigger.Median.CPUMicrosPerWrite))
	fmt.Fprint(table, "CPU µs per write")
	for _, process := range processes {
		fmt.Fprintf(table, "\t%s", process)
	}
	fmt.Fprintln(table, "\tall\tbytes per write")

	line := func(label string, m Measurement) {
		fmt.Fprint(table, label)
		var all float64
		for _, process := range processes {
			if micros, ran := m.CPUMicrosPerWrite[process]; ran {
				fmt.Fprintf(table, "\t%.2f", micros)
				all += micros
			} else {
				fmt.Fprint(table, "\t-")
			}
		}
		fmt.Fprintf(table, "\t%.2f\t%.1f\n", all, m.BytesPerWrite)
	}
	for _, result := range r.Results {
		line(result.Name+", baseline", result.Baseline.Median)
		line(result.Name+", Outrigger", result.Outrigger.Median)
	}
}

func rate(perSecond float64) string { return humanize.Comma(int64(perSecond)) + "/s" }

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}
