package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strconv"

	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/fence"
)

const maxItemBytes = 200

var errSoldOut = errors.New("sold out")

func (s *shop) buy(w http.ResponseWriter, r *http.Request) {
	s.change(w, r, func(left int) (int, error) {
		if left == 0 {
			return 0, errSoldOut
		}
		// Your own work goes here. No other order for this item runs meanwhile.
		return left - 1, nil
	})
}

func (s *shop) setStock(w http.ResponseWriter, r *http.Request) {
	count, err := strconv.Atoi(r.FormValue("count"))
	if err != nil || count < 0 {
		http.Error(w, "count must be a whole number, 0 or more", http.StatusBadRequest)
		return
	}
	s.change(w, r, func(int) (int, error) { return count, nil })
}

// change reads an item's stock, and writes what next makes of it, all under its lock.
func (s *shop) change(w http.ResponseWriter, r *http.Request, next func(left int) (int, error)) {
	item := r.PathValue("item")
	if len(item) > maxItemBytes {
		http.Error(w, "the item's name is too long", http.StatusBadRequest)
		return
	}
	key, left, written := "stock:"+item, 0, false
	err := s.locks.Do(r.Context(), "lock:"+item, func(ctx context.Context) error {
		// The token lets the store refuse us if we are paused past the lease.
		lease, _ := redlock.FromContext(ctx)
		text, err := fence.Get(ctx, s.store, key, lease.Token())
		if err != nil {
			return err
		}
		if left, err = strconv.Atoi(cmp.Or(text, "0")); err != nil {
			return err
		}
		if left, err = next(left); err != nil {
			return err
		}
		err = fence.Set(ctx, s.store, key, lease.Token(), strconv.Itoa(left))
		written = err == nil
		return err
	}, redlock.WaitAtMost(s.patience))

	if !written { // a write that the fence accepted stands, even if the lease was lost since
		refuse(w, err)
		return
	}
	fmt.Fprintln(w, left, "left")
}

func refuse(w http.ResponseWriter, err error) {
	switch {
	case errors.Is(err, errSoldOut):
		http.Error(w, "sold out", http.StatusConflict)
	case errors.Is(err, redlock.ErrHeld):
		w.Header().Set("Retry-After", "1")
		http.Error(w, "too many orders for this item; try again", http.StatusTooManyRequests)
	case errors.Is(err, redlock.ErrNoQuorum), errors.Is(err, fence.ErrStale):
		w.Header().Set("Retry-After", "1")
		http.Error(w, "nothing was changed; try again", http.StatusServiceUnavailable)
	default: // the store failed or the lease was lost, perhaps with the write on its way
		slog.Error("changing the stock", "error", err)
		http.Error(w, "the outcome is unknown", http.StatusInternalServerError)
	}
}
