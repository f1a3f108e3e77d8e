package supervisor

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/testenv"
)

func TestAServiceGetsItsArgumentsAndVariablesAsTheyAre(t *testing.T) {
	words := []string{"", "--a=it's", `$HOME "x" \n %i`, "`id`; #", "two\nlines", "*"}
	const password = `HTTPS_PROXY=http://me:pa'ss $word@proxy`
	args := append([]string{"-c", `printf '%s\0' "$HTTPS_PROXY" "$@"`, "sh"}, words...)
	output, err := exec.Command("/bin/sh", "-c", startScript("/bin/sh", args, []string{password})).Output()
	want := slices.Concat([]string{strings.TrimPrefix(password, "HTTPS_PROXY=")}, words, []string{""})
	if got := strings.Split(string(output), "\x00"); err != nil || !slices.Equal(got, want) {
		t.Errorf("it got %q and %v, and should get %q", got, err, want)
	}
}

func TestSystemdAcceptsTheUnitsWhichHoldNoVariable(t *testing.T) {
	analyze, dir := testenv.Tool(t, "systemd-analyze"), t.TempDir()
	s := &services{logFiles: logFiles(t.TempDir())}
	units := map[string]string{sliceName: slice}
	for _, program := range []Program{
		{Name: "containerd", HasContainers: true, Env: []string{"HTTPS_PROXY=secret"}},
		{Name: "kubelet", After: []string{"etcd", "containerd"}},
	} {
		units[UnitOf(program.Name)] = service(program, "/run/script", s.tag(program.Name))
	}
	args := []string{"verify", "--man=no"}
	for name, content := range units {
		args = append(args, filepath.Join(dir, name))
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644); err != nil || strings.Contains(content, "secret") {
			t.Fatal(err, content)
		}
	}
	if output, err := exec.Command(analyze, args...).CombinedOutput(); err != nil || strings.Contains(string(output), "muster") {
		t.Errorf("%v: %s", err, output)
	}
}

func TestAWipedHostShowsNoLinesOfItsLastCluster(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "logs")
	s := &services{logFiles: logFiles(dir)}
	first := s.tag("kubelet")
	if again, other := s.tag("kubelet"), s.tag("etcd"); again != first || other == first {
		t.Errorf("the kubelet has the tags %s and %s, and etcd %s", first, again, other)
	}
	if err := os.RemoveAll(dir); err != nil || s.tag("kubelet") == first {
		t.Errorf("the tag has outlived the wipe: %v", err)
	}
}
