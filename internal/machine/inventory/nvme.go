package inventory

import (
	"regexp"
	"slices"

	"github.com/muster/muster/api"
)

var (
	nvmeController = regexp.MustCompile(`^nvme\d+$`)
	nvmePath       = regexp.MustCompile(`^nvme\d+c\d+n\d+$`)
)

// describeNVMe returns the lineage of the namespace's controller. That of the block device depends on whether the kernel does multipathing.
func describeNVMe(disk *api.Disk, block node) []node {
	device := block.at("device")
	disk.Serial, disk.Model, disk.WWN = device.text("serial"), device.text("model"), wwnOf(block.text("wwid"))
	controllers := []node{device}
	if !device.has("transport") {
		// The device is a subsystem. Many drives that are local have one, since they could be given a second port.
		children, _ := device.children()
		controllers = slices.DeleteFunc(children, func(n node) bool { return !nvmeController.MatchString(n.name()) })
	}
	// A fabric that is down leaves no controller.
	if len(controllers) != 1 || controllers[0].text("transport") != "pcie" || reportsANA(controllers[0]) {
		disk.Remote = true
		return nil
	}
	return controllers[0].lineage()
}

// reportsANA is true of a controller that says which way to a namespace is best, as those do that share it with others.
func reportsANA(controller node) bool {
	children, _ := controller.children()
	return slices.ContainsFunc(children, func(n node) bool { return nvmePath.MatchString(n.name()) && n.has("ana_state") })
}
