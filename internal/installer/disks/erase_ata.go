//go:build linux

package disks

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"strconv"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/api"
)

// ataSanitizes are in the order of preference. SECURITY ERASE is not among them: it sets a password first,
// so a power cut would leave the drive locked.
var ataSanitizes = []struct {
	feature, name string
	args          []string
}{
	{"BLOCK_ERASE_EXT", "sanitize by block erase", []string{"--sanitize-block-erase"}},
	{"CRYPTO_SCRAMBLE_EXT", "sanitize by crypto erase", []string{"--sanitize-crypto-scramble"}},
	{"OVERWRITE_EXT", "sanitize by overwrite", []string{"--sanitize-overwrite-passes", "1", "--sanitize-overwrite", "hex:00000000"}},
}

var ataProgress = regexp.MustCompile(`Progress: .*\((\d+)%\)`)

// ataMeans returns what a drive's firmware offers, the best first. A SAS disk or a RAID volume offers nothing,
// and a frozen drive refuses what it offers.
func ataMeans(ctx context.Context, path string, progress func(int), log *slog.Logger) (all []means, err error) {
	identity, err := run(ctx, "", "hdparm", "-I", path)
	if err != nil {
		log.Info("a disk takes no ATA commands", "disk", path, "error", err)
		return nil, ctx.Err()
	}
	for _, sanitize := range ataSanitizes {
		if !bytes.Contains(identity, []byte(sanitize.feature+" command")) {
			continue
		}
		all = append(all, means{api.EraseSanitize, sanitize.name, func(ctx context.Context, progress func(int)) error {
			args := append([]string{"--yes-i-know-what-i-am-doing"}, sanitize.args...)
			if _, err := run(ctx, "", "hdparm", append(args, path)...); err != nil {
				return err
			}
			return awaitATASanitize(ctx, path, progress)
		}})
	}
	if len(all) > 0 {
		// A sanitize goes on after a power cut, and the drive takes no writes until it has ended.
		_ = awaitATASanitize(ctx, path, progress)
	}
	return all, ctx.Err()
}

func awaitATASanitize(ctx context.Context, path string, progress func(int)) error {
	return wait.PollUntilContextCancel(ctx, pollEvery, true, func(ctx context.Context) (bool, error) {
		status, err := run(ctx, "", "hdparm", "--sanitize-status", path)
		if err != nil {
			return false, err
		}
		if running := ataProgress.FindSubmatch(status); running != nil {
			percent, _ := strconv.Atoi(string(running[1]))
			progress(percent)
			return false, nil
		}
		if !bytes.Contains(status, []byte("Completed Without Error")) {
			return false, fmt.Errorf("the drive has not completed a sanitize: %.200s", bytes.Join(bytes.Fields(status), []byte(" ")))
		}
		return true, nil
	})
}
