package lab

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
)

const (
	bird = "/usr/sbin/bird"

	routerASN, hostsASN = 64500, 64512
)

// HasBGP reports whether the lab's router runs BIRD, or in a simulated lab counts as doing so.
func (l *Lab) HasBGP() bool {
	_, err := os.Stat(bird)
	return l.Routed && (l.Simulate || err == nil)
}

// RouterDir has BIRD's files and its socket, bird.ctl.
func (l *Lab) RouterDir() string { return l.data("router") }

// birdConfig takes the hosts' word for their autonomous system, and offers BFD and graceful restart to those that want them.
func (l *Lab) birdConfig() string {
	var c strings.Builder
	fmt.Fprintf(&c, `router id %s;
log stderr all;
include "filter.conf";
protocol device {}
protocol bfd { interface "*" { interval 200 ms; multiplier 3; }; }
protocol kernel { ipv4 { export all; }; merge paths on; }
protocol kernel { ipv6 { export all; }; merge paths on; }
template bgp hosts { local as %d; passive; bfd on; graceful restart aware; error wait time 1, 4; }
`, l.Router(0).IPv4.Addr(), routerASN)
	for number := 1; number <= l.AllHosts(); number++ {
		for family, address := range l.Host(number).Addresses() {
			fmt.Fprintf(&c, "protocol bgp %s_v%d from hosts { neighbor %s external; ipv%[2]d { import filter muster; export none; }; }\n", l.hostName(number), 4+2*family, address.Addr())
		}
	}
	return c.String()
}

// serveBGP runs BIRD in the daemon's network, which is the router's, for as long as the daemon lasts.
func (l *Lab) serveBGP(ctx context.Context) {
	if err := errors.Join(os.MkdirAll(l.RouterDir(), 0o755), os.WriteFile(l.data("router", "bird.conf"), []byte(l.birdConfig()), 0o644),
		os.WriteFile(l.data("router", "filter.conf"), []byte("filter muster { if net.len = 32 || net.len = 128 then accept; reject; }\n"), 0o644)); err != nil {
		log.Printf("configuring BIRD: %v", err)
		return
	}
	// The signal comes when this thread ends.
	runtime.LockOSThread()
	// A real router has processors of its own, and BFD takes a late one for a dead one.
	cmd := exec.CommandContext(ctx, "nice", "-n", "-15", bird, "-f", "-c", "bird.conf", "-s", "bird.ctl")
	cmd.Dir, cmd.Stderr, cmd.SysProcAttr = l.RouterDir(), log.Writer(), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	log.Printf("BIRD has ended: %v", cmd.Run())
}

// bgp gives each rack's hosts their router, in both families.
func (l *Lab) bgp() api.BGP {
	if !l.HasBGP() {
		return api.BGP{}
	}
	bgp := api.BGP{ASN: hostsASN}
	for rack := 1; rack <= min(l.Racks, l.AllHosts()); rack++ {
		for _, address := range l.Router(rack).Addresses() {
			bgp.Peers = append(bgp.Peers, api.BGPPeer{
				HostSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"rack": l.rackName(rack)}}, Address: address.Addr().String(), ASN: routerASN, BFD: true,
			})
		}
	}
	return bgp
}

// addPeers comes after the Image for bare hosts, with which the SiteConfig is first written.
func (s *site) addPeers(ctx context.Context) error {
	config, err := s.manager.SiteConfigs().Get(ctx, api.SiteConfigName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if config.Spec.BGP = s.bgp(); s.Bare > 0 {
		_, err = s.manager.SiteConfigs().Update(ctx, config, metav1.UpdateOptions{})
		return err
	}
	_, err = s.manager.SiteConfigs().Create(ctx, &api.SiteConfig{ObjectMeta: metav1.ObjectMeta{Name: api.SiteConfigName}, Spec: config.Spec}, metav1.CreateOptions{})
	return err
}
