package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/term"
	"golang.org/x/text/width"
)

// colour is an SGR parameter.
type colour string

const plain, bold, red, green, yellow colour = "", "1", "31", "32", "33"

type cell struct {
	text   string
	colour colour
}

func cells(c colour, texts ...string) (row []cell) {
	for _, text := range texts {
		row = append(row, cell{text, c})
	}
	return row
}

// page collects what goes to stdout. It escapes all text that it is given.
type page struct {
	bytes.Buffer
	coloured bool
}

func newPage() *page { return &page{coloured: takesEscapes(os.Stdout) && variable("NO_COLOR") == ""} }

func takesEscapes(f *os.File) bool {
	return term.IsTerminal(int(f.Fd())) && variable("TERM") != "dumb" && enableEscapes(f)
}

func (p *page) line(c colour, format string, args ...any) {
	p.table("", [][]cell{cells(c, fmt.Sprintf(format, args...))})
}

// table aligns rows. The last cell of a row may run over the columns after it.
func (p *page) table(indent string, rows [][]cell) {
	widths := map[int]int{}
	for _, row := range rows {
		for i, c := range row[:len(row)-1] {
			widths[i] = max(widths[i], columns(printable(c.text)))
		}
	}
	for _, row := range rows {
		gap := indent
		for i, c := range row {
			text := printable(c.text)
			if p.coloured && c.colour != plain {
				fmt.Fprintf(p, "%s\x1b[%sm%s\x1b[0m", gap, c.colour, text)
			} else {
				p.WriteString(gap + text)
			}
			gap = strings.Repeat(" ", max(widths[i]-columns(text), 0)+2)
		}
		p.WriteByte('\n')
	}
}

// json adds a report as one line. encoding/json lets DEL, C1 controls and
// direction marks through, so they are escaped here.
func (p *page) json(report any) {
	text, _ := json.Marshal(report) // the reports hold nothing that can fail
	for _, r := range string(text) {
		if unicode.IsGraphic(r) {
			p.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(p, `\u%04x`, unit)
		}
	}
	p.WriteByte('\n')
}

func (p *page) print() error {
	if _, err := p.WriteTo(os.Stdout); err != nil {
		return &exitError{code: exitIO, cause: err}
	}
	return nil
}

// printable writes control characters and invalid bytes as Go escapes.
func printable(s string) string {
	var out strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if r != utf8.RuneError && unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			quoted := strconv.Quote(s[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return out.String()
}

// columns returns how wide printable text is on a terminal.
func columns(s string) (n int) {
	for _, r := range s {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Me):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
