package importer

import (
	"errors"
	"fmt"
	"strings"

	"github.com/muster/muster/internal/text"
)

const mostFaultsListed = 1000

// place is a line of a file. Line 0 is the whole file.
type place struct {
	file string
	line int
}

func (p place) String() string {
	if p.line == 0 {
		return p.file
	}
	return fmt.Sprintf("%s line %d", p.file, p.line)
}

type warning struct {
	text  string
	first place
	count int
}

// report collects faults, which refuse an import, and warnings, which do not.
type report struct {
	faults     []string
	faultCount int
	warnings   []*warning
	byText     map[string]*warning
}

func (r *report) fault(at place, format string, args ...any) {
	if r.faultCount++; r.faultCount <= mostFaultsListed {
		r.faults = append(r.faults, text.Line(at.String()+": "+fmt.Sprintf(format, args...)))
	}
}

// warn counts the repeats of a text.
func (r *report) warn(at place, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if r.byText == nil {
		r.byText = map[string]*warning{}
	}
	if r.byText[message] == nil {
		r.byText[message] = &warning{text: message, first: at}
		r.warnings = append(r.warnings, r.byText[message])
	}
	r.byText[message].count++
}

func (r *report) warningLines() (lines []string) {
	for _, w := range r.warnings {
		where := w.first.String()
		if w.count > 1 {
			where += fmt.Sprintf(" and %d more", w.count-1)
		}
		lines = append(lines, text.Line(where+": "+w.text))
	}
	return lines
}

func (r *report) err() error {
	switch r.faultCount {
	case 0:
		return nil
	case 1:
		return errors.New(r.faults[0])
	}
	message := fmt.Sprintf("the input has %d faults:\n  %s", r.faultCount, strings.Join(r.faults, "\n  "))
	if unlisted := r.faultCount - len(r.faults); unlisted > 0 {
		message += fmt.Sprintf("\n  and %d more", unlisted)
	}
	return errors.New(message)
}
