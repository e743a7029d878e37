package hold

import "time"

// KeepFor has the name stay taken for d from now, in place of what AtLeast asked for. It reports
// false, and changes nothing, if the vote no longer stands.
func (h *Hold) KeepFor(now time.Time, d time.Duration) (stands bool) {
	if !h.stands() {
		return false
	}
	h.keepUntil, h.delivered = now.Add(d), true
	return true
}
