package importer

import (
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"
)

func workbook(t testing.TB) string {
	book := excelize.NewFile()
	var errs []error
	put := func(sheet, cell string, cells ...any) {
		_, err := book.NewSheet(sheet)
		errs = append(errs, err, book.SetSheetRow(sheet, cell, &cells))
	}
	format := func(cell, code string) {
		style, err := book.NewStyle(&excelize.Style{CustomNumFmt: &code})
		errs = append(errs, err, book.SetCellStyle("Sheet1", cell, cell, style))
	}
	put("Sheet1", "A1", "Hall 2")
	put("Sheet1", "B3", "Name", "IP", "MAC", "Rack")
	put("Sheet1", "B4", "h1", 192168100101, 525400123456, "r1", nil, "a note")
	put("Sheet1", "B5", "h2", nil, 1122334455)
	put("Sheet1", "B6", "h3", nil, 1122334466)
	put("Sheet1", "B7", "h4", nil, 525400123e3, "r2")
	format("C4", "#,##0")
	format("D4", "0.00E+00")
	format("D5", "000000000000")
	format("D7", "0.00E+00")
	put("More", "A1", "hostname", "address")
	put("More", "A2", "h5", "192.0.2.5")
	put("People", "A1", "Name", "Phone")
	put("People", "A2", "ada", 123)
	put("Old", "A1", "name", "ip")
	put("Old", "A2", "h1")
	errs = append(errs, book.MergeCell("Sheet1", "E4", "E6"), book.SetSheetVisible("Old", false))
	content, err := book.WriteToBuffer()
	if err := errors.Join(append(errs, err)...); err != nil {
		t.Fatal(err)
	}
	return content.String()
}

func TestWorkbook(t *testing.T) {
	inventory := mustRead(t, "in.xlsx", workbook(t))
	expectHost(t, inventory, "{address:192.168.100.101,boot:{mac:52:54:00:12:34:56}}",
		`"Old" is skipped: it is hidden`, `"People" is skipped`, "column 7 is dropped", `in.xlsx sheet "Sheet1" line 6: the column "MAC" is dropped`, `line 7: the column "MAC"`)
	var got []string
	for _, host := range inventory.Hosts[1:] {
		got = append(got, host.Name+" "+host.Labels["rack"]+" "+host.Spec.Boot.MAC)
	}
	if got, want := strings.Join(got, ","), "h2 r1 00:11:22:33:44:55,h3 r1 ,h4 r2 ,h5  "; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if picked, err := read(Options{Sheets: []string{"Old"}}, "-", workbook(t)); err != nil || len(picked.Hosts) != 1 {
		t.Errorf("--sheet gave %+v, %v", picked, err)
	}
	if _, err := read(Options{Sheets: []string{"New"}}, "-", workbook(t)); err == nil || !strings.Contains(err.Error(), "one of Sheet1, More") {
		t.Error(err)
	}
}

// withPart returns a workbook in which one part is another.
func withPart(t *testing.T, name, content string) string {
	original := workbook(t)
	from, err := zip.NewReader(strings.NewReader(original), int64(len(original)))
	if err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	to := zip.NewWriter(&out)
	for _, file := range from.File {
		if file.Name != name {
			err = errors.Join(err, to.Copy(file))
		}
	}
	part, _ := to.Create(name)
	_, _ = io.WriteString(part, content)
	if err := errors.Join(err, to.Close()); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestWorkbooksThatAreRefused(t *testing.T) {
	const first, start, end = "xl/worksheets/sheet1.xml", "<worksheet><sheetData>", "</sheetData></worksheet>"
	for name, c := range map[string]struct{ part, content, want string }{
		"it unpacks to much":     {"xl/media/zeros", strings.Repeat("0", mostUnpackedBytes), "at most 64 MiB"},
		"far cells":              {first, start + strings.Repeat(`<row><c r="XFD1"><v>1</v></c></row>`, 600) + end, "too large"},
		"a row without end":      {first, start + "<row>" + strings.Repeat(`<c t="s"><v>0</v></c>`, mostValuesInARow+1) + "</row>" + end, "too large"},
		"a long shared string":   {"xl/sharedStrings.xml", "<sst><si><t>" + strings.Repeat("x", longestString) + "</t></si></sst>", "too large"},
		"a sheet that's cut off": {first, start + "<row><c><v>1</v></c></row>", "damaged"},
	} {
		if _, err := read(Options{}, "in.xlsx", withPart(t, c.part, c.content)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}
