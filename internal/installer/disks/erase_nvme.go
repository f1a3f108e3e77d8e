//go:build linux

package disks

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/api"
)

// pollEvery is how often a drive is asked how its sanitize stands.
const pollEvery = 250 * time.Millisecond

// Offsets in NVMe's Identify Controller data. Its layout is fixed, whereas nvme-cli's JSON changes between versions.
const (
	nvmeSerial, nvmeSerialEnd = 4, 24
	nvmeCMIC                  = 76
	nvmeOACS                  = 256
	nvmeSANICAP               = 328
	nvmeFNA                   = 524
	nvmeIOCCSZ                = 1792
	nvmeIdentitySize          = 4096
)

// nvmeFLBAS is an offset in the Identify Namespace data.
const nvmeFLBAS = 26

// The states in NVMe's Sanitize Status log.
const (
	sanitizeDone, sanitizeRunning, sanitizeFailed, sanitizeDoneAndDeallocated = 1, 2, 3, 4
)

// drives has a *sync.Mutex for each NVMe serial number. A sanitize stops the I/O of all of a drive's namespaces.
var drives sync.Map

// nvme is the path of a namespace.
type nvme string

// nvmeMeans returns what a drive's firmware offers, the best first. The drive is the caller's until release.
func nvmeMeans(ctx context.Context, path string, progress func(int), log *slog.Logger) (all []means, release func(), err error) {
	n, release := nvme(path), func() {}
	id, err := run(ctx, "", "nvme", "id-ctrl", path, "--raw-binary")
	if err != nil || len(id) < nvmeIdentitySize {
		log.Warn("cannot ask a drive how it erases", "disk", path, "error", err)
		return nil, release, nil
	}
	if binary.LittleEndian.Uint32(id[nvmeIOCCSZ:]) != 0 {
		return nil, release, fmt.Errorf("%s is reached over a fabric, and Muster erases only local disks; detach it", path)
	}
	stored, _ := drives.LoadOrStore(string(id[nvmeSerial:nvmeSerialEnd]), new(sync.Mutex))
	drive := stored.(*sync.Mutex)
	drive.Lock()

	// A drive with several ports, controllers or virtual functions may serve other machines from its other namespaces.
	shared := id[nvmeCMIC]&0b111 != 0
	sanitizesByKey, sanitizesBlocks := id[nvmeSANICAP]&0b01 != 0, id[nvmeSANICAP]&0b10 != 0
	formats, formatsAll, formatsByKey := id[nvmeOACS]&0b10 != 0, id[nvmeFNA]&0b11 != 0, id[nvmeFNA]&0b100 != 0
	if sanitizesByKey || sanitizesBlocks {
		// A sanitize goes on after a power cut, and the drive takes no writes until it has ended.
		_ = n.awaitSanitize(ctx, progress)
	}
	if sanitizesBlocks && !shared {
		all = append(all, means{api.EraseSanitize, "sanitize by block erase", n.sanitize("--sanact=2")})
	}
	if sanitizesByKey && !shared {
		all = append(all, means{api.EraseSanitize, "sanitize by crypto erase", n.sanitize("--sanact=4")})
	}
	if formats && (!shared || !formatsAll) {
		if formatsByKey {
			all = append(all, means{api.EraseSecureFormat, "format with crypto erase", n.format("--ses=2")})
		}
		all = append(all, means{api.EraseSecureFormat, "format with user data erase", n.format("--ses=1")})
	}
	return all, drive.Unlock, nil
}

func (n nvme) sanitize(action string) func(context.Context, func(int)) error {
	return func(ctx context.Context, progress func(int)) error {
		// Without --ause, a drive whose sanitize fails would take no other means.
		if _, err := run(ctx, "", "nvme", "sanitize", string(n), action, "--ause"); err != nil {
			return err
		}
		return n.awaitSanitize(ctx, progress)
	}
}

func (n nvme) awaitSanitize(ctx context.Context, progress func(int)) error {
	return wait.PollUntilContextCancel(ctx, pollEvery, true, func(ctx context.Context) (bool, error) {
		page, err := run(ctx, "", "nvme", "sanitize-log", string(n), "--raw-binary")
		if err != nil {
			return false, err
		}
		if len(page) < 4 {
			return false, errors.New("the drive has no sanitize log")
		}
		switch page[2] & 0b111 {
		case sanitizeDone, sanitizeDoneAndDeallocated:
			return true, nil
		case sanitizeRunning:
			progress(int(binary.LittleEndian.Uint16(page)) * 100 >> 16)
			return false, nil
		case sanitizeFailed:
			// The drive refuses I/O until it is told to leave that state.
			_, err := run(ctx, "", "nvme", "sanitize", string(n), "--sanact=1")
			return false, errors.Join(errors.New("the drive reports that its sanitize has failed"), err)
		}
		return false, errors.New("the drive has not begun to sanitize")
	})
}

// format names the sector format that is in use. On a drive that formats all namespaces at once, nvme-cli would take the first.
func (n nvme) format(setting string) func(context.Context, func(int)) error {
	return func(ctx context.Context, _ func(int)) error {
		namespace, err := run(ctx, "", "nvme", "id-ns", string(n), "--raw-binary")
		if err != nil || len(namespace) < nvmeIdentitySize {
			return errors.Join(errors.New("the drive does not tell its sector format"), err)
		}
		inUse := fmt.Sprint("--lbaf=", namespace[nvmeFLBAS]&0xf|namespace[nvmeFLBAS]>>5&0b11<<4)
		// At the timeout the kernel resets the controller.
		_, err = run(ctx, "", "nvme", "format", string(n), setting, inUse, "--force", fmt.Sprint("--timeout=", (4*time.Hour).Milliseconds()))
		return err
	}
}
