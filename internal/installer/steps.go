package installer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

var errWithdrawn = errors.New("the order was withdrawn")

// job is one order being carried out.
type job struct {
	*installer
	order protocol.InstallOrder
	// local are the disks that may be written to, and system is the one for the image.
	local  []api.Disk
	system api.Disk
}

// steps is the whole procedure. Any of them may be cut off: the next attempt starts from the first.
var steps = []struct {
	name   protocol.InstallStep
	wanted func(protocol.InstallOrder) bool
	do     func(*job, context.Context) error
}{
	{protocol.StepChoosingDisk, func(protocol.InstallOrder) bool { return true }, (*job).choose},
	{protocol.StepErasing, func(o protocol.InstallOrder) bool { return o.Erase }, (*job).erase},
	{protocol.StepWriting, installs, (*job).write},
	{protocol.StepConfiguring, installs, (*job).configure},
}

func installs(order protocol.InstallOrder) bool { return order.Image != nil }

// run begins a step only once a manager has stored that, and has answered that the order stands.
func (j *job) run(ctx context.Context) error {
	for _, step := range steps {
		if !step.wanted(j.order) {
			continue
		}
		standing, err := j.begin(ctx, step.name)
		if err != nil {
			return err
		}
		if standing == nil || standing.ID != j.order.ID {
			return errWithdrawn
		}
		if err := step.do(j, ctx); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) begin(ctx context.Context, step protocol.InstallStep) (*protocol.InstallOrder, error) {
	j.Log.Info(string(step))
	j.note(func(r *protocol.InstallerReport) { r.Step, r.Detail, r.Percent = step, "", 0 })
	return j.await(ctx)
}

func (j *job) choose(ctx context.Context) error {
	facts, err := j.Machine.Facts(ctx)
	if err != nil {
		return err
	}
	j.local = slices.DeleteFunc(slices.Clone(facts.Disks), func(d api.Disk) bool { return !d.IsLocal() })
	if len(j.local) == 0 {
		return errors.New("the machine has no local disk, or the installer has no driver for its controller")
	}
	if !installs(j.order) {
		return nil
	}
	var target protocol.InstallTarget
	if j.system, target, err = chooseDisk(j.local, j.order); err != nil {
		return err
	}
	switch {
	case j.order.KeepData:
		err = j.Machine.CheckData(ctx, j.system, target.DataOffset)
	case !j.order.Erase && (j.order.Target == nil || j.order.Target.Disk != target.Disk):
		err = j.checkBlank(ctx)
	}
	if err != nil {
		return err
	}
	j.order.Target = &target
	j.note(func(r *protocol.InstallerReport) { r.Target = &target })
	return nil
}

func (j *job) checkBlank(ctx context.Context) error {
	for _, disk := range j.local {
		holds, err := j.Machine.Holds(ctx, disk)
		if err != nil {
			return fmt.Errorf("disk %s: %w", describe(disk), err)
		}
		if holds != "" {
			return fmt.Errorf("disk %s holds %s, and nothing was written. To erase every local disk, have an administrator run `muster host install %s --erase`", describe(disk), holds, j.order.Host)
		}
	}
	return nil
}

// erase does all disks at once, since one may take hours. One that fails does not stop the others.
func (j *job) erase(ctx context.Context) error {
	erased, failures, percents := make([]api.ErasedDisk, len(j.local)), make([]error, len(j.local)), make([]int, len(j.local))
	var erasing sync.WaitGroup
	for n, disk := range j.local {
		progress := func(percent int) {
			j.note(func(r *protocol.InstallerReport) {
				percents[n] = percent
				r.Percent = slices.Min(percents)
				r.Detail = "disk " + nameOf(j.local[slices.Index(percents, r.Percent)])
			})
		}
		erasing.Go(func() {
			method, err := j.Machine.Erase(ctx, disk, progress)
			if progress(100); err != nil {
				failures[n] = fmt.Errorf("disk %s: %w", describe(disk), err)
				return
			}
			erased[n] = api.ErasedDisk{Serial: nameOf(disk), Method: method}
			j.Log.Info("erased a disk", "disk", nameOf(disk), "method", method)
		})
	}
	erasing.Wait()
	if missing := slices.DeleteFunc(slices.Clone(j.order.Known), func(d api.Disk) bool { return slices.ContainsFunc(j.local, d.IsSame) }); len(missing) > 0 {
		failures = append(failures, fmt.Errorf("it cannot find %s, which the host had. Check the disk, its controller's driver and its NVMe namespaces. "+
			"If it was taken out, the next order does without it", describeAll(missing)))
	}
	if err := errors.Join(failures...); err != nil {
		return err
	}
	j.note(func(r *protocol.InstallerReport) { r.Erased = erased })
	return nil
}

func (j *job) configure(ctx context.Context) error {
	return j.Machine.Configure(ctx, j.system, j.order)
}

// leave needs no order any more: the manager's may end with the last report.
func (j *job) leave(ctx context.Context) error {
	step, leave := protocol.StepSwitchingOff, j.Machine.PowerOff
	if installs(j.order) {
		step, leave = protocol.StepEntering, j.Machine.Enter
	}
	if installs(j.order) && !j.order.NoKexec {
		err := j.Machine.Load(ctx, j.system)
		if err != nil {
			j.Log.Warn("the new system will be started by the firmware", "because", err)
		}
		j.note(func(r *protocol.InstallerReport) { r.Kexec = err == nil })
	}
	if _, err := j.begin(ctx, step); err != nil {
		return err
	}
	return leave(ctx)
}
