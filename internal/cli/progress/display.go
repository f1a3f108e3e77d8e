package progress

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/cli/screen"
)

type display interface {
	show(view)
	// finish shows the last view.
	finish(view)
}

func newDisplay(out io.Writer) display {
	if file := screen.Terminal(out); file != nil && os.Getenv("TERM") != "dumb" {
		return &terminal{out: file, coloured: os.Getenv("NO_COLOR") == "", rows: func() int {
			if _, rows, err := term.GetSize(int(file.Fd())); err == nil && rows > 0 {
				return rows
			}
			return 24
		}}
	}
	return &pipe{out: out, logs: map[Target]*rolloutLog{}}
}

// terminal redraws one block of lines in place.
type terminal struct {
	out      io.Writer
	rows     func() int
	coloured bool
	drawn    int
	drawnAt  time.Time
}

// Lines are cut off by the terminal rather than wrapped, so each takes one row whatever the width of its characters.
const (
	wrapOff    = "\x1b[?7l"
	wrapOn     = "\x1b[?7h"
	eraseLine  = "\x1b[2K"
	eraseBelow = "\x1b[J"
	cursorUp   = "\x1b[%dA"
)

func (t *terminal) show(v view) {
	if time.Since(t.drawnAt) >= refreshEvery/2 {
		t.finish(v)
	}
}

func (t *terminal) finish(v view) {
	// The cursor rests on the row below the block, and cannot go back to rows that have scrolled off.
	lines := frame(v, max(t.rows()-1, 1))
	text := "\r" + wrapOff
	if t.drawn > 0 {
		text += fmt.Sprintf(cursorUp, t.drawn)
	}
	for _, line := range lines {
		// This writer is the bare terminal.
		if line = Clean(line); t.coloured {
			line = colourMark(line)
		}
		text += eraseLine + line + "\n"
	}
	fmt.Fprint(t.out, text+eraseBelow+wrapOn)
	t.drawn, t.drawnAt = len(lines), time.Now()
}

func colourMark(line string) string {
	for mark, colour := range map[string]string{"!": "\x1b[1;31m", "✓": "\x1b[32m"} {
		if rest, ok := strings.CutPrefix(line, "  "+mark); ok {
			return "  " + colour + mark + "\x1b[0m" + rest
		}
	}
	return line
}

// frame lays a view out in at most rows lines. Where the hosts do not all fit, those that fail or are at work come first.
func frame(v view, rows int) []string {
	var lines []string
	if v.trouble != nil {
		lines = append(lines, "The manager does not answer; trying again: "+Clean(v.trouble.Error()))
	}
	for i, r := range v.rollouts {
		lines = append(lines, fmt.Sprintf("%s (%s): %s", r.title(), v.elapsed.Truncate(time.Second), r.state()))
		later := len(v.rollouts) - i - 1
		lines = append(lines, hostLines(r, (rows-len(lines)-later)/(later+1))...)
	}
	return lines[:min(len(lines), rows)]
}

func hostLines(r rollout, rows int) []string {
	if rows <= 0 {
		return nil
	}
	hosts, hidden := r.hosts, []*api.Host(nil)
	if len(hosts) > rows {
		hosts = r.byUrgency()
		hosts, hidden = hosts[:rows-1], hosts[rows-1:]
	}
	var nameWidth, groupWidth int
	for _, host := range hosts {
		nameWidth, groupWidth = max(nameWidth, len(host.Name)), max(groupWidth, len(host.Labels[api.LabelGroup]))
	}
	marks := [...]string{failing: "!", working: "·", settled: "✓"}
	var lines []string
	for _, host := range hosts {
		line := fmt.Sprintf("  %s %-*s  %-*s  %s", marks[urgency(host)], nameWidth, host.Name, groupWidth, host.Labels[api.LabelGroup], Step(host))
		lines = append(lines, strings.TrimRight(line, " "))
	}
	if len(hidden) > 0 {
		var counts [len(marks)]int
		for _, host := range hidden {
			counts[urgency(host)]++
		}
		lines = append(lines, fmt.Sprintf("  and %d more: %d failing, %d at work, %d done", len(hidden), counts[failing], counts[working], counts[settled]))
	}
	return lines
}
