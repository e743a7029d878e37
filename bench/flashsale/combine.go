package main

import "slices"

// combined stands for all runs of one lock under one fault. It has the sums of their items
// oversold and double charges, and the medians of their rates and stalls.
type combined struct {
	result
	runs int // that were measured
}

// combine returns one entry for each lock and fault, in the order of their first rows.
func combine(results []result) []combined {
	type key struct{ lock, fault string }
	var order []key
	rows := map[key][]result{}
	for _, r := range results {
		k := key{r.Lock, r.Fault}
		if rows[k] == nil {
			order = append(order, k)
		}
		rows[k] = append(rows[k], r)
	}
	var all []combined
	for _, k := range order {
		all = append(all, combineRuns(rows[k]))
	}
	return all
}

func combineRuns(runs []result) combined {
	sum := result{Lock: runs[0].Lock, Fault: runs[0].Fault}
	var rates, stalls []float64
	for _, r := range runs {
		if r.Skipped != "" {
			continue
		}
		sum.Charged = sum.Charged || r.Charged
		sum.Oversold += r.Oversold
		sum.DoubleCharges += r.DoubleCharges
		rates = append(rates, r.OrdersPerSecond)
		stalls = append(stalls, r.StallMillis)
	}
	if len(rates) == 0 {
		return combined{result: runs[0]}
	}
	sum.OrdersPerSecond, sum.StallMillis = median(rates), median(stalls)
	return combined{sum, len(rates)}
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
