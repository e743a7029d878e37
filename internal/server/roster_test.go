package server

import "github.com/quorate/quorate/internal/ledger"

// loneRoster is that of a client with one master.
type loneRoster struct{}

func (loneRoster) NoteFor(int) *string              { return new("1") }
func (loneRoster) RuledOutBy(int, ledger.Notes) int { return 0 }
