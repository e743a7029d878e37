package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"text/tabwriter"
)

type result struct {
	Workload string `json:"workload"`
	About    string `json:"about"`
	Rows     []row  `json:"rows"`
}

type row struct {
	Library  string   `json:"library"`
	Servers  string   `json:"servers"`
	Figures  []figure `json:"figures"`
	Errors   int64    `json:"errors"`
	Overlaps int64    `json:"overlaps"`
}

// figure is one metric over all rounds.
type figure struct {
	Metric string  `json:"metric"`
	Median float64 `json:"median"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
	// Ratio says how many times better the first row's median is. The first row has none.
	Ratio float64 `json:"ratio,omitempty"`
}

func summarize(w workload, trials [][]*trial) result {
	r := result{Workload: w.name, About: w.about}
	for i, rounds := range trials {
		line := row{Library: rounds[0].Name, Servers: rounds[0].on.Name}
		for _, t := range rounds {
			line.Errors, line.Overlaps = line.Errors+t.errors, line.Overlaps+t.overlaps
		}
		for m, first := range rounds[0].readings {
			var values []float64
			for _, t := range rounds {
				values = append(values, t.readings[m].value)
			}
			f := figure{Metric: first.name, Median: median(values), Min: slices.Min(values), Max: slices.Max(values)}
			if i > 0 && f.Median > 0 && r.Rows[0].Figures[m].Median > 0 {
				if f.Ratio = r.Rows[0].Figures[m].Median / f.Median; first.lowerIsBest {
					f.Ratio = 1 / f.Ratio
				}
			}
			line.Figures = append(line.Figures, f)
		}
		r.Rows = append(r.Rows, line)
	}
	return r
}

func median[T ~int64 | ~float64](values []T) T {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func (r result) overlapped() bool {
	return slices.ContainsFunc(r.Rows, func(line row) bool { return line.Overlaps > 0 })
}

// print shows each median, half the range of the rounds as a share of it, and how
// many times better the first row is.
func (r result) print(out io.Writer) {
	fmt.Fprintf(out, "\n%s: %s\n", r.Workload, r.About)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "library\tservers\t")
	for _, f := range r.Rows[0].Figures {
		fmt.Fprintf(table, "%s\t", f.Metric)
	}
	fmt.Fprintln(table, "errors\toverlaps")
	for _, line := range r.Rows {
		fmt.Fprintf(table, "%s\t%s\t", line.Library, line.Servers)
		for _, f := range line.Figures {
			fmt.Fprint(table, threeDigits(f.Median))
			if f.Max > f.Min && f.Median > 0 {
				fmt.Fprintf(table, " ±%.0f%%", 50*(f.Max-f.Min)/f.Median)
			}
			if f.Ratio > 0 {
				fmt.Fprintf(table, " (%sx)", threeDigits(f.Ratio))
			}
			fmt.Fprint(table, "\t")
		}
		fmt.Fprintf(table, "%d\t%d\n", line.Errors, line.Overlaps)
	}
	table.Flush()
}

func threeDigits(v float64) string {
	if v == 0 {
		return "0"
	}
	decimals := 2 - int(math.Floor(math.Log10(math.Abs(v))))
	scale := math.Pow10(-min(decimals, 0))
	return strconv.FormatFloat(math.Round(v/scale*1e6)/1e6, 'f', max(decimals, 0), 64) + strconv.Itoa(int(scale))[1:]
}

func printList(out io.Writer, all []workload) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "group\tworkload\twork")
	for _, w := range all {
		fmt.Fprintf(table, "%s\t%s\t%s\n", w.group, w.name, w.about)
	}
	table.Flush()
}
