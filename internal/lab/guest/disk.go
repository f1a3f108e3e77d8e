// Package guest is the inside of a lab machine: its disk, its boot, and an init that runs systemd units.
package guest

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// labBinary is Muster's binary as the lab's own tools on a machine use it, whether or not an agent is installed.
const labBinary = "/usr/local/lib/muster-lab/muster"

// Disk is the directory that becomes a machine's root. Only /usr and a few files of /etc are borrowed, read-only,
// from the real machine, so nothing that a lab machine writes lands anywhere else.
type Disk string

// Path returns where a path of the machine's is from outside.
func (d Disk) Path(inside string) string { return filepath.Join(string(d), inside) }

// Format makes the disk of a fresh machine.
func (d Disk) Format(hostname, binary, resolvConf string) error {
	for _, dir := range []string{"dev", "proc", "sys", "run", "tmp", "opt", "mnt", "root", "home/lab", "var/lib", "var/log", "var/tmp", "usr/local/sbin"} {
		if err := os.MkdirAll(d.Path(dir), 0o755); err != nil {
			return err
		}
	}
	files := map[string]string{
		"etc/hostname":      hostname + "\n",
		"etc/machine-id":    randomHex(16) + "\n",
		"etc/hosts":         fmt.Sprintf("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 %s\n", hostname),
		"etc/resolv.conf":   resolvConf,
		"etc/nsswitch.conf": "passwd: files\ngroup: files\nshadow: files\nhosts: files dns\n",
		"etc/passwd": "root:x:0:0::/root:/bin/bash\nsshd:x:100:65534::/run/sshd:/usr/sbin/nologin\n" +
			"lab:x:1000:1000::/home/lab:/bin/bash\nnobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n",
		"etc/group":  "root:x:0:\ntty:x:5:\nlab:x:1000:\nnogroup:x:65534:\n",
		"etc/shadow": "root:*:::::::\nlab:*:::::::\n",
	}
	for path, content := range files {
		if err := d.Write(path, content, 0o644); err != nil {
			return err
		}
	}
	return errors.Join(
		d.Link(binary, labBinary),
		d.Write("usr/local/bin/systemctl", "#!/bin/sh\nexec "+labBinary+" lab internal systemctl \"$@\"\n", 0o755),
		os.Chmod(d.Path("tmp"), 0o777|fs.ModeSticky),
		os.Chmod(d.Path("var/tmp"), 0o777|fs.ModeSticky),
		os.Chown(d.Path("home/lab"), 1000, 1000),
		os.Symlink("../run", d.Path("var/run")),
		os.Symlink("../proc/self/mounts", d.Path("etc/mtab")),
		os.Symlink("../usr/lib/os-release", d.Path("etc/os-release")),
	)
}

// Write puts a file on the disk.
func (d Disk) Write(inside, content string, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(d.Path(inside)), 0o755); err != nil {
		return err
	}
	return os.WriteFile(d.Path(inside), []byte(content), mode)
}

// Link puts a file from the same file system on the disk without copying it.
func (d Disk) Link(source, inside string) error {
	// A symbolic link would be linked itself, and lead nowhere on the disk.
	source, err := filepath.EvalSymlinks(source)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(d.Path(inside)), 0o755); err != nil {
		return err
	}
	return os.Link(source, d.Path(inside))
}

// Install adds a unit, such as "ssh.service", that starts at boot.
func (d Disk) Install(unit, content string) error {
	if err := d.Write(filepath.Join(unitDir, unit), content, 0o644); err != nil {
		return err
	}
	return d.enable(unit)
}

// Log returns the file that takes a unit's output.
func (d Disk) Log(unit string) string { return d.Path("var/log/" + unit + ".log") }

func (d Disk) enable(unit string) error {
	if err := os.MkdirAll(d.Path(enabledDir), 0o755); err != nil {
		return err
	}
	if err := os.Symlink("../"+unit, filepath.Join(d.Path(enabledDir), unit)); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func randomHex(bytes int) string {
	random := make([]byte, bytes)
	_, _ = rand.Read(random)
	return hex.EncodeToString(random)
}
