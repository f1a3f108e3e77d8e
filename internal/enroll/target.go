package enroll

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"

	"github.com/muster/muster/api"
)

// Target is a machine to log in to.
type Target struct {
	// Text is the target as the user wrote it.
	Text             string
	User, Host, Port string
	// Name is that of the Host that describes the machine, or empty.
	Name string
}

var hostnamePattern = regexp.MustCompile(`^\w[\w.-]*$`)

// ParseTarget reads [USER@]HOST[:PORT]. An IPv6 address needs brackets only before a port.
func ParseTarget(text, defaultUser string) (Target, error) {
	target := Target{Text: text, User: defaultUser, Host: text, Port: "22"}
	if at := strings.LastIndex(text, "@"); at >= 0 {
		target.User, target.Host = text[:at], text[at+1:]
	}
	if host, port, err := net.SplitHostPort(target.Host); err == nil {
		target.Host, target.Port = host, port
	}
	target.Host = strings.TrimSuffix(strings.TrimPrefix(target.Host, "["), "]")
	// netip takes any text for a zone, which names an interface.
	address, notAddress := netip.ParseAddr(target.Host)
	isAddress := notAddress == nil && (address.Zone() == "" || hostnamePattern.MatchString(address.Zone()))
	port, badPort := strconv.ParseUint(target.Port, 10, 16)
	if target.User == "" || badPort != nil || port == 0 || !isAddress && !hostnamePattern.MatchString(target.Host) {
		return Target{}, fmt.Errorf("%q is not [USER@]HOST[:PORT]", text)
	}
	return target, nil
}

// meet ties the target to the Host that has its name or its address, if there is one.
func (t Target) meet(hosts []api.Host) Target {
	address, _ := netip.ParseAddr(t.Host)
	for _, host := range hosts {
		known, err := netip.ParseAddr(cmp.Or(host.Spec.Address, host.Status.Address))
		if strings.EqualFold(host.Name, t.Host) || err == nil && known == address {
			if t.Name = host.Name; err == nil {
				t.Host = known.String()
			}
			break
		}
	}
	return t
}

func (t Target) address() string { return net.JoinHostPort(t.Host, t.Port) }
