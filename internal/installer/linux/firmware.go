//go:build linux

package linux

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/command"
	"github.com/muster/muster/internal/installer/disks"
)

// entryLabel is the name of the installed system in the firmware's boot menu.
const entryLabel = "Muster"

// setBootEntry leaves the firmware with one entry for the system on a disk, first in the boot order.
func (m *machine) setBootEntry(ctx context.Context, device string) error {
	if _, err := os.Stat("/sys/firmware/efi"); err != nil {
		return nil
	}
	if err := mount("efivarfs", "/sys/firmware/efi/efivars"); err != nil && !errors.Is(err, unix.EBUSY) {
		return err
	}
	all, err := disks.Partitions(ctx, device)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(all, disks.Partition.IsESP)
	if i < 0 {
		return errors.New("the image has no EFI system partition")
	}
	files, unmount, err := mountToRead(ctx, all[i])
	if err != nil {
		return err
	}
	loader, err := findLoader(files, runtime.GOARCH)
	if unmount(); err != nil {
		return err
	}
	listing, err := command.Output(ctx, "efibootmgr", "--verbose")
	if err != nil {
		return err
	}
	// The old ones go first, since the firmware's memory may be full of them.
	var failures error
	for _, number := range staleEntries(listing, m.replaced) {
		_, err := command.Output(ctx, "efibootmgr", "--quiet", "--delete-bootnum", "--bootnum", number)
		failures = errors.Join(failures, err)
	}
	_, err = command.Output(ctx, "efibootmgr", "--quiet", "--create", "--label", entryLabel, "--disk", device, "--part", all[i].Number(), "--loader", loader)
	return errors.Join(failures, err)
}

// rememberPartitions is called before a disk is written to. An entry names only a partition, so afterwards nothing says which disk it was for.
func (m *machine) rememberPartitions(ctx context.Context, device string) {
	if _, err := os.Stat("/sys/firmware/efi"); err != nil {
		return
	}
	all, _ := disks.Partitions(ctx, device)
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, partition := range all {
		m.replaced = append(m.replaced, strings.ToLower(partition.UUID))
	}
}

var listedEntry = regexp.MustCompile(`(?m)^Boot([0-9A-F]{4})[* ] ([^\t\n]*)\t(?:[^\n]*?HD\(\d+,GPT,([0-9a-f-]{36}),)?`)

// staleEntries returns the numbers of Muster's own entries and of those for some partitions, from efibootmgr's listing.
func staleEntries(listing string, partitions []string) (numbers []string) {
	for _, entry := range listedEntry.FindAllStringSubmatch(listing, -1) {
		if number, label, uuid := entry[1], entry[2], entry[3]; label == entryLabel || uuid != "" && slices.Contains(partitions, uuid) {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// findLoader prefers shim, which Secure Boot accepts. The loader for removable media comes second: it may add an entry of its own.
func findLoader(esp fs.FS, architecture string) (string, error) {
	suffix := map[string]string{"amd64": "x64.efi", "arm64": "aa64.efi"}[architecture]
	names, _ := fs.Glob(esp, "*/*/*")
	for _, pattern := range []string{`[^/]+/shim`, `boot/boot`, `[^/]+/(grub|systemd-boot)`} {
		if i := slices.IndexFunc(names, regexp.MustCompile(`(?i)^efi/`+pattern+regexp.QuoteMeta(suffix)+`$`).MatchString); i >= 0 {
			return `\` + strings.ReplaceAll(names[i], "/", `\`), nil
		}
	}
	return "", errors.New("the EFI system partition has no boot loader")
}
