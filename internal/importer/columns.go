package importer

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
	"k8s.io/apimachinery/pkg/util/validation"
)

type role int

const (
	nameColumn role = iota
	addressColumn
	bmcColumn
	usernameColumn
	passwordColumn
	fingerprintColumn
	macColumn
	bootMethodColumn
	prefixColumn
	gatewayColumn
	nameserversColumn
	vlanColumn
	bondColumn
	bondModeColumn
	diskColumn
	diskSerialColumn
	diskWWNColumn
	imageColumn
	labelsColumn
	roleCount
)

const bmcWord = `(bmc|ipmi|redfish|idrac|ilo|oob)`

// headings match a heading in lower case without punctuation. Where two columns have one role, the earlier pattern wins.
var headings = [roleCount][]*regexp.Regexp{
	nameColumn:        whole(`name`, `(host|server|node|machine|device)name`, `host|fqdn`, `server|node|machine`),
	addressColumn:     whole(`address`, `(host|node|server|primary)?(ip|ipv4)(addr|address)?|addr|(host|node)address`, `ipv6(address)?`),
	bmcColumn:         whole(`bmc`, bmcWord+`(ip|host|url|uri)?(addr|address)?`),
	usernameColumn:    whole(bmcWord+`(user|username|login)`, `username`, `user|login`),
	passwordColumn:    whole(bmcWord+`(password|passwd|pass|pwd|pw)`, `password`, `passwd|pass|pwd|pw`),
	fingerprintColumn: whole(bmcWord + `?(tls)?fingerprint`),
	macColumn:         whole(`(boot|pxe)mac(addr|address)?`, `(host|nic)?mac(addr|address)?`),
	bootMethodColumn:  whole(`bootmethod`),
	prefixColumn:      whole(`prefix(len|length)?|(net|subnet)?mask`, `cidr|subnet`),
	gatewayColumn:     whole(`(default)?(gateway|gw)`),
	nameserversColumn: whole(`nameservers?|dns(servers?)?`),
	vlanColumn:        whole(`vlan(id|tag)?`),
	bondColumn:        whole(`bond(macs|members|ports)?`),
	bondModeColumn:    whole(`bond(ing)?mode`),
	diskColumn:        whole(`(os|root|boot|system|install)?disk`),
	diskSerialColumn:  whole(`(os|root|boot|system|install)?diskserial(number|no)?`),
	diskWWNColumn:     whole(`(os|root|boot|system|install)?diskwwn`),
	imageColumn:       whole(`(os)?image`),
	labelsColumn:      whole(`labels`),
}

func whole(patterns ...string) (compiled []*regexp.Regexp) {
	for _, pattern := range patterns {
		compiled = append(compiled, regexp.MustCompile(`^(?:`+pattern+`)$`))
	}
	return compiled
}

var (
	notAlphanumeric = regexp.MustCompile(`[^a-z0-9]+`)
	notInLabel      = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)
	secretHeading   = regexp.MustCompile(`passw|pass$|passphrase|passcode|pwd|pw$|secret|token|credential|community|(private|api|access|licen[cs]e|product)key`)
	secretWord      = regexp.MustCompile(`(?i)(^|[^a-z])(pw|pass)([^a-z]|$)`)
)

func bare(heading string) string {
	return notAlphanumeric.ReplaceAllString(strings.ToLower(heading), "")
}

// findRoles returns the index of each role's column, or -1.
func findRoles(cells []string) (indexes [roleCount]int) {
	bared := make([]string, len(cells))
	for i, cell := range cells {
		bared[i] = bare(cell)
	}
	for role, patterns := range headings {
		for _, pattern := range patterns {
			if indexes[role] = slices.IndexFunc(bared, pattern.MatchString); indexes[role] >= 0 {
				break
			}
		}
	}
	return indexes
}

// namesOnly is the highest score of a header that has no known column but the name.
const namesOnly = 3

// headerScore is zero for a row that cannot be the header.
func headerScore(cells []string) (score int) {
	indexes := findRoles(cells)
	if indexes[nameColumn] < 0 {
		return 0
	}
	for _, index := range indexes {
		if index >= 0 {
			score += 2
		}
	}
	if len(cells) > 1 {
		score++
	}
	return score
}

// columns is what a header means.
type columns struct {
	roles [roleCount]int
	// labels has the label key of each column that becomes one.
	labels []string
	// fields name the roles' columns in warnings.
	fields [roleCount]string
}

func (r *reader) readHeader(at place, cells []string) columns {
	c := columns{roles: findRoles(cells), labels: make([]string, len(cells))}
	for role, i := range c.roles {
		c.fields[role] = fmt.Sprintf("the column %.80q", cellAt(cells, i))
	}
	seen := map[string]int{}
	for i, heading := range cells {
		if heading == "" {
			continue
		}
		key := strings.ToLower(heading)
		if len(validation.IsQualifiedName(key)) > 0 {
			key = labelText(key)
		}
		if first, repeated := seen[key]; repeated && key != "" {
			r.fault(at, "columns %d and %d are both called %.80q; rename or remove one", first+1, i+1, heading)
		}
		seen[key] = i
		switch {
		case slices.Contains(c.roles[:], i) && i != c.roles[diskColumn]:
		case secretHeading.MatchString(bare(heading)), secretWord.MatchString(heading):
			r.warn(at, "the column %.80q is dropped: it may hold secrets, and labels are not secret", heading)
		case len(validation.IsQualifiedName(key)) > 0:
			r.warn(at, "the column %.80q is dropped: a label's name has 1 to 63 Latin letters or digits", heading)
		default:
			c.labels[i] = key
		}
	}
	return c
}

// labelText drops accents, and puts '-' for all else that a label cannot hold.
func labelText(text string) string {
	text = strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Mn, r) {
			return -1
		}
		return r
	}, norm.NFKD.String(text))
	return strings.Trim(notInLabel.ReplaceAllString(text, "-"), "-_.")
}
