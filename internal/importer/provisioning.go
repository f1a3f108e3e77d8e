package importer

import (
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster/muster/api"
)

// value is something optional in any format, under the file's own name for it. One that is wrong is dropped with a warning.
type value struct {
	at          place
	field, text string
}

var (
	// number is what a spreadsheet may have made of a MAC, an address or a serial number.
	number     = regexp.MustCompile(`^(\d{7,}([.,]0+)?|\d([.,]\d+)?[Ee]\+\d+|\d{1,3}([, ']\d{3}){2,})$`)
	scientific = regexp.MustCompile(`^\d([.,]\d+)?[Ee]\+\d+$`)
)

const retype = "; if a spreadsheet made a number of it, format the column as text and enter it again"

func (r *reader) reject(v value, format string, args ...any) {
	why := fmt.Sprintf(format, args...)
	if number.MatchString(v.text) {
		why += retype
	}
	r.warn(v.at, "%s is dropped: %.80q %s", v.field, v.text, why)
}

var (
	plainMAC = regexp.MustCompile(`^(..)(..)(..)(..)(..)(..)$`)
	// shortByte lacks its leading zero, as the arp of BSD and macOS prints it.
	shortByte = regexp.MustCompile(`\b[[:xdigit:]]\b`)
)

// mac returns "" for a value that is empty or wrong.
func (r *reader) mac(v value) string {
	digits := strings.NewReplacer(":", "", "-", "", ".", "", " ", "").Replace(shortByte.ReplaceAllString(v.text, "0$0"))
	mac := api.CanonicalMAC(plainMAC.ReplaceAllString(digits, "$1:$2:$3:$4:$5:$6"))
	// Without its dots, an IP address may have twelve digits too.
	if _, isIP := parseAddress(v.text); isIP {
		mac = ""
	}
	if mac == "" && v.text != "" {
		r.reject(v, "is not a network card's address, such as 52:54:00:12:34:56")
	}
	return mac
}

func (r *reader) setBootMAC(m *machine, v value) { m.host.Spec.Boot.MAC, m.bootMAC = r.mac(v), v }

func (r *reader) setImage(m *machine, v value) {
	if len(validation.IsDNS1123Subdomain(v.text)) == 0 {
		m.host.Spec.OS.Image = v.text
	} else if v.text != "" {
		r.reject(v, "is not an Image's name, such as debian-13; `muster get images` lists them")
	}
}

// dropRepeats drops from each host an observed address or a boot MAC that another has too, since nothing says whose it is.
func (r *reader) dropRepeats() {
	counts := map[string]int{}
	for _, m := range r.machines {
		counts["address "+m.host.Spec.Address]++
		counts["MAC "+m.host.Spec.Boot.MAC]++
	}
	for _, m := range r.machines {
		spec := &m.host.Spec
		if m.observed.text != "" && counts["address "+spec.Address] > 1 {
			r.reject(m.observed, "is another host's address too, so the agent will find this one's")
			spec.Address = ""
		}
		if m.bootMAC.text != "" && spec.Boot.MAC != "" && counts["MAC "+spec.Boot.MAC] > 1 {
			r.reject(m.bootMAC, "is another host's too, and the wrong machine must not be installed")
			spec.Boot.MAC = ""
		}
	}
}
