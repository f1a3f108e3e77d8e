package lab

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/lab/guest"
	"github.com/muster/muster/internal/lab/qemu"
	"github.com/muster/muster/internal/release"
)

const bmcSecret = "lab-bmc"

// site fills a new lab: the managers, what they are told, and the hosts.
type site struct {
	*Lab
	progress io.Writer
	version  string
	files    []release.File
	manager  *client.Client
	bmcs     bmcs
	// token lets hosts join.
	token string
}

func (s *site) populate(ctx context.Context) error {
	type step struct {
		title string
		do    func(context.Context) error
	}
	steps := []step{
		{"Starting " + strings.Join(s.servers(), ", "), s.startManagers},
		{"Adding Release " + s.version, s.addRelease},
		{"Describing the site", s.describe},
		{"Making the hosts", s.provisionHosts},
	}
	if s.Bare > 0 && s.Simulate {
		steps = append(steps, step{"Adding Images " + bareImage + " and " + nextImage + " for the bare hosts", s.addSimulatedImages})
	} else if s.Bare > 0 {
		steps = append(steps, step{"Adding Image " + bareImage + " for the bare hosts", s.addBareImage})
	}
	if s.HasBGP() {
		steps = append(steps, step{"Naming the racks' router as the hosts' BGP peer", s.addPeers})
	}
	if s.enrolled() > 0 {
		steps = append(steps, step{"Booting hosts " + s.hostRanges(s.enrolled()), s.bootHosts})
	}
	if s.VMs > 0 && !s.Simulate {
		title := "Setting up the virtual machines"
		if !qemu.HasKVM() {
			title += ", which takes minutes without KVM"
		}
		steps = append(steps, step{title, s.setUpVMs})
	}
	for _, step := range append(steps, step{"Waiting for the hosts", s.awaitHosts}) {
		fmt.Fprintln(s.progress, step.title)
		if err := step.do(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *site) readRelease(ctx context.Context) (err error) {
	if s.files, err = release.Scan(s.ReleaseDir); err != nil {
		return fmt.Errorf("%w\nRun `make tools` in Muster's source, or point --release at Kubernetes and etcd", err)
	}
	s.version, err = release.Version(ctx, s.files, "")
	return err
}

func (s *site) addRelease(ctx context.Context) error {
	if s.Simulate {
		for _, name := range api.RequiredPrograms() {
			// All have one content, so that each of thousands of hosts fetches one file.
			path := s.data("run", name)
			if err := os.WriteFile(path, []byte("simulated"), 0o644); err != nil {
				return err
			}
			file, err := release.Describe(name, path)
			if err != nil {
				return err
			}
			for _, file.Architecture = range []string{"amd64", "arm64"} {
				s.files = append(s.files, file)
			}
		}
	}
	_, err := release.Add(ctx, s.manager, s.version, s.files, io.Discard)
	return err
}

func (s *site) describe(ctx context.Context) (err error) {
	if s.bmcs, err = s.readBMCs(); err != nil {
		return err
	}
	pool := &api.Pool{ObjectMeta: metav1.ObjectMeta{Name: "endpoints"}, Spec: api.PoolSpec{Use: api.UseEndpoints, Ranges: s.Endpoints()}}
	if _, err := s.manager.Pools().Create(ctx, pool, metav1.CreateOptions{}); err != nil || s.SSH {
		return err
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: bmcSecret}, Data: map[string][]byte{"username": []byte(bmcUser), "password": []byte(s.bmcs.Password)}}
	if _, err := s.manager.Secrets(metav1.NamespaceDefault).Create(ctx, secret, metav1.CreateOptions{}); err != nil {
		return err
	}
	return s.eachHost(ctx, 64, func(ctx context.Context, number int) error {
		_, err := s.manager.Hosts().Create(ctx, s.host(number), metav1.CreateOptions{})
		return err
	})
}

func (s *site) host(number int) *api.Host {
	host := &api.Host{ObjectMeta: metav1.ObjectMeta{Name: s.hostName(number), Labels: map[string]string{"rack": s.rackName(number)}}}
	if s.isVM(host.Name) {
		host.Labels["lab"] = "vm"
	} else if s.isBare(host.Name) {
		s.describeBare(host)
	}
	if address := s.bmcs.Addresses[host.Name]; address != "" {
		host.Spec.BMC = &api.BMC{
			Address:     address,
			Credentials: api.SecretRef{Namespace: metav1.NamespaceDefault, Name: bmcSecret},
			TLS:         api.BMCTLS{Fingerprint: s.bmcs.Fingerprint},
		}
	}
	return host
}

func (l *Lab) rackName(host int) string { return fmt.Sprint("r", l.Rack(host)) }

func (s *site) bootHosts(ctx context.Context) error {
	return s.eachHost(ctx, 2*runtime.NumCPU(), func(ctx context.Context, number int) error {
		if number > s.enrolled() {
			return nil
		}
		return s.Do(ctx, Start, s.hostName(number))
	})
}

func (s *site) provisionHosts(ctx context.Context) error {
	if !s.Simulate {
		if err := writeImage(s.data(imageName)); err != nil {
			return err
		}
	}
	if !s.Simulate && (s.SSH || s.VMs+s.Bare > 0) {
		if err := s.provisionSSH(s.bmcs); err != nil || s.SSH {
			return err
		}
	}
	token, err := s.manager.CreateToken(ctx, api.TokenRequest{})
	if err != nil {
		return fmt.Errorf("making a join token: %w", err)
	}
	if s.token = token.Token; s.Simulate {
		return os.WriteFile(s.data("run", "token"), []byte(s.token), 0o600)
	}
	for _, name := range numbered("b", s.Bare) {
		if err := s.bare(name).Make(); err != nil {
			return fmt.Errorf("making the disks of %s: %w", name, err)
		}
	}
	for _, name := range numbered("h", s.Hosts) {
		if err := s.provisionHost(name, func(disk guest.Disk) error { return s.installAgent(disk, s.token) }); err != nil {
			return err
		}
	}
	return nil
}

func (s *site) eachHost(ctx context.Context, parallel int, do func(ctx context.Context, number int) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(parallel)
	for number := 1; number <= s.AllHosts() && running.Err() == nil; number++ {
		group.Go(func() error { return do(running, number) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}
