package debian

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Suite is the Debian that is built.
const Suite = "trixie"

// firmwarePackages serve servers' network cards and disk controllers.
var firmwarePackages = []string{
	"firmware-linux-free", "firmware-bnx2", "firmware-bnx2x", "firmware-qlogic", "firmware-realtek",
	"firmware-intel-misc", "firmware-misc-nonfree", "firmware-myricom", "firmware-netxen",
}

var packageName = regexp.MustCompile(`^[a-z0-9][a-z0-9+.-]+$`)

func (o Options) checkSources() error {
	for _, name := range o.Include {
		if !packageName.MatchString(name) {
			return fmt.Errorf("--include has %q, which is not a package's name; give names such as open-iscsi,nfs-common", name)
		}
	}
	for _, mirror := range o.Mirrors {
		if parsed, err := url.Parse(mirror); !strings.HasPrefix(mirror, "deb ") && (err != nil || parsed.Scheme == "") {
			return fmt.Errorf("--mirror must be a URL such as http://deb.debian.org/debian, or a line such as \"deb URL %s main\"", Suite)
		}
	}
	if o.Packages != "" && len(debsIn(o.Packages)) == 0 {
		return fmt.Errorf("%s has no .deb files; `muster image build --save-packages DIR` gathers them on a machine that reaches a mirror", o.Packages)
	}
	return nil
}

func debsIn(dir string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".deb") {
			names = append(names, entry.Name())
		}
	}
	return names
}

// indexPackages makes a repository of the user's directory, and writes nothing into that.
func (b *builder) indexPackages(ctx context.Context) error {
	b.Step("Indexing the packages")
	repository := tree(filepath.Join(b.work, "repository"))
	// apt reads them as a user of its own, who may not get into the directory.
	for i, name := range debsIn(b.Packages) {
		if err := run(ctx, "install", "-D", "--mode=644", "--", filepath.Join(b.Packages, name), repository.path(fmt.Sprintf("%d.deb", i))); err != nil {
			return err
		}
	}
	for _, index := range []string{"Packages", "Release"} {
		cmd := command(ctx, "apt-ftparchive", "-o", "APT::FTPArchive::Release::Codename="+Suite, strings.ToLower(index), ".")
		cmd.Dir = string(repository)
		content, err := output(cmd)
		if err != nil {
			return fmt.Errorf("reading the packages in %s: %w", b.Packages, err)
		}
		if err := repository.write(index, content); err != nil {
			return err
		}
	}
	return nil
}

// sources returns mmdebstrap's mirrors.
func (b *builder) sources() []string {
	switch {
	case b.Packages != "":
		return []string{"deb [trusted=yes] copy://" + filepath.Join(b.work, "repository") + " ./"}
	case len(b.Mirrors) > 0:
		return b.Mirrors
	}
	return ownSources(b.components())
}

func ownSources(components string) []string {
	return []string{
		"deb http://deb.debian.org/debian " + Suite + " " + components,
		"deb http://deb.debian.org/debian-security " + Suite + "-security " + components,
	}
}

func (b *builder) components() string {
	if b.NoFirmware {
		return "main"
	}
	return "main non-free-firmware"
}

// bootstrap has mmdebstrap put packages into a new tree.
func (b *builder) bootstrap(ctx context.Context, name, variant string, packages []string, more ...string) (tree, error) {
	root := tree(filepath.Join(b.work, name))
	if !b.NoFirmware {
		packages = slices.Concat(packages, firmwarePackages)
	}
	args := []string{"--mode=root", "--variant=" + variant, "--components=" + b.components(), "--include=" + strings.Join(packages, ",")}
	if _, err := os.Stat(keyring); err == nil {
		args = append(args, "--keyring="+keyring)
	}
	if b.SavePackages != "" {
		args = append(args, "--skip=essential/unlink", "--skip=cleanup/apt/cache")
	}
	if err := run(ctx, "mmdebstrap", slices.Concat(args, more, []string{Suite, string(root)}, b.sources())...); err != nil {
		return "", fmt.Errorf("%w\nCheck that the mirror or the directory has Debian %s's packages; --no-firmware does without those of non-free-firmware", err, Suite)
	}
	if b.SavePackages == "" {
		return root, nil
	}
	if err := os.MkdirAll(b.SavePackages, 0o755); err != nil {
		return "", err
	}
	debs, _ := filepath.Glob(root.path("/var/cache/apt/archives/*.deb"))
	return root, run(ctx, "mv", append([]string{"--target-directory=" + b.SavePackages}, debs...)...)
}

const keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
