package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/quorate/quorate/redlock"
)

// drawLocks lists the holders, and if detailed, each master's vote under each name.
func drawLocks(out *page, locks []redlock.LockInfo, detailed bool) {
	heading := cells(bold, "NAME", "STATE", "HOLDER", "TOKEN", "HELD", "LEFT", "WAITERS", "VOTES")
	switch {
	case len(locks) == 0:
		out.line(plain, "No locks are held.")
	case detailed:
		for i, lock := range locks {
			if i > 0 {
				out.WriteByte('\n')
			}
			out.table("", append([][]cell{heading}, holderRows(lock)...))
			out.table("  ", voteRows(lock))
		}
	default:
		rows := [][]cell{heading}
		for _, lock := range locks {
			rows = append(rows, holderRows(lock)...)
		}
		out.table("", rows)
	}
}

func holderRows(lock redlock.LockInfo) (rows [][]cell) {
	add := func(state cell, holder, token, held, left, votes string) {
		rows = append(rows, append([]cell{{lock.Name, plain}, state}, cells(plain, holder, token, held, left, strconv.Itoa(lock.Waiters), votes)...))
	}
	for _, h := range lock.Holders {
		state := stateOf(h)
		if h.BestEffort {
			state.text += ", best effort"
		}
		add(state, h.Label, strconv.FormatInt(h.Token, 10), brief(max(time.Since(h.Since), 0)).String(), brief(h.Left).String(),
			fmt.Sprintf("%d/%d", len(h.Masters), len(lock.Masters)))
	}
	if lock.Foreign {
		add(cell{"foreign", yellow}, "-", "-", "-", "-", "-")
	} else if !lock.Held() {
		add(cell{"free", green}, "-", "-", "-", "-", "-")
	}
	return rows
}

func stateOf(h redlock.Holder) cell {
	switch {
	case h.Revoked:
		return cell{"revoked", red}
	case h.Finished:
		return cell{"finished", green}
	case h.Kept:
		return cell{"ended, name kept", yellow}
	case h.Kind == redlock.KindPermit:
		return cell{fmt.Sprintf("permit of %d", h.Permits), yellow}
	}
	return cell{string(h.Kind), yellow}
}

func voteRows(lock redlock.LockInfo) (rows [][]cell) {
	for _, m := range lock.Masters {
		vote := cell{count(m.Votes, "vote"), plain}
		switch {
		case m.Err != nil:
			vote = cell{"unknown: " + reason(m.Err), red}
		case m.Foreign && lock.OtherPrefix != nil:
			vote = cell{"a lock with another prefix", yellow}
		case m.Foreign:
			vote = cell{"a key that is not Quorate's", yellow}
		}
		if m.Waiters > 0 {
			vote.text += ", " + count(m.Waiters, "waiter")
		}
		rows = append(rows, []cell{{m.Addr, plain}, vote})
	}
	return rows
}

// statusReport is the JSON of status. With an error, Locks is null: unknown, not free.
type statusReport struct {
	Locks []lockReport `json:"locks"`
	Error string       `json:"error,omitempty"`
}

type lockReport struct {
	Name    string         `json:"name"`
	Held    bool           `json:"held"`
	Foreign bool           `json:"foreign"`
	Waiters int            `json:"waiters"`
	Holders []holderReport `json:"holders"`
	Masters []voteReport   `json:"masters"`
}

type holderReport struct {
	Kind       redlock.Kind `json:"kind"`
	Permits    int          `json:"permits,omitempty"`
	Label      string       `json:"label"`
	Token      int64        `json:"token"`
	Since      time.Time    `json:"since"`
	LeftMS     float64      `json:"left_ms"`
	Revoked    bool         `json:"revoked"`
	BestEffort bool         `json:"best_effort"`
	Finished   bool         `json:"finished"`
	Kept       bool         `json:"kept"`
	Masters    []string     `json:"masters"`
}

type voteReport struct {
	Addr    string `json:"addr"`
	Votes   int    `json:"votes"`
	Foreign bool   `json:"foreign"`
	Waiters int    `json:"waiters"`
	Error   string `json:"error,omitempty"`
}

func newStatusReport(locks []redlock.LockInfo, err error) statusReport {
	if err != nil {
		return statusReport{Error: reason(err)}
	}
	report := statusReport{Locks: []lockReport{}}
	for _, lock := range locks {
		l := lockReport{Name: lock.Name, Held: lock.Held(), Foreign: lock.Foreign, Waiters: lock.Waiters, Holders: []holderReport{}}
		for _, h := range lock.Holders {
			l.Holders = append(l.Holders, holderReport{
				h.Kind, h.Permits, h.Label, h.Token, h.Since.UTC(), milliseconds(h.Left), h.Revoked, h.BestEffort, h.Finished, h.Kept, h.Masters,
			})
		}
		for _, m := range lock.Masters {
			l.Masters = append(l.Masters, voteReport{m.Addr, m.Votes, m.Foreign, m.Waiters, reason(m.Err)})
		}
		report.Locks = append(report.Locks, l)
	}
	return report
}
