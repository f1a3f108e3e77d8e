package importer

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

var (
	// formula is how spreadsheets are told to leave a cell's text alone.
	formula     = regexp.MustCompile(`^="(.*)"$`)
	noValue     = regexp.MustCompile(`(?i)^([-–—]+|#?n/a|none|null)$`)
	totalsRow   = regexp.MustCompile(`(?i)^(grand )?(totals?|sum)\b([: ].*)?$`)
	fingerprint = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

func (r *reader) readTable(file, text string) error {
	header, body, err := splitTable(text)
	if err != nil {
		return err
	}
	if len(body) == 0 {
		return errors.New("the table has a header and no hosts")
	}
	columns := r.readHeader(place{file, header.line}, header.cells)
	for _, row := range body {
		at := place{file, row.line}
		switch {
		case slices.EqualFunc(row.cells, header.cells, strings.EqualFold):
		case strings.HasPrefix(row.cells[0], "#") && header.cells[0] != "#", totalsRow.MatchString(row.cells[0]):
			r.warn(at, "a comment or a row of totals is skipped")
		default:
			r.readRow(at, header, columns, row.cells)
		}
	}
	return nil
}

func (r *reader) readRow(at place, header row, columns columns, cells []string) {
	cell := func(role role) string {
		i := columns.roles[role]
		if i < 0 || i >= len(cells) {
			return ""
		}
		return formula.ReplaceAllString(cells[i], "$1")
	}
	optional := func(role role) string { return noValue.ReplaceAllString(cell(role), "") }

	m := r.newMachine(at, cell(nameColumn))
	if len(cells) > len(header.cells) && strings.Join(cells[len(header.cells):], "") != "" {
		r.fault(at, "host %.80q has %d cells and the header has %d; put quotes around a cell that holds the separator", m.host.Name, len(cells), len(header.cells))
		return
	}
	r.setAddress(m, at, optional(addressColumn))
	if bmc := optional(bmcColumn); bmc != "" {
		r.setBMC(m, at, bmc)
		r.setRowCredentials(m, cell(usernameColumn), cell(passwordColumn))
		r.setFingerprint(m, optional(fingerprintColumn))
	} else if optional(usernameColumn)+optional(passwordColumn) != "" {
		r.warn(at, "a user name and password without a BMC are dropped")
	}
	for i, value := range cells[:min(len(cells), len(header.cells))] {
		switch {
		case value == "":
		case columns.labels[i] != "":
			r.setCellLabel(m, columns.labels[i], formula.ReplaceAllString(value, "$1"))
		case header.cells[i] == "":
			r.warn(at, "column %d is dropped: it has no heading", i+1)
		}
	}
}

func (r *reader) setRowCredentials(m *machine, username, password string) {
	switch {
	case username != "" && password != "":
		m.setCredentials(username, password)
	case username == "" && password == "":
		m.setCredentials("", "")
		m.secret = nil
		r.warn(m.at, "a BMC has no credentials; its host is passed over until the Secret default/HOST-bmc has a username and a password")
	default:
		r.fault(m.at, "host %.80q: the BMC needs both a user name and a password; fill in the empty cell", m.host.Name)
	}
}

func (r *reader) setFingerprint(m *machine, text string) {
	digits := strings.ReplaceAll(strings.TrimPrefix(strings.ToLower(text), "sha256:"), ":", "")
	if fingerprint.MatchString(digits) {
		m.host.Spec.BMC.TLS.Fingerprint = "sha256:" + digits
	} else if text != "" {
		r.fault(m.at, "host %.80q: fingerprint %.120q is not sha256: and 64 hexadecimal digits", m.host.Name, text)
	}
}

func (r *reader) setCellLabel(m *machine, key, text string) {
	value := labelText(text)
	if value == "" || len(value) > validation.LabelValueMaxLength {
		r.warn(m.at, "a value of the column %q is dropped: a label has 1 to 63 Latin letters or digits", key)
		return
	}
	if value != text {
		r.warn(m.at, "a value of the column %q is respelt: a label has only Latin letters, digits, '-', '_' and '.'", key)
	}
	r.setLabel(m, m.at, key, value)
}
