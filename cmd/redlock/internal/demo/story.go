package demo

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quorate/quorate/internal/server"
	"github.com/quorate/quorate/redlock"
)

const (
	// The indexes of the masters that are killed.
	restarted, staysDead = 3, 4
	// ordersPerAct is how many orders come in at once in each of the acts.
	ordersPerAct = initialStock / 4
	// salesShown is how many sales of an act get a line.
	salesShown = 4
	pollEvery  = 10 * time.Millisecond
)

// play lets the orders in, and injects the faults while they are being served.
func (d *demo) play(ctx context.Context) error {
	d.heading("All five masters vote. A lock needs three.")
	// Each act leaves orders waiting, so the next fault hits clients at work.
	d.admit(clientCount)
	if err := d.serve(ctx); err != nil {
		return err
	}

	if err := errors.Join(d.servers[restarted].Kill(), d.servers[staysDead].Kill()); err != nil {
		return err
	}
	d.heading("Masters %d and %d are killed. The other three are still a majority.", restarted+1, staysDead+1)
	if err := d.serve(ctx); err != nil {
		return err
	}

	if err := d.quarantine(ctx); err != nil {
		return err
	}
	if err := d.serve(ctx); err != nil {
		return err
	}
	close(d.pace) // from here on, only the stock limits the clients
	return nil
}

// quarantine restarts a master empty, and sells on until it may vote again.
func (d *demo) quarantine(ctx context.Context) error {
	if err := d.servers[restarted].restartEmpty(); err != nil {
		return err
	}
	d.heading("Master %d restarts empty. It has forgotten its votes, so it could give\n"+
		"  a second client a lock that is still held. It is quarantined instead.", restarted+1)
	status, err := d.awaitState(ctx, redlock.Quarantined)
	if err != nil {
		return err
	}
	d.note("master %d answers, but gives no vote for %.1f s", restarted+1, status.QuarantineLeft.Seconds())
	if err := d.serve(ctx); err != nil {
		return err
	}
	if _, err := d.awaitState(ctx, redlock.Voting); err != nil {
		return err
	}
	d.heading("The quarantine is over: all that master %d forgot has expired. It votes again.", restarted+1)
	return nil
}

func (d *demo) admit(orders int) {
	for range orders {
		d.pace <- struct{}{}
	}
}

// serve lets one act's orders in, and tells of the sales until as many are made.
func (d *demo) serve(ctx context.Context) error {
	_, before := d.shop.books()
	d.admit(ordersPerAct)
	// A sale that is under way got its votes in the act before.
	first := len(before) + min(len(before), 1)
	d.acts++
	for shown, goal := 0, d.acts*ordersPerAct; ctx.Err() == nil; server.Sleep(ctx, pollEvery) {
		stock, sales := d.shop.books()
		for ; shown < salesShown && first+shown < len(sales); shown++ {
			d.sale(sales[first+shown])
		}
		if len(sales) >= goal {
			d.note("... %d sold so far, %d left", len(sales), stock)
			return nil
		}
	}
	return context.Cause(ctx)
}

// awaitState waits until the restarted master is in a state.
func (d *demo) awaitState(ctx context.Context, want redlock.MasterState) (redlock.MasterStatus, error) {
	for ; ; server.Sleep(ctx, pollEvery) {
		status, err := d.watcher.Status(ctx)
		if err != nil {
			return redlock.MasterStatus{}, fmt.Errorf("waiting for master %d to be %s: %w", restarted+1, want, err)
		}
		if m := status.Masters[restarted]; m.State == want {
			return m, nil
		}
	}
}
