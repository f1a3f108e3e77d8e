package importer

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"
)

const (
	mostUnpackedBytes = 64 << 20
	mostSheets        = 100
	// mostCells counts the empty cells before a row's last, and each 16 bytes of text as one more.
	mostCells = 8 << 20
)

var errWorkbookSize = errors.New("the workbook is too large; save the sheet of hosts as CSV")

type sheet struct {
	name string
	// rows begin with the header, if there is one.
	rows  []row
	score int
}

// square gives the header an empty cell above each column that has a note and no heading.
func (s sheet) square() {
	header := &s.rows[0]
	for _, r := range s.rows {
		header.cells = append(header.cells, make([]string, max(len(r.cells)-len(header.cells), 0))...)
	}
}

// readWorkbook reads each sheet that has a table of hosts.
func (r *reader) readWorkbook(file string, content []byte) error {
	sheets, err := r.readSheets(file, content)
	if err != nil {
		return err
	}
	// Many lists have a column of names. It is enough only if no sheet has more.
	least := 1
	if len(r.options.Sheets) == 0 && slices.ContainsFunc(sheets, func(s sheet) bool { return s.score > namesOnly && len(s.rows) > 1 }) {
		least = namesOnly + 1
	}
	found := false
	for _, s := range sheets {
		if s.score >= least && len(s.rows) > 1 {
			found = true
			s.square()
			r.readRows(fmt.Sprintf("%s sheet %.40q", file, s.name), s.rows[0], s.rows[1:])
		} else if len(s.rows) > 0 {
			r.warn(place{file: file}, "the sheet %.40q is skipped: it has no table of hosts", s.name)
		}
	}
	if !found {
		return errors.New("no sheet has hosts under a header with a column called name or hostname; start the table with a row like name, address, bmc, username, password")
	}
	return nil
}

func (r *reader) readSheets(file string, content []byte) (sheets []sheet, err error) {
	defer func() {
		// The library trusts some of a file's indexes.
		if recover() != nil {
			err = errDamaged
		}
	}()
	// With equal limits nothing is unpacked into temporary files, which would hold passwords.
	book, err := excelize.OpenReader(bytes.NewReader(content), excelize.Options{UnzipSizeLimit: mostUnpackedBytes, UnzipXMLSizeLimit: mostUnpackedBytes})
	if err != nil {
		return nil, fmt.Errorf("this is not an .xlsx workbook of at most %d MiB unpacked (%w); save the sheet as CSV", mostUnpackedBytes>>20, err)
	}
	defer book.Close()
	names := book.GetSheetList()
	if len(names) == 0 {
		return nil, errors.New("this archive is not an .xlsx workbook; save the sheet as .xlsx or CSV")
	}
	for _, wanted := range r.options.Sheets {
		if !slices.Contains(names, wanted) {
			return nil, fmt.Errorf("the workbook has no sheet %.40q; give --sheet one of %.300s", wanted, strings.Join(names, ", "))
		}
	}
	merges, err := surveyWorkbook(book)
	if err != nil {
		return nil, err
	}
	room := mostCells
	for _, name := range names {
		if visible, _ := book.GetSheetVisible(name); len(r.options.Sheets) == 0 && !visible {
			r.warn(place{file: file}, "the sheet %.40q is skipped: it is hidden; --sheet picks it", name)
			continue
		} else if len(r.options.Sheets) > 0 && !slices.Contains(r.options.Sheets, name) {
			continue
		}
		rows, err := readCells(book, name, &room)
		if err != nil {
			return nil, err
		}
		s := sheet{name: name, rows: rows}
		for i, candidate := range rows[:min(len(rows), mostTitleRows)] {
			if score := headerScore(candidate.cells); score > s.score {
				s.rows, s.score = rows[i:], score
			}
		}
		if s.score > 0 {
			fillMerged(s.rows[1:], merges[name], &room)
		}
		sheets = append(sheets, s)
	}
	if room < 0 {
		return nil, errWorkbookSize
	}
	return sheets, nil
}

// exactNumber has all its digits. One that ends in 0 may have been typed with an exponent, as the MAC 525400123E03 is.
var exactNumber = regexp.MustCompile(`^\d{0,14}[1-9]$`)

// readCells returns cells as the sheet shows them, but long numbers whole.
func readCells(book *excelize.File, name string, room *int) (rows []row, err error) {
	shown, err := book.Rows(name)
	if err != nil {
		return nil, errDamaged
	}
	stored, _ := book.Rows(name)
	for line := 1; shown.Next() && stored.Next(); line++ {
		cells, err := shown.Columns()
		if err != nil {
			return nil, errDamaged
		}
		raw, _ := stored.Columns(excelize.Options{RawCellValue: true})
		for i := range cells {
			if cells[i] = trim(cells[i]); scientific.MatchString(cells[i]) && exactNumber.MatchString(cellAt(raw, i)) {
				cells[i] = raw[i]
			}
			*room -= 1 + len(cells[i])/16
		}
		if *room < 0 {
			return nil, errWorkbookSize
		}
		if !isBlank(cells) {
			rows = append(rows, row{line, cells})
		}
	}
	if shown.Error() != nil {
		return nil, errDamaged
	}
	return rows, nil
}
