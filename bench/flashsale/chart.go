package main

import (
	"bytes"
	"fmt"
	"image/color"
	"os"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// The chart has a row for each lock: its name, a bar for its speed, and a cell for each
// fault. Across, the unit is a point; down, a row.
const (
	chartWidth, margin, barsLeft, barsWidth = 730.0, 6.0, 170.0, 120.0
	rowHeight                               = 30
)

var (
	ink          = color.RGBA{0x1f, 0x23, 0x28, 0xff}
	faint        = color.RGBA{0x59, 0x63, 0x6e, 0xff}
	ours         = color.RGBA{0x09, 0x69, 0xda, 0xff}
	theirs       = color.RGBA{0xaf, 0xb8, 0xc1, 0xff}
	safe         = color.RGBA{0xda, 0xf5, 0xe0, 0xff}
	oversold     = color.RGBA{0xc4, 0x21, 0x2c, 0xff}
	chargedTwice = color.RGBA{0xff, 0xd3, 0x7a, 0xff}
	unused       = color.RGBA{0xf3, 0xf4, 0xf6, 0xff}
)

type chart struct {
	*plot.Plot
	locks, faults []string
	fastest       float64        // with no fault
	charged       bool           // some sale had a payment service
	runs          map[string]int // by fault, the most that a lock had
}

func writeChart(path string, results []result) error {
	cells := combine(results)
	c := newChart(cells)
	c.addHeadings()
	for _, r := range cells {
		y := -float64(slices.Index(c.locks, r.Lock))
		c.addCell(r.result, y)
		if r.Fault == noFault.name && r.OrdersPerSecond > 0 {
			c.addBar(r.result, y)
		}
	}
	c.X.Min, c.X.Max, c.Y.Min, c.Y.Max = 0, chartWidth, -float64(len(c.locks))-0.4, 1.8
	canvas := vgsvg.New(chartWidth, vg.Length(c.Y.Max-c.Y.Min)*rowHeight)
	c.Draw(draw.New(canvas))
	var svg bytes.Buffer
	if _, err := canvas.WriteTo(&svg); err != nil {
		return err
	}
	// Few browsers have the library's font; Arial has the same widths.
	return os.WriteFile(path, bytes.ReplaceAll(svg.Bytes(), []byte("Liberation Sans"), []byte("Liberation Sans,Arial,sans-serif")), 0o644)
}

func newChart(cells []combined) *chart {
	c := &chart{Plot: plot.New(), runs: map[string]int{}}
	c.HideAxes()
	c.X.Padding, c.Y.Padding = 0, 0
	for _, r := range cells {
		c.charged = c.charged || r.Charged
		c.runs[r.Fault] = max(c.runs[r.Fault], r.runs)
		if !slices.Contains(c.locks, r.Lock) {
			c.locks = append(c.locks, r.Lock)
		}
		if !slices.Contains(c.faults, r.Fault) {
			c.faults = append(c.faults, r.Fault)
		}
		if r.Fault == noFault.name {
			c.fastest = max(c.fastest, r.OrdersPerSecond)
		}
	}
	return c
}

func (c *chart) cellsLeft() float64 {
	if c.fastest == 0 {
		return barsLeft
	}
	return barsLeft + barsWidth + 44 // for the longest bar's figure
}

func (c *chart) cellWidth() float64 {
	return (chartWidth - c.cellsLeft() - margin) / float64(len(c.faults))
}

func (c *chart) addHeadings() {
	if c.fastest > 0 {
		c.label(barsLeft, 1.35, "Orders a second", 12, ink, text.XLeft)
		c.label(barsLeft, 0.8, "with no fault", 11, faint, text.XLeft)
	}
	heading := "Items oversold, and the longest stall, by fault"
	if c.charged {
		heading = "Items oversold / double charges, and the longest stall"
	}
	c.label((c.cellsLeft()+chartWidth)/2, 1.35, heading, 12, ink, text.XCenter)
	for i, name := range c.faults {
		if runs := c.runs[name]; runs > 1 {
			name += fmt.Sprintf(" ×%d", runs)
		}
		c.label(c.cellsLeft()+(float64(i)+0.5)*c.cellWidth(), 0.8, name, 11, faint, text.XCenter)
	}
	for i, name := range c.locks {
		c.label(margin, -float64(i), name, 11, ink, text.XLeft)
	}
	note := "A stall includes the time for which a fault kept the holder waiting."
	if slices.ContainsFunc(c.faults, func(name string) bool { return c.runs[name] > 1 }) {
		note += " Of several runs (×), counts are sums and the rest medians."
	}
	c.label(margin, -float64(len(c.locks)), note, 10, faint, text.XLeft)
}

func (c *chart) addBar(r result, y float64) {
	fill, right := theirs, barsLeft+barsWidth*r.OrdersPerSecond/c.fastest
	if strings.HasPrefix(r.Lock, quorate.name) {
		fill = ours
	}
	c.box(barsLeft, right, y, 0.28, fill)
	c.label(right+4, y, fmt.Sprintf("%.0f", r.OrdersPerSecond), 11, ink, text.XLeft)
}

func (c *chart) addCell(r result, y float64) {
	left := c.cellsLeft() + float64(slices.Index(c.faults, r.Fault))*c.cellWidth()
	right, middle := left+c.cellWidth()-2, left+c.cellWidth()/2-1
	if r.Skipped != "" {
		c.box(left, right, y, 0.47, unused)
		c.label(middle, y, "n/a", 10, faint, text.XCenter)
		return
	}
	var fill, first, second color.Color = safe, ink, faint
	switch {
	case r.Oversold > 0:
		fill, first, second = oversold, color.White, color.White
	case r.DoubleCharges > 0:
		fill = chargedTwice
	}
	counts := strconv.Itoa(r.Oversold)
	if r.Charged {
		counts += " / " + strconv.Itoa(r.DoubleCharges)
	}
	c.box(left, right, y, 0.47, fill)
	c.label(middle, y+0.2, counts, 12, first, text.XCenter)
	c.label(middle, y-0.24, fmt.Sprintf("%.2f s", r.StallMillis/1000), 9, second, text.XCenter)
}

func (c *chart) box(left, right, y, halfHeight float64, fill color.Color) {
	top, bottom := y+halfHeight, y-halfHeight
	c.Add(&plotter.Polygon{
		XYs:   []plotter.XYs{{{X: left, Y: bottom}, {X: right, Y: bottom}, {X: right, Y: top}, {X: left, Y: top}}},
		Color: fill,
	})
}

func (c *chart) label(x, y float64, words string, size vg.Length, shade color.Color, align text.XAlignment) {
	c.Add(&plotter.Labels{XYs: plotter.XYs{{X: x, Y: y}}, Labels: []string{words}, TextStyle: []text.Style{{
		Color: shade, Font: font.Font{Typeface: "Liberation", Variant: "Sans", Size: size},
		XAlign: align, YAlign: text.YCenter, Handler: plot.DefaultTextHandler,
	}}})
}
