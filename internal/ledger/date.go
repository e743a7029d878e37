package ledger

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Inspect shows since when a lock has been held, but a vote has no field for that. Usually the token
// serves, because it is proposed from cluster time. But tokens never fall, so after a clock has been
// fast they stay ahead of the time for long. The date of the grant is then appended to the label.
// That needs no new format: older clients simply show it as part of the label.
const (
	dateSign   = " " + Namespace + "since:"
	dateDigits = 16
	// dateSlack is above what hand-overs, and the errors in cluster time, put a token ahead by.
	dateSlack = time.Second
)

// Date records when the vote was granted, in cluster time. Call it after each change of the token,
// since the date is stored only if the token is too far from it.
func (v *Vote) Date(granted int64) {
	// A user's label may itself end like a date. A real one must then follow, or it would be misread.
	_, lookalike := cutDate(v.Label)
	v.date = 0
	if v.Token-granted > dateSlack.Microseconds() || lookalike != 0 {
		v.date = granted
	}
}

// Granted returns the cluster time of the grant, to within a second. Older clients store no date, so
// for their votes it returns the token, which may be later than the grant.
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
