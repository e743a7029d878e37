package ledger

// listedWeight is how many times as much a name costs when its request takes no shortcut for one name.
const listedWeight = 8

// Weight estimates what a request costs a server, where a plain lock on one name costs 1. Redis does
// nothing else while a script runs, so batches are bounded by weight. One that weighs 1,024 runs for a
// few milliseconds.
func (r *Request) Weight() int {
	if len(r.Keys) > 1 || r.listed {
		return listedWeight * len(r.Keys)
	}
	return len(r.Keys)
}
