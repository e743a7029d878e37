package mutants

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// score is how the search has fared. It is safe for concurrent use.
type score struct {
	mutants, cases int // in all

	mu                                            sync.Mutex
	caught, asserted                              []string
	unreached, missed, cutShort, stopped, outside []string
}

func (s *score) add(m *mutant, result outcome) {
	s.mu.Lock()
	defer s.mu.Unlock()
	verdict, list := "missed", &s.missed
	switch {
	case result.violation != "" && result.asserted:
		verdict, list = "broke", &s.asserted
	case result.violation != "":
		verdict, list = "caught", &s.caught
	case result.failed:
		verdict, list = "stopped", &s.stopped
	case result.offered == 0:
		list = &s.unreached
	case len(result.cases) < result.offered:
		list = &s.cutShort
	}
	*list = append(*list, m.name)
	fmt.Printf("%-7s %5.1fs %4d of %4d cases %s %s\n", verdict, result.took.Seconds(), len(result.cases), result.offered, m.name, result.violation)
}

func (s *score) summary() string {
	caught := len(s.caught) + len(s.asserted)
	searched := caught + len(s.unreached) + len(s.missed) + len(s.cutShort) + len(s.stopped)
	counted := searched + len(s.outside)
	var text strings.Builder
	fmt.Fprintf(&text, "\nIn %v of processor time the search played %d cases. Each mutant got up to %v for those in which it differs.\n",
		*searchFor, s.cases, cmp.Or(*searchEach, *searchFor))
	fmt.Fprintf(&text, "Of %d mutants, %d break exclusion or tokens. The search caught %d: %d%%.\n", s.mutants, counted, caught, 100*caught/max(counted, 1))
	fmt.Fprintf(&text, "That is %d%% of the %d that the simulator can run.\n", 100*caught/max(searched, 1), searched)
	list := func(title string, names []string) {
		fmt.Fprintf(&text, "\n%s (%d): %s\n", title, len(names), strings.Join(slices.Sorted(slices.Values(names)), " "))
	}
	list("Caught by an invariant that the client asserts", s.asserted)
	list("Missed, as they differ from the product in no case", s.unreached)
	list("Missed in every case in which they differ", s.missed)
	list("Missed, with cases left when their time was up", s.cutShort)
	list("Missed, as the search failed for another reason than a violation of theirs", s.stopped)
	list("Missed, as the simulator cannot run them", s.outside)
	return text.String()
}
