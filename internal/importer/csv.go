package importer

import (
	"errors"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster/muster/internal/text"
)

var (
	// formula is how spreadsheets are told to leave a cell's text alone.
	formula     = regexp.MustCompile(`^="(.*)"$`)
	noValue     = regexp.MustCompile(`(?i)^([-–—]+|#?n/a|none|null)$`)
	totalsRow   = regexp.MustCompile(`(?i)^(grand )?(totals?|sum)\b([: ].*)?$`)
	fingerprint = regexp.MustCompile(`^[0-9a-f]{64}$`)
	// groupedAddress was taken for a number by a spreadsheet that puts dots between thousands, and is shown in another way.
	groupedAddress = regexp.MustCompile(`^(\d{1,3}),(\d{3}),(\d{3}),(\d{3})$`)
	addressRoles   = []role{addressColumn, bmcColumn, prefixColumn, gatewayColumn, nameserversColumn}
)

func (r *reader) readTable(file, text string) error {
	header, body, err := splitTable(text)
	if err != nil {
		return err
	}
	if len(body) == 0 {
		return errors.New("the table has a header and no hosts")
	}
	r.readRows(file, header, body)
	return nil
}

func (r *reader) readRows(file string, header row, body []row) {
	columns := r.readHeader(place{file, header.line}, header.cells)
	devices := findDevices(header.cells, r.options.Roles)
	if devices != nil && devices.isNetBox {
		r.dropBookkeeping(place{file, header.line}, header.cells, columns)
	} else if devices == nil && len(r.options.Roles) > 0 {
		r.warn(place{file, header.line}, "--role picks no rows here: the table has no column called role")
	}
	for _, row := range body {
		at := place{file, row.line}
		switch {
		case len(row.cells) <= len(header.cells) && slices.EqualFunc(row.cells, header.cells[:len(row.cells)], strings.EqualFold) && isBlank(header.cells[len(row.cells):]):
		case strings.HasPrefix(row.cells[0], "#") && header.cells[0] != "#", totalsRow.MatchString(row.cells[0]):
			r.warn(at, "a comment or a row of totals is skipped")
		case devices != nil:
			r.readDevice(devices, at, header, columns, row.cells)
		default:
			r.readRow(at, header, columns, row.cells)
		}
	}
	if devices != nil && devices.summary() != "" {
		r.warn(place{file: file}, "%s", devices.summary())
		r.passedOver = append(r.passedOver, text.Line(file+": "+devices.summary()))
	}
}

func (r *reader) readRow(at place, header row, columns columns, cells []string) *machine {
	cell := func(role role) string { return cellAt(cells, columns.roles[role]) }
	optional := func(role role) string {
		text := noValue.ReplaceAllString(cell(role), "")
		if slices.Contains(addressRoles, role) {
			return groupedAddress.ReplaceAllString(text, "$1.$2.$3.$4")
		}
		return text
	}
	given := func(role role) value { return value{at, columns.fields[role], optional(role)} }

	m := r.newMachine(at, cell(nameColumn))
	if len(cells) > len(header.cells) && strings.Join(cells[len(header.cells):], "") != "" {
		r.fault(at, "host %.80q has %d cells and the header has %d; put quotes around a cell that holds the separator", m.host.Name, len(cells), len(header.cells))
		return m
	}
	r.setAddress(m, at, optional(addressColumn))
	if bmc := optional(bmcColumn); bmc != "" {
		if prefix, err := netip.ParsePrefix(bmc); err == nil {
			bmc = prefix.Addr().String()
		}
		r.setBMC(m, at, bmc)
		r.setRowCredentials(m, cell(usernameColumn), cell(passwordColumn))
		r.setFingerprint(m, optional(fingerprintColumn))
	} else if optional(usernameColumn)+optional(passwordColumn) != "" {
		r.warn(at, "a user name and password without a BMC are dropped")
	}
	r.readProvisioning(m, given)
	r.readLabelsCell(m, given(labelsColumn))
	for i, text := range cells {
		switch {
		case text == "" || i == columns.roles[diskColumn] && isDevice(text):
		case cellAt(header.cells, i) == "":
			r.warn(at, "column %d is dropped: it has no heading", i+1)
		case columns.labels[i] != "":
			r.setCellLabel(m, "the column "+strconv.Quote(header.cells[i]), columns.labels[i], cellAt(cells, i))
		}
	}
	return m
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

func (r *reader) setCellLabel(m *machine, field, key, text string) {
	value := labelText(text)
	if value == "" || len(value) > validation.LabelValueMaxLength {
		r.warn(m.at, "a value of %s is dropped: a label has 1 to 63 Latin letters or digits", field)
		return
	}
	if value != text {
		r.warn(m.at, "a value of %s is respelt: a label has only Latin letters, digits, '-', '_' and '.'", field)
	}
	r.setLabel(m, m.at, key, value)
}
