package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/quorate/quorate/bench/internal/choice"
	"github.com/quorate/quorate/redlock/fence"
	"github.com/quorate/quorate/redlock/stock"
)

// shopEnv holds a shopConfig as JSON, and makes this program a shop.
const shopEnv = "QUORATE_FLASHSALE_SHOP"

type shopConfig struct {
	Number, Variant      int
	Addr, Lock, TrapURL  string
	StoreAddr, BooksAddr string
	PaymentsURL          string // empty if orders charge nothing
	LockAddrs            []string
	TTL, Work            time.Duration
}

// serveIfShop returns only if this process is no shop.
func serveIfShop() {
	if config := os.Getenv(shopEnv); config != "" {
		logging.Disable() // go-redis logs every failed dial
		fmt.Fprintln(os.Stderr, serveShop(config))
		os.Exit(1)
	}
}

// shop is the HTTP service, which is the same for every lock. It runs until it is killed.
type shop struct {
	shopConfig
	store, books *redis.Client
	payments     *http.Client
	seller       seller
}

func serveShop(config string) error {
	s := &shop{}
	if err := json.Unmarshal([]byte(config), &s.shopConfig); err != nil {
		return err
	}
	kinds, err := choice.Parse("the shop's lock", s.Lock, lockKinds)
	if err != nil {
		return err
	}
	// With no timeouts, a pause leaves no write's outcome unknown.
	s.store = redis.NewClient(&redis.Options{Addr: s.StoreAddr, ReadTimeout: -1, WriteTimeout: -1, PoolSize: 256})
	s.books = redis.NewClient(&redis.Options{Addr: s.BooksAddr, ReadTimeout: -1, WriteTimeout: -1, PoolSize: 256})
	s.payments = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}
	if s.seller, err = kinds[0].variants[s.Variant].open(context.Background(), s); err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /orders/{item}/{order}", s.order)
	mux.HandleFunc("PUT /stock/{item}/{count}", s.fill)
	mux.HandleFunc("GET /stock/{item}", s.count)
	return http.ListenAndServe(s.Addr, mux)
}

func ordersKey(item string) string { return "orders:" + item }

func (s *shop) order(w http.ResponseWriter, r *http.Request) {
	o := order{item: r.PathValue("item"), id: r.PathValue("order"), shop: s, waitAt: moment(r.FormValue("wait"))}
	switch err := s.seller.sell(r.Context(), o); {
	case errors.Is(err, stock.ErrSoldOut):
		w.WriteHeader(http.StatusGone)
	case errors.Is(err, fence.ErrStale):
		http.Error(w, err.Error(), http.StatusConflict)
	case err != nil:
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	case !failed(w, s.books.RPush(r.Context(), ordersKey(o.item), o.id).Err()):
		w.WriteHeader(http.StatusCreated)
	}
}

func (s *shop) fill(w http.ResponseWriter, r *http.Request) {
	if count, err := strconv.Atoi(r.PathValue("count")); !failed(w, err) {
		failed(w, s.seller.fill(r.Context(), r.PathValue("item"), count))
	}
}

func (s *shop) count(w http.ResponseWriter, r *http.Request) {
	if left, err := s.seller.left(r.Context(), r.PathValue("item")); !failed(w, err) {
		fmt.Fprint(w, left)
	}
}

func failed(w http.ResponseWriter, err error) bool {
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
	return err != nil
}

// order is one attempt to buy one item.
type order struct {
	item, id string
	shop     *shop
	waitAt   moment
}

// work is what every seller does between reading the stock and writing it. Its last
// step is check, which asks the lock whether it still stands.
func (o order) work(check func() error) error {
	time.Sleep(o.shop.Work)
	if err := errors.Join(o.reach(duringWork), check()); err != nil {
		return err
	}
	return o.reach(beforeWrite)
}

// workAndCharge is the work, and then the charge for the count that the order has read. The
// charge follows the last check of the lock, which is the most that a careful caller can do.
func (o order) workAndCharge(count int, check func() error) error {
	if err := o.work(check); err != nil {
		return err
	}
	return o.charge(count)
}

func noCheck() error { return nil }

// reach calls the trap if this is the order's moment, and waits for the go-ahead.
func (o order) reach(m moment) error {
	if o.waitAt != m {
		return nil
	}
	response, err := http.Get(o.shop.TrapURL + "?shop=" + strconv.Itoa(o.shop.Number))
	if err != nil {
		return err
	}
	return response.Body.Close()
}
