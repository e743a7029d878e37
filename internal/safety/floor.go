package safety

// TokenEvidence is what a client knows of the tokens given so far, as it admits a ledger
// that has forgotten them. Times and tokens are both in microseconds.
type TokenEvidence struct {
	Top          int64 // the highest mark of any master that answered, or token that the client has seen
	ClusterTime  int64
	FastestClock int64 // of any master, now or when it last voted
}

// Floor returns the minimum for the tokens of a ledger that is being admitted.
//
// Suppose that Alice got token 100 on A and B, and B has forgotten it. With no floor, Bob could win on B and C
// with 90. The floor can be too low only if the masters that knew the last token have lost it or are silent,
// and the clocks that had reached it were set back or are gone.
func (p Plan) Floor(known TokenEvidence) int64 {
	floor := max(known.ClusterTime, known.Top)
	// An admitted majority shares a master with every winner, so its marks cover every token given.
	if !p.established {
		// The masters that saw the last token may all have forgotten it. But a token is proposed at a time that
		// the clocks of a majority have reached, and one of that majority is among those that answer now. It is
		// not known which, so the fastest counts: a slow clock could hold cluster time below that token.
		floor = max(floor, known.FastestClock)
	}
	return floor
}

// Proposal returns the token that a client asks for, given the highest that it has had.
//
// That is cluster time, as a rule. But a clock that ran fast may have been corrected since, and
// its master restarted. If a new client then admitted it, the floor is far below this
// client's last token, and only this client knows.
func Proposal(clusterTime, lastToken int64) int64 { return max(clusterTime, lastToken+1) }
