//go:build linux

// Package system makes a host of an image: it adds the agent, the host's identity and its network. It runs none of the image's programs.
package system

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster/muster/internal/installer/disks"
	"github.com/muster/muster/internal/protocol"
)

// Host is what an image is to become.
type Host struct {
	Order protocol.InstallOrder
	// Uplink must name its cards.
	Uplink protocol.Uplink
	// Program is the path of the muster that becomes the agent.
	Program string
	Log     *slog.Logger
}

// Install does all that follows the writing of an image to a block device, and leaves nothing mounted.
func Install(ctx context.Context, device string, host Host) error {
	if host.Order.Target == nil {
		return errors.New("the order names no disk")
	}
	if err := disks.Fit(ctx, device, host.Order.Target.DataOffset, host.Order.KeepData); err != nil {
		return err
	}
	mounted, err := disks.Mount(ctx, device)
	if err != nil {
		return err
	}
	return errors.Join(Configure(ctx, mounted.Dir, mounted.Data.UUID, host), mounted.Close())
}

// image is a system that is being set up.
type image struct {
	Host
	*disks.Tree
	// data is the data partition alone, in which no link leads into the image. dataDir is its path for the installer.
	data              *disks.Tree
	dataDir, dataUUID string
	// otherMounts are where the old system had other disks.
	otherMounts []string
}

// Configure sets up the system at root, which has the partition with dataUUID mounted at disks.DataDir.
func Configure(ctx context.Context, root, dataUUID string, host Host) (err error) {
	if faults := validation.IsDNS1123Subdomain(host.Order.Host); len(faults) > 0 {
		return fmt.Errorf("%.100q cannot be a host's name: %s", host.Order.Host, faults[0])
	}
	i := &image{Host: host, dataUUID: strings.ToLower(dataUUID)}
	if i.Tree, err = disks.OpenTree(root); err != nil {
		return err
	}
	defer i.Close()
	if !i.hasSystemd("systemd") {
		return errors.New("the image has no systemd, which runs the agent; use an image that has")
	}
	if err := i.openData(root); err != nil {
		return err
	}
	defer i.data.Close()

	// The token works once, so all that can refuse the image comes before it is spent. The last step says that all are done.
	for _, step := range []struct {
		what string
		do   func() error
	}{
		{"setting up the network", i.setUpNetwork},
		{"switching cloud-init off", i.switchOffCloudInit},
		{"naming the host", i.name},
		{"setting the machine ID", i.setMachineID},
		{"setting the SSH host keys", i.setHostKeys},
		{"adding the site's SSH keys", i.authorizeKeys},
		{"adding the data partition to fstab", i.mountData},
		{"installing the agent", i.installAgent},
		{"asking for SELinux labels", i.askForLabels},
		{"enrolling the host", func() error { return i.enrol(ctx) }},
		{"recording the order", func() error { return i.put(protocol.InstalledFile, i.Order.ID+"\n", 0o644) }},
	} {
		if err := step.do(); err != nil {
			return fmt.Errorf("%s: %w", step.what, err)
		}
	}
	return nil
}

func (i *image) put(name, content string, mode fs.FileMode) error {
	return i.Write(name, strings.NewReader(content), mode)
}

// amend keeps those lines of a file that pass, and adds more.
func (i *image) amend(name string, mode fs.FileMode, keep func(fields []string) bool, added ...string) error {
	old, err := i.Read(name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var lines []string
	for line := range strings.Lines(string(old)) {
		if keep(strings.Fields(line)) {
			lines = append(lines, strings.TrimSuffix(line, "\n"))
		}
	}
	return i.put(name, strings.Join(append(lines, added...), "\n")+"\n", mode)
}

// switchOffCloudInit keeps it from asking any metadata address, and from undoing what is set here.
// The markers are there even if it is not, since a package may bring it later.
func (i *image) switchOffCloudInit() error {
	const why = "Muster has set this host up.\n"
	return errors.Join(i.put("/etc/cloud/cloud-init.disabled", why, 0o644), i.put("/etc/growroot-disabled", why, 0o644))
}

// askForLabels costs a reboot, but the files that are written here have no labels.
func (i *image) askForLabels() error {
	config, _ := i.Read("/etc/selinux/config")
	for line := range strings.Lines(string(config)) {
		if mode, ok := strings.CutPrefix(strings.TrimSpace(line), "SELINUX="); ok && strings.Trim(mode, `"`) != "disabled" {
			return i.put("/.autorelabel", "", 0o644)
		}
	}
	return nil
}
