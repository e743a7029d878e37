package demo

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

// narrator writes the story, in plain text of at most 80 columns. Only one
// goroutine uses it.
type narrator struct {
	out   io.Writer
	began time.Time
	addrs []string
}

func (n *narrator) introduce(kind string) {
	fmt.Fprintf(n.out, "Started %d masters: %s.\n", len(n.addrs), kind)
	fmt.Fprintf(n.out, "%d clients compete to sell %d items. A sale reads the stock, waits %v and\n"+
		"writes it back, so only the lock keeps an item from being sold twice.\n", clientCount, initialStock, checkoutTime)
	fmt.Fprintf(n.out, "MaxTTL is %v. These masters are known to be new, so they skip the first wait.\n", maxTTL)
}

func (n *narrator) heading(format string, args ...any) {
	fmt.Fprintf(n.out, "\n> %s\n", fmt.Sprintf(format, args...))
}

func (n *narrator) note(format string, args ...any) {
	fmt.Fprintf(n.out, "  %4.1f s  %s\n", time.Since(n.began).Seconds(), fmt.Sprintf(format, args...))
}

func (n *narrator) sale(s sale) {
	var votes strings.Builder
	for i, addr := range n.addrs {
		if slices.Contains(s.votes, addr) {
			fmt.Fprint(&votes, i+1)
		} else {
			votes.WriteByte('-')
		}
	}
	n.note("client %s  votes %s  valid %4d ms  token %d  %2d left",
		s.client, &votes, s.validity.Milliseconds(), s.token, s.left)
}

// conclude prints the books, and returns what is wrong with them.
func (n *narrator) conclude(stock int, sales []sale) error {
	counts := map[string]int{}
	for _, s := range sales {
		counts[s.client]++
	}
	var shares []string
	for client, count := range counts {
		shares = append(shares, fmt.Sprintf("%s %d", client, count))
	}
	slices.Sort(shares)
	fmt.Fprintf(n.out, "\nSold %d of %d in %.1f s (%s), with %d left.\n",
		len(sales), initialStock, time.Since(n.began).Seconds(), strings.Join(shares, ", "), stock)
	if err := audit(initialStock, sales); err != nil {
		return err
	}
	fmt.Fprintln(n.out, "OK: nothing was oversold, and every token was above the one before.")
	return nil
}
