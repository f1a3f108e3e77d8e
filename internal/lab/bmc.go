package lab

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"time"

	"github.com/muster/muster/internal/machine/bmcsim"
	"github.com/muster/muster/internal/pki"
)

const (
	bmcUser     = "admin"
	bmcBasePort = 8000
	// maxBMCs spares a simulated fleet's file descriptors: of the hosts past it, only bare ones have a BMC.
	maxBMCs = 1000
)

// bmcs is how to reach a lab's BMCs, which share a password and a certificate.
type bmcs struct {
	Password    string            `json:"password"`
	Fingerprint string            `json:"fingerprint"`
	Addresses   map[string]string `json:"addresses"`
}

// serveBMCs gives each host a port on the lab's router, or in a simulated lab on loopback.
func (l *Lab) serveBMCs(machines machines) error {
	address := l.Router(0).IPv4.Addr()
	if l.Simulate {
		address = netip.MustParseAddr("127.0.0.1")
	}
	certificate, err := bmcCertificate(address)
	if err != nil {
		return err
	}
	config := &tls.Config{Certificates: []tls.Certificate{certificate}}
	served := bmcs{Password: rand.Text(), Fingerprint: fmt.Sprintf("sha256:%x", sha256.Sum256(certificate.Certificate[0])), Addresses: map[string]string{}}
	for number := 1; number <= l.AllHosts(); number++ {
		if number > maxBMCs && number <= l.enrolled() {
			continue
		}
		name, port := l.hostName(number), uint16(bmcBasePort+number)
		if l.Simulate {
			port = 0
		}
		listener, err := tls.Listen("tcp", netip.AddrPortFrom(address, port).String(), config)
		if err != nil {
			return fmt.Errorf("serving the BMC of %s: %w", name, err)
		}
		served.Addresses[name] = "redfish://" + listener.Addr().String() + bmcsim.SystemPath
		emulated := bmcsim.Config{Name: name, Username: bmcUser, Password: served.Password, Power: power{machines, name}}
		if fleet, simulated := machines.(*fleet); simulated && l.isBare(name) {
			// An ISO for each of a fleet's hosts would be most of its work.
			bare := fleet.byName[name].bare
			emulated.Firmware, emulated.MACs, emulated.Quirks.NoMedia = bare, []string{bare.MAC()}, true
		} else if l.isBare(name) {
			bare := l.bare(name)
			emulated.Firmware, emulated.MACs, emulated.Legacy = bare, []string{bare.Card.MAC.String()}, bare.BIOS
		}
		bmc := bmcsim.New(emulated)
		go func() { _ = (&http.Server{Handler: bmc, ReadHeaderTimeout: time.Minute}).Serve(listener) }()
	}
	content, err := json.Marshal(served)
	if err != nil {
		return err
	}
	return os.WriteFile(l.data("run", "bmcs"), content, 0o600)
}

func (l *Lab) readBMCs() (served bmcs, err error) {
	content, err := os.ReadFile(l.data("run", "bmcs"))
	if err == nil {
		err = json.Unmarshal(content, &served)
	}
	return served, err
}

func bmcCertificate(address netip.Addr) (tls.Certificate, error) {
	ca, err := pki.NewAuthority("lab BMCs", time.Now()).Authority()
	if err != nil {
		return tls.Certificate{}, err
	}
	pair, err := ca.Issue(pki.Profile{Name: "lab BMC", Serves: []string{address.String()}, Lifetime: pki.Year}, time.Now())
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair([]byte(pair.Certificate), []byte(pair.Key))
}

// power is a host as its BMC sees it.
type power struct {
	machines machines
	name     string
}

func (p power) IsOn() bool {
	state, _ := p.machines.state(p.name)
	return state.On
}

func (p power) PowerOn() error  { return p.machines.do(context.Background(), Start, p.name) }
func (p power) PowerOff() error { return p.machines.do(context.Background(), Kill, p.name) }
