package ledger

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A vote has no field for the time of its grant. A token is proposed from cluster time, so
// the two usually have the same digits, and those are stored once. But tokens never fall, and
// after a clock has been fast they stay ahead for long. The time is then stored behind the
// label, where it travels with the vote, and where clients that know nothing of it show it as text.
const (
	dateSign   = " " + Namespace + "since:"
	dateDigits = 16
	// dateSlack is above what hand-overs, and the errors in cluster time, put a token ahead by.
	dateSlack = time.Second
)

// Date sets when the vote was granted, in cluster time. It follows each choice of a token.
func (v *Vote) Date(granted int64) {
	_, lookalike := cutDate(v.Label) // which would be taken for the date, if none followed it
	v.date = 0
	if v.Token-granted > dateSlack.Microseconds() || lookalike != 0 {
		v.date = granted
	}
}

// Granted returns the cluster time of the grant, to within a second. If a client that dates
// no votes has stored this one, the grant may have been earlier.
func (v *Vote) Granted() int64 { return cmp.Or(v.date, v.Token) }

func (v *Vote) appendLabel(b []byte) []byte {
	b = append(b, v.Label...)
	if v.date == 0 {
		return b
	}
	return fmt.Appendf(b, "%s%0*d", dateSign, dateDigits, v.date)
}

// cutDate is the inverse of appendLabel.
func cutDate(text string) (label string, date int64) {
	digitsAt := max(len(text)-dateDigits, 0)
	label, signed := strings.CutSuffix(text[:digitsAt], dateSign)
	if !signed {
		return text, 0
	}
	micros, err := strconv.ParseUint(text[digitsAt:], 10, 53)
	if err != nil || micros == 0 {
		return text, 0
	}
	return label, int64(micros)
}
