package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/quorate/quorate/bench/internal/choice"
)

// result is one row. If Skipped gives a reason, nothing was measured.
type result struct {
	Lock            string  `json:"lock"`
	Fault           string  `json:"fault"`
	Stock           int     `json:"stock"`
	Sold            int     `json:"sold"`
	Oversold        int     `json:"oversold"`
	Charged         bool    `json:"charged"` // the orders called the payment service
	DoubleCharges   int     `json:"double_charges"`
	OrdersPerSecond float64 `json:"orders_per_second"`
	P99Millis       float64 `json:"p99_ms"`
	StallMillis     float64 `json:"longest_stall_ms"`
	Overtaken       bool    `json:"overtaken"` // another order was sold while the held one waited
	Fenced          int     `json:"fenced"`    // attempts that the store refused as stale
	Note            string  `json:"note,omitempty"`
	Skipped         string  `json:"skipped,omitempty"`
}

// setTimes measures up to the last purchase, so "sold out" replies count for nothing.
func (r *result) setTimes(purchases []purchase) {
	if len(purchases) == 0 {
		return
	}
	var latencies, times []time.Duration
	for _, p := range purchases {
		latencies, times = append(latencies, p.latency), append(times, p.at)
	}
	slices.Sort(latencies)
	slices.Sort(times)
	var stall, last time.Duration
	for _, at := range times {
		stall, last = max(stall, at-last), at
	}
	r.OrdersPerSecond = math.Round(10*float64(len(times))/last.Seconds()) / 10
	r.P99Millis, r.StallMillis = millis(latencies[(99*len(latencies)-1)/100]), millis(stall)
}

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

func (r result) harmless() bool { return r.Oversold == 0 && r.DoubleCharges == 0 }

func (r result) beats(other result) bool {
	if r.harmless() != other.harmless() {
		return r.harmless()
	}
	return r.OrdersPerSecond > other.OrdersPerSecond
}

func (r result) summary() string {
	if r.Skipped != "" {
		return "not run: " + r.Skipped
	}
	return fmt.Sprintf("sold %d of %d", r.Sold, r.Stock)
}

func printTable(out io.Writer, results []result) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "FAULT\tLOCK\tSOLD\tOVERSOLD\tDOUBLE CHARGES\tORDERS/S\tP99 MS\tLONGEST STALL MS\tNOTE")
	for _, r := range results {
		if r.Skipped != "" {
			fmt.Fprintf(table, "%s\t%s\t-\t-\t-\t-\t-\t-\tn/a: %s\n", r.Fault, r.Lock, r.Skipped)
			continue
		}
		if r.Fenced > 0 {
			r.Note = strings.TrimSpace(fmt.Sprintf("%s the fence refused %d", r.Note, r.Fenced))
		}
		doubleCharges := "-"
		if r.Charged {
			doubleCharges = strconv.Itoa(r.DoubleCharges)
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%s\t%.0f\t%.0f\t%.0f\t%s\n",
			r.Fault, r.Lock, r.Sold, r.Oversold, doubleCharges, r.OrdersPerSecond, r.P99Millis, r.StallMillis, r.Note)
	}
	return table.Flush()
}

func printJSON(out io.Writer, results []result) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(results)
}

// readResults reads a file to which one command or several have written their JSON.
func readResults(path string) (results []result, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	for {
		var rows []result
		if err := decoder.Decode(&rows); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("%s is not the output of -json: %w", path, err)
		}
		results = append(results, rows...)
	}
	if len(results) == 0 || slices.ContainsFunc(results, func(r result) bool { return !choice.Has(lockKinds, r.Lock) || !choice.Has(faults, r.Fault) }) {
		return nil, fmt.Errorf("%s is not the output of -json: it needs rows, each with a known lock and fault", path)
	}
	return results, nil
}
