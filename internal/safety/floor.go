package safety

// TokenEvidence is what a client knows of the tokens given so far, as it admits a ledger
// that has forgotten them. Times and tokens are both in microseconds.
type TokenEvidence struct {
	Top          int64 // the highest mark of any master that answered, or token that the client has seen
	ClusterTime  int64
	FastestClock int64 // of any master, now or when it last voted
}

// Floor returns what no earlier token is above.
func (p Plan) Floor(known TokenEvidence) int64 {
	floor := max(known.ClusterTime, known.Top)
	// An admitted majority shares a master with every winner, so its marks cover every token given.
	if !p.established {
		// The masters that saw the last token may all have forgotten it. The clocks of a
		// majority had reached that token when it was proposed, and one of those is here.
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
