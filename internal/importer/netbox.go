package importer

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// NetBox has no kind of device that is a server. Each site names its own roles, so they are judged by their words.
var (
	serverRole = regexp.MustCompile(`(?i)server|compute|hypervisor|worker|master|control.?plane|bare.?metal|kubernetes|k8s|\b(nodes?|hosts?|blades?|gpu|etcd)\b`)
	otherRole  = regexp.MustCompile(`(?i)switch|router|firewall|console|terminal|serial|chassis|enclosure|panel|\b(pdu|ups|cabinet|print|time)\b|racks?$`)
	// bookkeeping are NetBox's columns that would make useless labels.
	bookkeeping = regexp.MustCompile(`^(id|status|created|lastupdated|comments|description|contacts|tags|ip(v[46])?address|primaryipv?[46]?|config(context|template)|` +
		`latitude|longitude|vc(position|priority)|(console|consoleserver|power|front|rear)ports|poweroutlets|interfaces|(device|module)bays|inventoryitems)$`)
)

// devices is a table that has other things than servers: NetBox's export, or any whose roles are picked with --role.
type devices struct {
	role, status int
	// addresses are columns, of which the first with a value counts. NetBox's primary address is the IPv6 one, where a device has both.
	addresses []int
	isNetBox  bool
	roles     []string
	// passed counts the rows that are passed over, by their roles.
	passed map[string]int
}

// findDevices returns nil for a table that has only hosts.
func findDevices(header []string, roles []string) *devices {
	column := func(names ...string) int {
		return slices.IndexFunc(header, func(heading string) bool { return slices.Contains(names, bare(heading)) })
	}
	signs := 0
	for _, sign := range []int{column("status"), column("site"), column("tenant"), column("manufacturer"), column("type", "devicetype")} {
		if sign >= 0 {
			signs++
		}
	}
	d := &devices{role: column("role", "devicerole"), status: column("status"), isNetBox: signs >= 4, roles: roles, passed: map[string]int{}}
	if d.isNetBox {
		d.addresses = []int{column("ipv4address"), column("ipaddress"), column("ipv6address")}
	}
	if d.role < 0 || !d.isNetBox && len(roles) == 0 {
		return nil
	}
	return d
}

func (r *reader) dropBookkeeping(at place, header []string, c columns) {
	var dropped []string
	for i, heading := range header {
		if c.labels[i] != "" && bookkeeping.MatchString(bare(heading)) {
			c.labels[i], dropped = "", append(dropped, heading)
		}
	}
	if len(dropped) > 0 {
		r.warn(at, "these columns of NetBox's become no labels: %.400s", strings.Join(dropped, ", "))
	}
}

func (r *reader) readDevice(d *devices, at place, header row, c columns, cells []string) {
	role := cellAt(cells, d.role)
	isFilled := func(column int) bool { return noValue.ReplaceAllString(cellAt(cells, column), "") != "" }
	isServer := slices.ContainsFunc(d.roles, func(wanted string) bool { return strings.EqualFold(labelText(wanted), labelText(role)) })
	switch {
	case !isServer && (len(d.roles) > 0 || !serverRole.MatchString(role) || otherRole.MatchString(role)):
		d.passed[role]++
		return
	case d.isNetBox && !isFilled(c.roles[nameColumn]):
		r.warn(at, "a server without a name is passed over")
		return
	}
	if i := slices.IndexFunc(d.addresses, isFilled); i >= 0 {
		c.roles[addressColumn] = d.addresses[i]
	}
	m := r.readRow(at, header, c, cells)
	if status := bare(cellAt(cells, d.status)); d.isNetBox && (status == "failed" || status == "decommissioning") {
		m.host.Spec.Unschedulable = true
		r.warn(at, "a host is marked unschedulable, as its status is %s", status)
	}
}

// summary counts what was passed over, or is empty.
func (d *devices) summary() string {
	total, counts := 0, []string{}
	for _, role := range slices.Sorted(maps.Keys(d.passed)) {
		total, counts = total+d.passed[role], append(counts, fmt.Sprintf("%d %.60q", d.passed[role], role))
	}
	if total == 0 {
		return ""
	}
	return fmt.Sprintf("passed over %d of the rows, whose roles are not those of servers: %.600s; --role names the roles to import", total, strings.Join(counts, ", "))
}
