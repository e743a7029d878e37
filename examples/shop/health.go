package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// ready keeps customers away from a new copy until it can lock, which on new masters takes a
// quarantine. From then on it stays ready. A later outage hits every copy alike, and taking them
// all out of the balancer would also stop the requests that need no lock.
func (s *shop) ready(w http.ResponseWriter, r *http.Request) {
	if !s.opened.Load() {
		ctx, cancel := context.WithTimeout(r.Context(), 500*time.Millisecond)
		defer cancel()
		if err := s.locks.Ready(ctx); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		s.opened.Store(true)
	}
	fmt.Fprintln(w, "ready")
}

// showMetrics gives the locks' waits, holds and losses, and the state of each master.
func (s *shop) showMetrics(w http.ResponseWriter, r *http.Request) {
	var collected metricdata.ResourceMetrics
	if err := s.metrics.Collect(r.Context(), &collected); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(collected.ScopeMetrics) // the caller has gone
}
