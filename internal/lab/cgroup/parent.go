package cgroup

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Parent returns the group to make machines in: the caller's own, so that its limits hold for them too.
// On v2 it is the nearest one, from the caller's own upwards, that can hand controllers to children.
func Parent() (Group, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(Root, &stat); err != nil {
		return nil, fmt.Errorf("reading %s: %w", Root, err)
	}
	self, err := procfs.Self()
	if err != nil {
		return nil, err
	}
	memberships, err := self.Cgroups()
	if err != nil {
		return nil, err
	}
	if stat.Type == unix.CGROUP2_SUPER_MAGIC {
		return unifiedParent(memberships)
	}
	mounts, err := self.MountInfo()
	if err != nil {
		return nil, err
	}
	own := ownV1(memberships, mounts)
	if len(own) == 0 {
		return nil, errors.New("no cgroups are mounted under " + Root)
	}
	return own, nil
}

func ownV1(memberships []procfs.Cgroup, mounts []*procfs.MountInfo) Group {
	own := Group{}
	for _, membership := range memberships {
		if len(membership.Controllers) == 0 {
			continue
		}
		option, value, _ := strings.Cut(membership.Controllers[0], "=")
		for _, mount := range mounts {
			mounted, ok := mount.SuperOptions[option]
			// In a container, only the subtree from mount.Root down is mounted.
			inside, err := filepath.Rel(mount.Root, membership.Path)
			if mount.FSType == "cgroup" && ok && mounted == value && err == nil && filepath.IsLocal(inside) {
				own[strings.Join(membership.Controllers, ",")] = filepath.Join(mount.MountPoint, inside)
			}
		}
	}
	return own
}

func unifiedParent(memberships []procfs.Cgroup) (Group, error) {
	dir := Root
	for _, membership := range memberships {
		if membership.HierarchyID == 0 {
			dir = filepath.Join(Root, filepath.Clean(membership.Path))
		}
	}
	for ; ; dir = filepath.Dir(dir) {
		group := Group{Unified: dir}
		err := group.Delegate()
		if err == nil {
			return group, nil
		}
		if dir == Root {
			return nil, fmt.Errorf("no cgroup can hand its controllers to lab machines: %w. In a container, first move its processes from %s into a child of it", err, Root)
		}
	}
}

// Delegate hands the controllers that Kubernetes uses to the group's children. On v1 there is nothing to do.
func (g Group) Delegate() error {
	dir := g[Unified]
	if dir == "" {
		return nil
	}
	var request []string
	for controller := range strings.FieldsSeq(read(Root, "cgroup.controllers")) {
		if slices.Contains([]string{"cpu", "cpuset", "io", "memory", "pids"}, controller) {
			request = append(request, "+"+controller)
		}
	}
	return write(dir, "cgroup.subtree_control", strings.Join(request, " "))
}
