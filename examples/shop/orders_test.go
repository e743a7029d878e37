package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed"
	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/fence"
)

func startServers(t *testing.T) (masters *rig.Rig, store *testbed.Process) {
	t.Parallel()
	return rig.New(t, 3, redlock.DefaultMaxTTL), rig.Fresh(t, 1, redlock.DefaultMaxTTL).Masters[0]
}

func (s *shop) status(method, target string) int {
	recorder := httptest.NewRecorder()
	s.routes().ServeHTTP(recorder, httptest.NewRequest(method, target, nil))
	return recorder.Code
}

func TestTwoShopsSellExactlyTheStock(t *testing.T) {
	masters, store := startServers(t)
	var shops [2]*shop
	for i := range shops {
		shops[i] = &shop{locks: masters.Client(), store: store.Admin(), patience: rig.Patience}
	}
	require.Equal(t, http.StatusOK, shops[0].status(http.MethodPut, "/stock/lamp?count=20"))

	var sold atomic.Int64
	var buyers sync.WaitGroup
	for i := range 50 {
		buyers.Go(func() {
			if status := shops[i%2].status(http.MethodPost, "/buy/lamp"); status == http.StatusOK {
				sold.Add(1)
			} else {
				assert.Equal(t, http.StatusConflict, status)
			}
		})
	}
	buyers.Wait()
	assert.EqualValues(t, 20, sold.Load())
}

func TestEachRefusalHasItsStatus(t *testing.T) {
	masters, store := startServers(t)
	ctx := rig.Context(t)
	s := &shop{locks: masters.Client(), store: store.Admin(), patience: 2 * time.Second}
	assert.Equal(t, http.StatusBadRequest, s.status(http.MethodPut, "/stock/lamp?count=-1"))
	assert.Equal(t, http.StatusBadRequest, s.status(http.MethodPost, "/buy/"+strings.Repeat("x", maxItemBytes+1)))
	assert.Equal(t, http.StatusConflict, s.status(http.MethodPost, "/buy/never-stocked"))

	_, err := masters.Client().Lock(ctx, "lock:busy")
	require.NoError(t, err)
	assert.Equal(t, http.StatusTooManyRequests, s.status(http.MethodPost, "/buy/busy"))

	require.NoError(t, fence.Set(ctx, store.Admin(), "stock:overtaken", 1<<52, "5"))
	assert.Equal(t, http.StatusServiceUnavailable, s.status(http.MethodPost, "/buy/overtaken"))

	require.NoError(t, store.Kill())
	assert.Equal(t, http.StatusInternalServerError, s.status(http.MethodPost, "/buy/lamp"))

	require.NoError(t, testbed.CloseAll(masters.Masters[:2]))
	assert.Equal(t, http.StatusServiceUnavailable, s.status(http.MethodPost, "/buy/desk"))
}
