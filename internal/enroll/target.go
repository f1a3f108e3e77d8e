package enroll

import (
	"cmp"
	"context"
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
	Text string
	// User and Port are empty unless the text has them.
	User, Host, Port string
}

var hostnamePattern = regexp.MustCompile(`^\w[\w.-]*$`)

// ParseTarget reads [USER@]HOST[:PORT]. An IPv6 address needs brackets only before a port.
func ParseTarget(text string) (Target, error) {
	target := Target{Text: text, Host: text}
	at := strings.LastIndex(text, "@")
	if at >= 0 {
		target.User, target.Host = text[:at], text[at+1:]
	}
	goodPort := true
	if host, port, err := net.SplitHostPort(target.Host); err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		target.Host, target.Port, goodPort = host, port, err == nil && number != 0
	}
	target.Host = strings.TrimSuffix(strings.TrimPrefix(target.Host, "["), "]")
	// netip takes any text for a zone, which names an interface.
	address, notAddress := netip.ParseAddr(target.Host)
	isAddress := notAddress == nil && (address.Zone() == "" || hostnamePattern.MatchString(address.Zone()))
	if at == 0 || !goodPort || !isAddress && !hostnamePattern.MatchString(target.Host) {
		return Target{}, fmt.Errorf("%q is not [USER@]HOST[:PORT]", text)
	}
	return target, nil
}

// typedName is in a login whose address stands for a Host's name. ssh has filed that machine's key under the name.
const typedName = "typed name"

// find returns how to log in to a target, and the name of the Host that has its name or its address, if there is one.
// Unless the configuration gives the target a HostName, a Host's name stands for its address.
func (s *SSH) find(ctx context.Context, target Target, hosts []api.Host) (l login, name string, err error) {
	if l, err = s.lookUp(ctx, target, ""); err != nil {
		return nil, "", err
	}
	dialled, _ := netip.ParseAddr(l.get("hostname"))
	for _, host := range hosts {
		address, unknown := netip.ParseAddr(cmp.Or(host.Spec.Address, host.Status.Address))
		named := strings.EqualFold(host.Name, target.Host)
		if named && unknown == nil && strings.EqualFold(l.get("hostname"), target.Host) {
			if l, err = s.lookUp(ctx, target, address.String()); err == nil {
				l[typedName] = []string{strings.ToLower(target.Host)}
			}
		}
		if named || unknown == nil && address == dialled {
			return l, host.Name, err
		}
	}
	return l, "", nil
}
