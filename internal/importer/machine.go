package importer

import (
	"net/netip"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/machine/bmcaddr"
)

// machine is a Host in the making, from any format.
type machine struct {
	at     place
	host   *api.Host
	bmc    bmcaddr.Address
	secret *corev1.Secret
	// observed is the address, if only inspection gave it. bootMAC is where the boot MAC came from.
	observed, bootMAC value
}

func typeMeta(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: api.GroupVersion.String(), Kind: kind}
}

func (r *reader) newMachine(at place, name string) *machine {
	m := &machine{at: at, host: &api.Host{TypeMeta: typeMeta("Host")}}
	m.host.Name = strings.TrimSuffix(strings.ToLower(name), ".")
	if name == "" {
		r.fault(at, "the host has no name")
	} else if len(m.host.Validate()) > 0 {
		r.fault(at, "host %.80q: a name has at most 63 letters, digits, '-' and '.', with a letter or digit at each end", name)
	}
	r.machines = append(r.machines, m)
	return m
}

// parseAddress takes an IP address with or without a prefix length.
func parseAddress(text string) (netip.Addr, bool) {
	address, err := netip.ParseAddr(text)
	if prefix, prefixErr := netip.ParsePrefix(text); prefixErr == nil {
		address, err = prefix.Addr(), nil
	}
	address = address.Unmap()
	return address, err == nil && address.Zone() == "" && !address.IsUnspecified() && !address.IsMulticast()
}

func (r *reader) setAddress(m *machine, at place, text string) {
	if address, ok := parseAddress(text); ok {
		m.host.Spec.Address = address.String()
	} else if number.MatchString(text) {
		r.fault(at, "host %.80q: address %.80q is not a host's IP address%s", m.host.Name, text, retype)
	} else if text != "" {
		r.fault(at, "host %.80q: address %.80q is not a host's IP address; write it like 10.0.0.7, or leave it for the agent to find", m.host.Name, text)
	}
}

var userInfo = regexp.MustCompile(`(?s)^([a-z0-9+-]+://)?.*@`)

func (r *reader) setBMC(m *machine, at place, text string) {
	var err error
	if m.bmc, err = bmcaddr.Parse(text); err != nil {
		r.fault(at, "host %.80q: BMC %.120q: %v", m.host.Name, userInfo.ReplaceAllString(text, "${1}***@"), err)
	}
	m.host.Spec.BMC = &api.BMC{Address: text}
}

// setCredentials keeps the Secret out of the input's namespace, which may become a tenant's.
func (m *machine) setCredentials(username, password string) {
	ref := api.SecretRef{Namespace: metav1.NamespaceDefault, Name: m.host.Name + "-bmc"}
	m.host.Spec.BMC.Credentials = ref
	m.secret = newSecret(ref, map[string][]byte{"username": []byte(username), "password": []byte(password)})
}

func (r *reader) setLabel(m *machine, at place, key, value string) {
	if strings.HasPrefix(key, api.GroupVersion.Group+"/") {
		r.warn(at, "the label %.80q is dropped: only Muster sets it", key)
		return
	}
	if problems := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...); len(problems) > 0 {
		r.fault(at, "host %.80q: label %.80q=%.80q: %s", m.host.Name, key, value, problems[0])
	}
	metav1.SetMetaDataLabel(&m.host.ObjectMeta, key, value)
}

func (r *reader) findDuplicates() {
	names, addresses, bmcs := map[string]*machine{}, map[string]*machine{}, map[string][]*machine{}
	clash := func(m, earlier *machine, what, value string) {
		r.fault(m.at, "host %.80q has the same %s, %.120q, as host %.80q (%s); correct or remove one", m.host.Name, what, value, earlier.host.Name, earlier.at)
	}
	unique := func(seen map[string]*machine, m *machine, what, value string) {
		if earlier := seen[value]; earlier != nil {
			clash(m, earlier, what, value)
		} else if value != "" {
			seen[value] = m
		}
	}
machines:
	for _, m := range r.machines {
		unique(names, m, "name", m.host.Name)
		unique(addresses, m, "address", m.host.Spec.Address)
		if m.bmc.Host == "" {
			continue
		}
		for _, earlier := range bmcs[m.bmc.Host] {
			if m.bmc.SameMachine(earlier.bmc) {
				clash(m, earlier, "BMC", m.host.Spec.BMC.Address)
				continue machines
			}
		}
		bmcs[m.bmc.Host] = append(bmcs[m.bmc.Host], m)
	}
}
