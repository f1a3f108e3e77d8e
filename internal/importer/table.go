package importer

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// mostTitleRows is how far down the header is looked for.
const mostTitleRows = 50

// row is a line of a table with its cells trimmed. Empty rows and comments make none.
type row struct {
	line  int
	cells []string
}

var separatorHint = regexp.MustCompile(`(?i)\A"?sep=.+`)

// splitTable finds the separator and the header: the earliest row that names the most known columns.
func splitTable(text string) (header row, body []row, err error) {
	text = separatorHint.ReplaceAllString(text, "")
	var separator rune
	best := 0
	for _, candidate := range ",;\t|" {
		rows, _ := splitRows(text, candidate, true, mostTitleRows)
		for _, r := range rows {
			if score := headerScore(r.cells); score > best {
				header, separator, best = r, candidate, score
			}
		}
	}
	if best == 0 {
		return row{}, nil, errors.New("no header row has a column called name or hostname; start the table with a row like name,address,bmc,username,password")
	}
	text = strings.Repeat("\n", header.line-1) + strings.SplitAfterN(text, "\n", header.line)[header.line-1]
	rows, err := splitRows(text, separator, false, -1)
	if bad, ok := errors.AsType[*csv.ParseError](err); ok {
		// People type quotes inside cells, and spaces after them. That is safe to allow only
		// while no cell spans lines, as an unclosed quote would swallow the rows after it.
		spaced := regexp.MustCompile(`(?m)" +(` + regexp.QuoteMeta(string(separator)) + `|$)`)
		rows, _ = splitRows(spaced.ReplaceAllString(text, `"$1`)+"\nend", separator, true, -1)
		spansLines := func(r row) bool { return strings.Contains(strings.Join(r.cells, ""), "\n") }
		if slices.ContainsFunc(rows, spansLines) {
			return row{}, nil, fmt.Errorf("line %d has a quote that is not closed; put the cell in quotes, and double each quote inside it", bad.StartLine)
		}
		rows = rows[:len(rows)-1]
	}
	if len(rows) == 0 {
		return header, nil, nil
	}
	return rows[0], rows[1:], nil
}

func splitRows(text string, separator rune, lazyQuotes bool, most int) (rows []row, err error) {
	parser := csv.NewReader(strings.NewReader(text))
	parser.Comma, parser.LazyQuotes, parser.FieldsPerRecord, parser.TrimLeadingSpace = separator, lazyQuotes, -1, separator != '\t'
	for len(rows) != most {
		cells, err := parser.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return rows, err
		}
		for i := range cells {
			cells[i] = trim(cells[i])
		}
		if !isBlank(cells) {
			line, _ := parser.FieldPos(0)
			rows = append(rows, row{line, cells})
		}
	}
	return rows, nil
}

// isBlank is true of a row that only rules off others, too.
func isBlank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.Trim(cell, "-:=") != "" })
}

// cellAt is empty for a column that the row or the table lacks.
func cellAt(cells []string, i int) string {
	if i < 0 || i >= len(cells) {
		return ""
	}
	return formula.ReplaceAllString(cells[i], "$1")
}
