package lab

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/lab/cgroup"
	"github.com/muster/muster/internal/release"
)

// Up makes a lab in dir, and returns once its hosts, the bare ones aside, are Available and hold the Release. If it fails, it leaves nothing.
func Up(ctx context.Context, dir string, options Options, progress io.Writer) (*Lab, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	lab := &Lab{Format: format, Options: options, Dir: dir}
	site := &site{Lab: lab, progress: progress, version: release.DefaultVersion}
	if lab.StoreProgram, err = options.findStore(); err != nil {
		return nil, err
	}
	if !lab.Simulate {
		if err := options.checkMachine(); err != nil {
			return nil, err
		}
		if err := site.readRelease(ctx); err != nil {
			return nil, err
		}
	}
	// Until its link is up, a lab's subnet shows in no route, and another lab could pick it too.
	unlock := func() {}
	if !lab.Simulate {
		if unlock, err = lock(networkLock); err != nil {
			return nil, err
		}
	}
	if err := lab.claim(); err != nil {
		unlock()
		return nil, err
	}
	err = lab.startDaemon()
	unlock()
	if err == nil {
		err = site.populate(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, lab.Down(context.WithoutCancel(ctx)))
	}
	return lab, nil
}

// networkLock is the one file that exactly those processes share that share routes and rules.
const networkLock = "/proc/self/ns/net"

// claim decides on all that the lab will occupy, and records it.
func (l *Lab) claim() error {
	if err := l.refuseOccupied(); err != nil {
		return err
	}
	if err := l.choosePlace(); err != nil {
		return err
	}
	if _, err := os.Stat(l.Dir); err != nil {
		l.MadeDir = true
		if err := errors.Join(os.MkdirAll(l.Dir, 0o755), giveToUser(l.Dir)); err != nil {
			return fmt.Errorf("making the lab's directory: %w", err)
		}
	}
	unlock, err := lock(l.Dir)
	if err != nil {
		return err
	}
	defer unlock()
	if err := errors.Join(l.refuseOccupied(), checkOwner(l.Dir)); err != nil {
		return err
	}
	return l.save()
}

func (l *Lab) refuseOccupied() error {
	for _, name := range []string{recordName, kubeconfigName, dataName} {
		if _, err := os.Lstat(filepath.Join(l.Dir, name)); err != nil {
			continue
		}
		if name == recordName {
			return fmt.Errorf("%[1]s already holds a lab. Run `muster lab down --dir %[1]s`, or give another --dir", l.Dir)
		}
		return fmt.Errorf("%s already holds %s, which the lab would overwrite. Give another --dir", l.Dir, name)
	}
	return nil
}

func (l *Lab) choosePlace() (err error) {
	if l.Simulate {
		if !l.Subnet.IsValid() {
			l.Subnet = l.DefaultSubnet()
		}
		// On 127.0.0.1, a BMC or an agent's connection could take the port of a server that is not running.
		first := [4]byte{127, 77 + mathrand.N[byte](128), byte(mathrand.Uint32()), l.Manager(1).IPv4.Addr().As4()[3]}
		free, err := net.Listen("tcp", netip.AddrFrom4(first).String()+":0")
		if err != nil {
			return err
		}
		l.Server = free.Addr().String()
		return free.Close()
	}
	if l.Subnet, err = l.FreeSubnet(); err != nil {
		return err
	}
	parent, err := cgroup.Parent()
	l.Cgroup = parent.Child("muster-lab-" + rand.Text()[:8])
	l.Server = netip.AddrPortFrom(l.Manager(1).IPv4.Addr(), managerPort).String()
	return err
}

func (l *Lab) makeData() error {
	for _, dir := range []string{"run", "logs"} {
		if err := os.MkdirAll(l.data(dir), 0o755); err != nil {
			return err
		}
	}
	return errors.Join(giveToUser(l.data()), os.Mkdir(l.data("machines"), 0o700), copyProgram("/proc/self/exe", l.binary()))
}

func copyProgram(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	return durable.WriteFrom(to, 0o755, func(w io.Writer) error {
		_, err := io.Copy(w, source)
		return err
	})
}
