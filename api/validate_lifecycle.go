package api

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const (
	maxRebootLength  = 64
	maxSnapshotsKept = 100
	longestDelay     = 365 * 24 * time.Hour
)

func (s *ClusterSpec) validateLifecycle(spec *field.Path) field.ErrorList {
	rollout := spec.Child("rollout")
	errs := slices.Concat(
		validateDelay(rollout.Child("drainTimeout"), s.Rollout.DrainTimeout, time.Second),
		validateDelay(rollout.Child("timeout"), s.Rollout.Timeout, time.Second),
		validateDelay(spec.Child("backup", "every"), s.Backup.Every, 10*time.Second),
		validateKeep(spec.Child("backup", "keep"), s.Backup.Keep, maxSnapshotsKept))
	if s.Rollout.MaxUnavailable < 0 {
		errs = append(errs, field.Invalid(rollout.Child("maxUnavailable"), s.Rollout.MaxUnavailable, "must be 1 or more; set spec.paused to stop a rollout"))
	}
	if len(s.Rollout.Reboot) > maxRebootLength {
		errs = append(errs, field.TooLong(rollout.Child("reboot"), "", maxRebootLength))
	}
	return errs
}

// validateDelay allows zero, which stands for a default.
func validateDelay(path *field.Path, delay metav1.Duration, least time.Duration) field.ErrorList {
	if delay.Duration != 0 && (delay.Duration < least || delay.Duration > longestDelay) {
		return field.ErrorList{field.Invalid(path, delay.Duration.String(), fmt.Sprintf("must be from %s to a year, written like 90s, 10m or 6h", least))}
	}
	return nil
}

func (g *HostGroup) validateRepair(path *field.Path) field.ErrorList {
	errs := validateChoice(path.Child("repair", "mode"), g.Repair.Mode, RepairNone, RepairReboot, RepairReinstall, RepairReplace)
	if g.Repair.After != nil {
		errs = append(errs, validateDelay(path.Child("repair", "after"), *g.Repair.After, 0)...)
	}
	if len(g.RemoveFirst) > MaxClusterHosts {
		return append(errs, field.TooMany(path.Child("removeFirst"), len(g.RemoveFirst), MaxClusterHosts))
	}
	for i, name := range g.RemoveFirst {
		errs = append(errs, invalidFor(path.Child("removeFirst").Index(i), name, validation.IsDNS1123Subdomain(name))...)
	}
	return errs
}
