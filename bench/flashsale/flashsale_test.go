package main

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/bench/internal/servers"
)

func TestMain(m *testing.M) {
	logging.Disable()
	serveIfShop()
	os.Exit(m.Run())
}

func TestFailoverBreaksSingleNodeAndBestEffortButNotQuorate(t *testing.T) {
	s, err := parseFlags([]string{"-lock", "single-node,quorate-best-effort,quorate", "-fault", "failover", "-stock", "100", "-ttl", "8s"}, io.Discard)
	require.NoError(t, err)
	for _, p := range s.pairs() {
		t.Run(p.lock.name, func(t *testing.T) {
			t.Parallel()
			r, err := p.best(t.Context(), s, "", io.Discard)
			require.NoError(t, err)
			assert.Equal(t, 100+r.Oversold, r.Sold)
			if p.lock.name != quorate.name {
				assert.Positive(t, r.Oversold)
				return
			}
			assert.Zero(t, r.Oversold)
			assert.False(t, r.Overtaken, "the lock itself must hold, with no help from the fence")
			assert.GreaterOrEqual(t, r.StallMillis, millis(s.ttl/2), "the fault must have hit a held lock")
		})
	}
}

func TestFenceGuardsTheStockAndOnlyAStrictLockGuardsACharge(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		lock, fault, ttl string
		chargesTwice     bool
	}{
		{"quorate-1-best-effort-fenced", "none", "8s", false},
		{"quorate-1-best-effort-fenced", "failover", "8s", true},
		{"quorate-1", "failover", "2s", false},
		{"quorate", "pause", "2s", true},
	} {
		t.Run(c.lock+" "+c.fault, func(t *testing.T) {
			t.Parallel()
			s, err := parseFlags([]string{"-charge", "-lock", c.lock, "-fault", c.fault, "-ttl", c.ttl, "-stock", "20"}, io.Discard)
			require.NoError(t, err)
			r, err := s.pairs()[0].best(t.Context(), s, "", io.Discard)
			require.NoError(t, err)
			assert.Zero(t, r.Oversold)
			assert.Equal(t, c.chargesTwice, r.DoubleCharges > 0, "%d double charges", r.DoubleCharges)
			assert.Equal(t, c.chargesTwice, r.Fenced > 0, "the fence must have refused the holder that charged in vain")
		})
	}
}

func TestDoubleChargesAreCountedOnlyIfEveryInvoiceWasCharged(t *testing.T) {
	doubles, err := (&payments{invoices: []int{3, 3, 2, 3, 1}}).doubleCharges(3)
	require.NoError(t, err)
	assert.Equal(t, 2, doubles)

	_, err = (&payments{invoices: []int{3, 3, 1}}).doubleCharges(3)
	require.ErrorContains(t, err, "1 invoices were never charged")
	_, err = (&payments{invoices: []int{2, 1, 0}}).doubleCharges(3)
	require.ErrorContains(t, err, "invoice 0 was charged")
}

func TestRunsOfSeveralCommandsAreCombinedInTheChart(t *testing.T) {
	saved, svg := filepath.Join(t.TempDir(), "saved.json"), filepath.Join(t.TempDir(), "chart.svg")
	require.NoError(t, os.WriteFile(saved, []byte(`
		[{"lock":"redsync","fault":"restart","charged":true,"oversold":1,"double_charges":2,"longest_stall_ms":9000},
		 {"lock":"redsync","fault":"restart","skipped":"the run failed"},
		 {"lock":"redsync","fault":"restart","charged":true,"longest_stall_ms":1000}]
		[{"lock":"redsync","fault":"restart","charged":true,"oversold":3,"double_charges":4,"longest_stall_ms":2000}]`), 0o600))
	require.NoError(t, run(t.Context(), []string{"-from", saved, "-svg", svg}, io.Discard, io.Discard))
	picture, err := os.ReadFile(svg)
	require.NoError(t, err)
	for _, label := range []string{">restart ×3<", ">4 / 6<", ">2.00 s<"} {
		assert.Contains(t, string(picture), label)
	}
}

func TestCrashOfTheStoreBreaksDecrButNotStock(t *testing.T) {
	s, err := parseFlags([]string{"-lock", "decr,quorate-segmented", "-fault", "store-crash", "-stock", "200", "-work", "50ms", "-ttl", "8s"}, io.Discard)
	require.NoError(t, err)
	for _, p := range s.pairs() {
		t.Run(p.lock.name, func(t *testing.T) {
			t.Parallel()
			r, err := p.best(t.Context(), s, "", io.Discard)
			require.NoError(t, err)
			assert.Equal(t, 200+r.Oversold, r.Sold)
			assert.Equal(t, p.mustHold(), r.Oversold == 0, "%d were oversold", r.Oversold)
		})
	}
}

func TestCrashOfTheStoreBreaksAPlainCountEvenUnderQuorate(t *testing.T) {
	s, err := parseFlags([]string{"-lock", "quorate", "-fault", "store-crash", "-stock", "40", "-work", "20ms", "-ttl", "8s"}, io.Discard)
	require.NoError(t, err)
	r, err := s.pairs()[0].best(t.Context(), s, "", io.Discard)
	require.NoError(t, err)
	assert.GreaterOrEqual(t, r.Oversold, 20, "all that was sold before the crash must be sold again")
}

func TestChecker(t *testing.T) {
	two, three := []string{"a", "b"}, []string{"c", "a", "b"}
	for name, c := range map[string]struct {
		books    books
		oversold int
		err      string
	}{
		"exact":             {books: books{stock: 2, orders: two, confirmed: []string{"b", "a"}}},
		"lost updates":      {books: books{stock: 1, orders: three, confirmed: three}, oversold: 2},
		"stock left":        {books: books{stock: 3, left: 1, orders: three, confirmed: three}, err: "ended with a stock of 1"},
		"negative stock":    {books: books{stock: 2, left: -1, orders: three, confirmed: three}, err: "stock of -1"},
		"items vanished":    {books: books{stock: 3, orders: two, confirmed: two}, err: "1 items are gone"},
		"order twice":       {books: books{stock: 2, orders: []string{"a", "a"}, confirmed: two}, err: "twice"},
		"order not stored":  {books: books{stock: 2, orders: two, confirmed: three}, err: "confirmed"},
		"order of no buyer": {books: books{stock: 2, orders: two, confirmed: []string{"a", "x"}}, err: "confirmed"},
	} {
		got, err := c.books.oversold()
		if c.err != "" {
			assert.ErrorContains(t, err, c.err, name)
		} else if assert.NoError(t, err, name) {
			assert.Equal(t, c.oversold, got, name)
		}
	}
}

func TestTimes(t *testing.T) {
	var purchases []purchase
	for i := range 100 {
		purchases = append(purchases, purchase{latency: time.Duration(100-i) * time.Millisecond, at: time.Duration(2000-10*i) * time.Millisecond})
	}
	var r result
	r.setTimes(purchases)
	assert.Equal(t, result{OrdersPerSecond: 50, P99Millis: 99, StallMillis: 1010}, r)
}

func TestListsAsPeopleTypeThem(t *testing.T) {
	s, err := parseFlags([]string{"-lock", " Quorate, single-node ,quorate,", "-fault", "PAUSE none"}, io.Discard)
	require.NoError(t, err)
	var runs []string
	for _, p := range s.pairs() {
		runs = append(runs, p.lock.name+" "+p.fault.name)
	}
	assert.Equal(t, []string{"quorate pause", "quorate-unfenced pause", "single-node pause", "quorate none", "single-node none"}, runs)

	s, err = parseFlags([]string{"-lock", "etcd,all", "-fault", "all"}, io.Discard)
	require.NoError(t, err)
	assert.Len(t, s.pairs(), len(lockKinds)*len(faults))
}

func TestBadFlagsNameTheCause(t *testing.T) {
	for want, args := range map[string][]string{
		`-lock has no "consul"; choose from mutex`: {"-lock", "consul"},
		"-fault is empty":                          {"-fault", " ,"},
		`unexpected argument "quorate"`:            {"-lock", "mutex,", "quorate"},
		"-shops is 1":                              {"-shops", "1"},
		"-runs is 0":                               {"-runs", "0"},
		"-ttl is 1s":                               {"-ttl", "1s"},
		"-svg":                                     {"-svg", filepath.Join(t.TempDir(), "absent", "a.svg")},
	} {
		_, err := parseFlags(args, io.Discard)
		assert.ErrorContains(t, err, want)
	}
}

func TestSenselessPairIsShownAsSuch(t *testing.T) {
	var out bytes.Buffer
	require.NoError(t, run(t.Context(), []string{"-lock", "mutex", "-fault", "failover", "-json"}, &out, io.Discard))
	var rows []result
	require.NoError(t, json.Unmarshal(out.Bytes(), &rows))
	assert.Equal(t, []result{{Lock: "mutex", Fault: "failover", Skipped: "it has no server"}}, rows)
}

func TestMissingServerSaysHowToInstallIt(t *testing.T) {
	_, err := servers.Find("quorate-absent-server", "its-package")
	require.ErrorIs(t, err, exec.ErrNotFound)
	assert.ErrorContains(t, err, "apt-get install its-package")
}

func TestSavedResultsAreDrawnAgain(t *testing.T) {
	saved, svg := filepath.Join(t.TempDir(), "saved.json"), filepath.Join(t.TempDir(), "chart.svg")
	require.NoError(t, os.WriteFile(saved, []byte(`[{"lock":"single-node","fault":"failover","sold":17,"oversold":7}]`), 0o600))
	var out bytes.Buffer
	require.NoError(t, run(t.Context(), []string{"-from", saved, "-svg", svg}, &out, io.Discard))
	assert.Regexp(t, `failover +single-node +17 +7`, out.String())
	picture, err := os.ReadFile(svg)
	require.NoError(t, err)
	assert.Contains(t, string(picture), ">7<")

	require.NoError(t, os.WriteFile(saved, []byte(`[{}]`), 0o600))
	assert.ErrorContains(t, run(t.Context(), []string{"-from", saved}, &out, io.Discard), "not the output of -json")
}
