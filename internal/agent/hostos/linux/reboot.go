//go:build linux

package linux

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/kubeconf"
)

const (
	// rebootPending is on a file system that a boot empties.
	rebootPending = kubeconf.RunDir + "/rebooting"
	rebootTimeout = 5 * time.Minute
)

// rebootOnce returns nil only once the host has booted since it first saw the plan's number.
func (r *run) rebootOnce(ctx context.Context) error {
	number, begun := strconv.Itoa(r.node.Reboot), r.config.Conf("reboot")
	if r.node.Reboot == 0 || readLine(begun) == number && readLine(rebootPending) == "" {
		return nil
	}
	r.report.Progress(api.HostProgress{Step: "rebooting", Plan: r.node.Digest})
	if err := r.prepareEtcdStop(ctx); err != nil {
		return err
	}
	// In this order, a crash in between cannot pass for a reboot.
	for _, path := range []string{rebootPending, begun} {
		if err := writeFiles(map[string][]byte{path: []byte(number + "\n")}); err != nil {
			return err
		}
	}
	if err := r.stopControlPlane(ctx); err != nil {
		return err
	}
	if output, err := exec.CommandContext(ctx, "systemctl", "reboot").CombinedOutput(); err != nil {
		return fmt.Errorf("`systemctl reboot` failed: %w: %s. Reboot the host by hand", err, bytes.TrimSpace(output))
	}
	sleep(ctx, rebootTimeout)
	return errors.New("the host was told to reboot, and is still up. Reboot it by hand")
}
