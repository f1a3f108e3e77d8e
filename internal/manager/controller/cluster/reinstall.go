package cluster

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/lifecycle"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/rollout"
)

// observeSystems tells a rollout what its hosts have installed, and should have.
func (s *survey) observeSystems(c *rollout.Cluster) {
	c.Unfit, c.Counted = s.unfit, s.volumesAreCurrent()
	wanted := map[string]string{}
	for _, group := range c.Groups {
		wanted[group.Name] = group.Image
	}
	for _, h := range c.Hosts {
		h.OS.Wanted = wanted[h.Group]
		install := record.Installs.Get(s.view, h.Name)
		if install == nil {
			continue
		}
		if install.OS != nil {
			h.OS.Image = install.OS.Image
		}
		if order := install.Order; order != nil {
			// The rest is the installer's log, which the Host has.
			cause, _, _ := strings.Cut(order.Failure, logFollows)
			h.OS.UnderWay, h.OS.Ordered, h.OS.Quarantined = install.IsUnderWay(), order.Image, order.Quarantined
			if !h.OS.UnderWay {
				h.OS.Failure = fmt.Sprintf("%.400s (see `muster describe host %s`)", strings.TrimRight(cause, ".: "), h.Name)
			}
			if !h.OS.UnderWay && !h.Connected {
				h.OS.Image = ""
			}
		}
		if claim := s.allocation.ClaimOn(h.Name); claim.IsNode() {
			h.OS.Data = record.LostToReinstall(s.view, s.allocation, *claim)
		}
	}
}

func (s *survey) unfit(name, image string) (why, remedy string) {
	host, install := record.Hosts.Get(s.view, name), record.Installs.Get(s.view, name)
	replace := "run `muster host replace " + name + "`"
	switch {
	case host == nil || install == nil || install.OS == nil || install.Target == nil:
		return "Muster has not installed it", "Take the image out of its group, or " + replace
	case host.Spec.BMC == nil:
		return "it has no BMC", "Have an administrator set its spec.bmc, or " + replace
	}
	system := slices.IndexFunc(install.Disks, func(d api.Disk) bool { return d.ID() == install.Target.Disk })
	switch wanted := record.Images.Get(s.view, image); {
	case wanted == nil:
		return "the site has no such Image", "Correct the group's image, or have an administrator run `muster image add " + image + "`"
	case wanted.Spec.Architecture != s.allocation.ClaimOn(name).Architecture:
		return "that Image is for " + wanted.Spec.Architecture, "Correct the group's image, or " + replace
	case wanted.Spec.Disk.RawSize > install.Target.DataOffset:
		return fmt.Sprintf("that Image is larger than the %d MiB before its data partition", install.Target.DataOffset>>20), "Name a smaller Image, or " + replace
	case system >= 0 && install.Disks[system].SectorSize != wanted.Spec.Disk.SectorSize:
		return fmt.Sprintf("that Image is not for sectors of %d bytes, which its disk has", install.Disks[system].SectorSize), "Correct the group's image, or " + replace
	}
	if err := record.CanInstall(s.view, image); err != nil {
		return err.Error(), "The rollout then goes on"
	}
	return "", ""
}

func orderReinstalls(tx *store.Tx, next *record.Draft, outcome rollout.Outcome) (err error) {
	for _, name := range outcome.Withdraw {
		err = cmp.Or(err, record.WithdrawReinstall(tx, name))
	}
	for _, name := range outcome.Reinstall {
		claim, cause := next.ClaimOn(name), "the rollout of cluster "
		if !claim.DeadSince.IsZero() {
			cause = "the repair of cluster "
		}
		err = cmp.Or(err, record.OrderReinstall(tx, name, claim.UID, claim.Reinstall.Image, cause+next.Cluster))
	}
	return err
}

// noticeInstall leaves out an install's steps, which reach the cluster by way of the Host.
func noticeInstall(c controller.Change[*record.Install]) {
	if c.Before != nil && c.After != nil && c.Before.IsUnderWay() && c.After.IsUnderWay() {
		return
	}
	if allocation, _ := record.HolderOf(c.View, c.Key); allocation != nil {
		c.Add(allocation.Cluster)
	}
}

// logFollows is where package installers begins to quote a log in a failure.
const logFollows = " Its log ends: "

// passing matches a step's percentage, which would cost the Cluster a write each time, and the installer's log.
var passing = regexp.MustCompile(`(, \d+%|` + logFollows + `).*`)

// reinstallStep says how far a host's reinstall has come, or returns "" if its agent has the word.
func (s *survey) reinstallStep(claim record.Claim) string {
	host := record.Hosts.Get(s.view, claim.Host)
	switch {
	case claim.Update() != lifecycle.Reinstalling || host == nil:
		return ""
	case claim.Reinstall.Stage == rollout.ReinstallHalting:
		return "stopping its programs"
	case claim.Reinstall.Stage == rollout.ReinstallDone && record.IsConnected(host):
		return ""
	}
	step := "being reinstalled with " + claim.Reinstall.Image
	if installed := meta.FindStatusCondition(host.Status.Conditions, api.HostInstalled); installed != nil && installed.Message != "" {
		step += fmt.Sprintf(" (%.400s)", passing.ReplaceAllString(installed.Message, ""))
	}
	return step
}
