package lab

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/muster/muster/internal/lab/guest"
	"github.com/muster/muster/internal/testenv"
)

// TestMain lets the test program stand in for the parts of muster that a lab starts.
func TestMain(m *testing.M) {
	if len(os.Args) < 4 || os.Args[1] != "lab" {
		testenv.Main(m)
	}
	var err error
	switch args := os.Args[4:]; os.Args[3] {
	case "daemon":
		err = Daemon(context.Background(), nil)
	case "boot":
		err = guest.Boot()
	case "init":
		err = guest.Init()
	case "systemctl":
		err = guest.Systemctl(args, os.Stdout)
	case "exec":
		var lab *Lab
		if lab, err = Open(args[0]); err == nil {
			err = lab.Exec(args[1], args[2:])
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// bareLab is a lab's network and hosts, with no manager and no agents.
type bareLab struct {
	*Lab
	t *testing.T
}

func newBareLab(t *testing.T, options Options) bareLab {
	t.Helper()
	testenv.NeedRoot(t)
	testenv.Need(t, "nsenter", "busybox")
	lab := bareLab{&Lab{Format: format, Options: options, Dir: t.TempDir()}, t}
	lab.must(lab.claim())
	t.Cleanup(func() { lab.must(lab.Down(context.Background())) })
	lab.must(lab.startDaemon())
	for _, name := range lab.machines()[1:] {
		lab.must(lab.disk(name).Format(name, lab.binary(), ""))
		lab.do(Start, name)
	}
	return lab
}

func (l bareLab) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l bareLab) do(action Action, name string) {
	l.t.Helper()
	l.must(l.Do(l.t.Context(), action, name))
}

func (l bareLab) try(name, script string) (string, error) {
	output, err := exec.Command(l.binary(), "lab", "internal", "exec", l.Dir, name, "sh", "-ec", script).CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

func (l bareLab) sh(name, script string) string {
	l.t.Helper()
	output, err := l.try(name, script)
	if err != nil {
		l.t.Fatalf("%s on %s: %v\n%s", script, name, err, output)
	}
	return output
}

func (l bareLab) pings(name, address string) bool {
	_, err := l.try(name, "busybox ping -c1 -W2 "+address)
	return err == nil
}
