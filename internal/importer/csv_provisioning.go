package importer

import (
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster/muster/api"
)

var listSeparator = regexp.MustCompile(`\s*[|,;\n]\s*|\s+`)

// split makes a value of each item of a cell's list.
func split(list value) (items []value) {
	for _, text := range listSeparator.Split(list.text, -1) {
		if text != "" {
			items = append(items, value{list.at, list.field, text})
		}
	}
	return items
}

// readProvisioning takes the columns that say how a host is installed.
func (r *reader) readProvisioning(m *machine, cell func(role) value) {
	r.setBootMAC(m, cell(macColumn))
	r.setImage(m, cell(imageColumn))
	switch method := cell(bootMethodColumn); bare(method.text) {
	case "":
	case "network", "pxe":
		m.host.Spec.Boot.Method = api.BootNetwork
	case "media", "virtualmedia":
		m.host.Spec.Boot.Method = api.BootMedia
	default:
		r.reject(method, "is neither network nor media")
	}
	hint := &m.host.Spec.OS.Disk
	for _, id := range []struct {
		from value
		to   *string
	}{{cell(diskSerialColumn), &hint.Serial}, {cell(diskWWNColumn), &hint.WWN}} {
		if scientific.MatchString(id.from.text) {
			r.reject(id.from, "has lost digits, and without it any disk fits")
		} else {
			*id.to = id.from.text
		}
	}
	if device := cell(diskColumn); isDevice(device.text) {
		r.setDevice(m, device)
	}
	u := uplink{
		prefix: cell(prefixColumn), gateway: cell(gatewayColumn), vlan: cell(vlanColumn), bondMode: cell(bondModeColumn),
		nameservers: split(cell(nameserversColumn)), bond: split(cell(bondColumn)),
	}
	// Many lists write each address with its prefix length, and would lose their way out if that alone made it static.
	if address := cell(addressColumn); u.prefix.text == "" && u.gateway.text != "" && strings.Contains(address.text, "/") {
		u.prefix = address
	}
	if r.setUplink(m, u); m.host.Spec.Network.PrefixLength != 0 && u.gateway.text == "" {
		r.warn(m.at, "%s makes an address static, and there is no gateway; once installed, the host reaches only its own subnet", u.prefix.field)
	}
}

// isDevice tells EKS Anywhere's disk column from one that says "2 x 960 GB", and makes a label.
func isDevice(text string) bool { return strings.HasPrefix(text, "/dev/") }

var (
	pairSeparator = regexp.MustCompile(`[|,;\n]`)
	spacedPair    = regexp.MustCompile(`\s+([^\s=]+=)`)
)

// readLabelsCell reads type=cp|rack=r1.
func (r *reader) readLabelsCell(m *machine, list value) {
	for _, pair := range pairSeparator.Split(spacedPair.ReplaceAllString(list.text, "|$1"), -1) {
		key, text, paired := strings.Cut(pair, "=")
		switch key, text = trim(key), trim(text); {
		case trim(pair) == "":
		case !paired || len(validation.IsQualifiedName(key)) > 0:
			r.reject(value{list.at, "a part of " + list.field, trim(pair)}, "is not a label, such as rack=r1")
		case text == "":
			r.setLabel(m, m.at, key, "")
		default:
			r.setCellLabel(m, fmt.Sprintf("%s in %s", key, list.field), key, text)
		}
	}
}
