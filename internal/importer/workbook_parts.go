package importer

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"
)

const (
	mostValuesInARow = 1000
	longestString    = 256 << 10
)

var errDamaged = errors.New("the workbook is damaged; open it and save it again, or save the sheet as CSV")

// merge is a cell that spans rows. Columns count from 0, and lines from 1.
type merge struct{ column, first, last int }

// surveyWorkbook does what the library's reader of rows does not. That one takes a sheet that is cut off for a short one, and copies a
// shared string for each cell of a row before any limit can be checked. It returns each sheet's merged cells.
func surveyWorkbook(book *excelize.File) (map[string][]merge, error) {
	if len(book.WorkBook.Sheets.Sheet) > mostSheets {
		return nil, errWorkbookSize
	}
	var relations struct {
		All []struct {
			ID     string `xml:"Id,attr"`
			Target string `xml:"Target,attr"`
		} `xml:"Relationship"`
	}
	byPart := map[string][]merge{}
	for key, value := range book.Pkg.Range {
		name, _ := key.(string)
		content, _ := value.([]byte)
		var err error
		if path.Base(name) == "workbook.xml.rels" {
			err = xml.Unmarshal(content, &relations)
		} else if bytes.Contains(content, []byte("sheetData")) || strings.Contains(name, "sharedStrings") {
			byPart[path.Base(name)], err = surveyPart(content)
		}
		if errors.Is(err, errWorkbookSize) {
			return nil, err
		} else if err != nil {
			return nil, errDamaged
		}
	}
	parts, bySheet := map[string]string{}, map[string][]merge{}
	for _, relation := range relations.All {
		parts[relation.ID] = path.Base(relation.Target)
	}
	for _, s := range book.WorkBook.Sheets.Sheet {
		bySheet[s.Name] = byPart[parts[s.ID]]
	}
	return bySheet, nil
}

func surveyPart(content []byte) (merges []merge, err error) {
	decoder := xml.NewDecoder(bytes.NewReader(content))
	values, stringStart := 0, int64(0)
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return merges, nil
		} else if err != nil {
			return nil, err
		}
		if end, ok := token.(xml.EndElement); ok && end.Name.Local == "si" && decoder.InputOffset()-stringStart > longestString {
			return nil, errWorkbookSize
		}
		switch start, _ := token.(xml.StartElement); start.Name.Local {
		case "si":
			stringStart = decoder.InputOffset()
		case "row":
			values = 0
		case "v":
			if values++; values > mostValuesInARow {
				return nil, errWorkbookSize
			}
		case "mergeCell":
			for _, attribute := range start.Attr {
				from, to, _ := strings.Cut(attribute.Value, ":")
				column, first, _ := excelize.CellNameToCoordinates(from)
				if _, last, _ := excelize.CellNameToCoordinates(to); column > 0 && last > first {
					merges = append(merges, merge{column - 1, first, last})
				}
			}
		}
	}
}

// fillMerged gives a merged cell's value, such as a rack's name, to each row beside it.
func fillMerged(rows []row, merges []merge, room *int) {
	for _, m := range merges {
		top, found := slices.BinarySearchFunc(rows, m.first, func(r row, line int) int { return cmp.Compare(r.line, line) })
		if !found || cellAt(rows[top].cells, m.column) == "" {
			continue
		}
		for i := top + 1; i < len(rows) && rows[i].line <= m.last && *room >= 0; i++ {
			gap := max(m.column+1-len(rows[i].cells), 0)
			rows[i].cells = append(rows[i].cells, make([]string, gap)...)
			rows[i].cells[m.column] = rows[top].cells[m.column]
			*room -= 1 + gap + len(rows[i].cells[m.column])/16
		}
	}
}
