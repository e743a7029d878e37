package ledger

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// inspect reads name 0's whole record, and calls between after each page but the last.
func (s orderRun) inspect(reading Reading, between func()) (record Record) {
	request := Inspect(&Layout{}, modelKeys[0], reading)
	for range 1000 {
		var text string
		reads := s.reads(func() { text = s.run(request)[0].Text })
		require.Less(s.t, reads, 1000)
		require.Less(s.t, len(text), 100_000)
		require.NoError(s.t, record.AddPage(text))
		if record.Next == "" {
			return record
		}
		request = InspectPage(&Layout{}, modelKeys[0], record.Next)
		between()
	}
	s.t.Fatal("the pages do not end")
	return record
}

func TestInspectSeesEveryReaderWhileTheirListIsReordered(t *testing.T) {
	t.Parallel()
	s := newOrderRun(t)
	readers := s.bidders(3000, Shared, 0)
	s.runAll(Done, readers, acquiring)
	s.runAll(Done, s.bidders(10, Shared, 1), acquiring)
	s.runAll(Blocked, s.bidders(20, Exclusive, 0), acquiring)
	record := s.inspect(Exact, func() {
		s.model.advance(tick)
		s.Shuffle(len(readers), func(i, j int) { readers[i], readers[j] = readers[j], readers[i] })
		s.runAll(Done, readers[:200], renewing)
		s.runAll(Done, readers[200:220], func(b *bidder) Request { return b.Release(ReleaseOptions{Remain: 50 * tick}) })
	})
	require.Len(t, record.Votes, len(readers))
	require.Equal(t, 20, record.Waiters)
}

func TestInspectSeesAReaderThatIsLeftAloneBetweenPages(t *testing.T) {
	t.Parallel()
	s := newOrderRun(t)
	readers := s.bidders(600, Shared, 0)
	s.runAll(Done, readers, acquiring)
	record := s.inspect(Exact, func() { s.runAll(Done, readers[1:], leaving) })
	require.Len(t, record.Votes, 1)
	require.Equal(t, readers[0].Vote.ID, record.Votes[0].ID)
}

func TestInspectsOfOneScriptShareAPage(t *testing.T) {
	t.Parallel()
	s := newOrderRun(t)
	s.runAll(Done, s.bidders(300, Shared, 0), acquiring)
	look := Inspect(&Layout{}, modelKeys[0], Exact)
	results := s.run(look, look, look)
	deferred, err := ParseRecord(results[2].Text)
	require.NoError(t, err)
	require.Equal(t, Record{Next: string(Exact)}, deferred)
}

func TestWalkTakesAsFewScriptsBesideOtherNamesAsAlone(t *testing.T) {
	t.Parallel()
	s := newOrderRun(t)
	s.runAll(Done, s.bidders(600, Shared, 0), acquiring)
	scripts := func(reading Reading) int {
		n := 1
		require.Len(t, s.inspect(reading, func() { n++ }).Votes, 600)
		return n
	}
	alone := scripts(Walked)
	require.Equal(t, 2, alone)
	s.addNames(50_000, s.model.after(modelMaxTTL))
	require.Equal(t, alone, scripts(Walked))
	require.Equal(t, alone, scripts(Brief))
}

func TestWalkSeesEveryReaderWhileTheyRenew(t *testing.T) {
	t.Parallel()
	for name, pause := range map[string]func(orderRun){
		"to a later deadline":  func(s orderRun) { s.model.advance(tick) },
		"to the same deadline": func(orderRun) {},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newOrderRun(t)
			readers := s.bidders(1200, Shared, 0)
			s.runAll(Done, readers, acquiring)
			s.runAll(Blocked, s.bidders(700, Exclusive, 0), acquiring)
			record := s.inspect(Walked, func() {
				pause(s)
				s.runAll(Done, readers[500:520], renewing) // the first page ends among these
			})
			require.Len(t, record.Votes, len(readers))
			require.Equal(t, 700, record.Waiters)
		})
	}
}

func TestBriefReadingCostsTheSameBesideAnyQueue(t *testing.T) {
	t.Parallel()
	reads := func(n int) int {
		s := newOrderRun(t)
		require.Equal(t, Done, s.status(acquiring(s.bidder(Exclusive, 0))))
		s.runAll(Blocked, s.bidders(n, Exclusive, 0), acquiring)
		return s.reads(func() {
			record, err := ParseRecord(s.run(Inspect(&Layout{}, modelKeys[0], Brief))[0].Text)
			require.NoError(t, err)
			require.Empty(t, record.Next)
			require.Len(t, record.Votes, 1)
			require.Equal(t, BriefWaiters, record.Waiters)
		})
	}
	require.Equal(t, reads(20), reads(2000))
}
