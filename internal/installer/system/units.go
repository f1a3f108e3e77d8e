//go:build linux

package system

import "path"

const unitDir = "/etc/systemd/system"

// vendorDirs are where a distribution has systemd's programs, and its units below them.
var vendorDirs = []string{"/usr/lib/systemd", "/lib/systemd"}

// inSystemd returns the path of one of the distribution's files, or "".
func (i *image) inSystemd(name string) string {
	for _, dir := range vendorDirs {
		if found := path.Join(dir, name); i.Has(found) {
			return found
		}
	}
	return ""
}

func (i *image) hasSystemd(name string) bool { return i.inSystemd(name) != "" }

func (i *image) hasUnit(unit string) bool { return i.hasSystemd("system/" + unit) }

func (i *image) isEnabled(unit string) bool { return len(i.wanting(unit)) > 0 }

// wanting returns the links that start a unit.
func (i *image) wanting(unit string) (links []string) {
	for _, dir := range i.Glob(unitDir, "*.wants") {
		links = append(links, i.Glob(dir, unit)...)
	}
	return links
}

// enable has a target want one of the distribution's units, and unmasks it. One that the image lacks is passed over.
func (i *image) enable(unit, target string, aliases ...string) error {
	file := i.inSystemd("system/" + unit)
	if file == "" {
		return nil
	}
	if resolved, _ := i.Resolve(path.Join(unitDir, unit)); resolved == "dev/null" {
		if err := i.Remove(path.Join(unitDir, unit)); err != nil {
			return err
		}
	}
	for _, link := range append(aliases, path.Join(target+".wants", unit)) {
		if err := i.Link(path.Join(unitDir, link), file); err != nil {
			return err
		}
	}
	return nil
}

func (i *image) disable(units ...string) error {
	for _, unit := range units {
		for _, link := range i.wanting(unit) {
			if err := i.Remove(link); err != nil {
				return err
			}
		}
	}
	return nil
}
