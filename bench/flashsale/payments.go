package main

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"sync"
)

// payments is an HTTP handler that stands for a payment service. It knows nothing of tokens
// and takes no idempotency key, so every call is a charge.
//
// An order charges the invoice whose number is the count that it has read, and lowering the
// count marks that invoice as paid. So only the lock keeps an invoice from being charged twice.
type payments struct {
	mu       sync.Mutex
	invoices []int // of the sale's item, once for each charge
}

func (p *payments) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	invoice, err := strconv.Atoi(r.FormValue("invoice"))
	if failed(w, err) || r.FormValue("item") != saleItem {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.invoices = append(p.invoices, invoice)
}

// doubleCharges counts the charges after each invoice's first. It fails unless all invoices
// from 1 to stock were charged and no others, so that a broken run cannot pass for a safe one.
func (p *payments) doubleCharges(stock int) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	charged := map[int]bool{}
	for _, invoice := range p.invoices {
		if invoice < 1 || invoice > stock {
			return 0, fmt.Errorf("invoice %d was charged, and there are only 1 to %d", invoice, stock)
		}
		charged[invoice] = true
	}
	if len(charged) < stock {
		return 0, fmt.Errorf("%d invoices were never charged", stock-len(charged))
	}
	return len(p.invoices) - stock, nil
}

// charge calls the payment service, if the sale has one.
func (o order) charge(invoice int) error {
	if o.shop.PaymentsURL == "" {
		return nil
	}
	response, err := o.shop.payments.PostForm(o.shop.PaymentsURL, url.Values{"item": {o.item}, "invoice": {strconv.Itoa(invoice)}})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the payment service answered %s", response.Status)
	}
	return nil
}
