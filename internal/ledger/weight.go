package ledger

// listedWeight is what a name costs that goes through the lists, in names that take the shortcut.
const listedWeight = 8

// Weight returns what a request may cost a server, in names that take the shortcut. A script
// whose requests weigh 1,024 in all runs for a few milliseconds.
func (r *Request) Weight() int {
	if len(r.Keys) > 1 || r.listed {
		return listedWeight * len(r.Keys)
	}
	return len(r.Keys)
}
