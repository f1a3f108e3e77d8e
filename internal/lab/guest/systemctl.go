package guest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/rpc"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/pflag"
)

// rebootWish is how a machine asks the lab's daemon to reboot it.
const rebootWish = "/etc/lab-reboot"

// TakeRebootWish reports, once, that the machine has asked to be rebooted.
func (d Disk) TakeRebootWish() bool { return os.Remove(d.Path(rebootWish)) == nil }

// ErrInactive is the outcome of is-active for a unit that does not run.
var ErrInactive = errors.New("inactive")

var errUnsupported = errors.New("lab machines have no systemd. This stand-in for systemctl knows daemon-reload, reboot, and for one service " +
	"start, stop, restart, enable [--now], disable [--now], is-active, kill [--signal KILL] and show --property MainPID [--value]")

// Systemctl does on a lab machine what systemctl would do with the same arguments.
func Systemctl(args []string, out io.Writer) error {
	flags := pflag.NewFlagSet("systemctl", pflag.ContinueOnError)
	now, quiet, bare := flags.Bool("now", false, ""), flags.BoolP("quiet", "q", false, ""), flags.Bool("value", false, "")
	signalName, property := flags.StringP("signal", "s", "TERM", ""), flags.StringP("property", "p", "", "")
	if flags.Parse(args) != nil {
		return errUnsupported
	}
	if flags.Arg(0) == "daemon-reload" {
		return nil // units are read at each start
	}
	if flags.Arg(0) == "reboot" {
		return os.WriteFile(rebootWish, nil, 0o644)
	}
	if flags.NArg() != 2 {
		return errUnsupported
	}
	verb, unit := flags.Arg(0), strings.TrimSuffix(filepath.Base(flags.Arg(1)), ".service")+".service"
	if _, err := os.Stat(filepath.Join(unitDir, unit)); err != nil && verb != "is-active" && verb != "show" {
		return fmt.Errorf("unit %s not found", unit)
	}
	if *quiet {
		out = io.Discard
	}
	pid, err := call("Show", unit)
	if err != nil {
		return err
	}
	signal := map[string]syscall.Signal{"TERM": syscall.SIGTERM, "KILL": syscall.SIGKILL}[strings.TrimPrefix(*signalName, "SIG")]
	switch {
	case verb == "is-active" && pid == 0:
		fmt.Fprintln(out, "inactive")
		return ErrInactive
	case verb == "is-active":
		fmt.Fprintln(out, "active")
	case verb == "show" && *property == "MainPID" && *bare:
		fmt.Fprintln(out, pid)
	case verb == "show" && *property == "MainPID":
		fmt.Fprintf(out, "MainPID=%d\n", pid)
	case verb == "kill" && pid == 0:
		return fmt.Errorf("unit %s has no main process", unit)
	case verb == "kill" && signal != 0:
		return syscall.Kill(pid, signal)
	default:
		return change(verb, unit, *now)
	}
	return nil
}

func change(verb, unit string, now bool) (err error) {
	switch verb {
	case "start":
		_, err = call("Start", unit)
	case "stop":
		_, err = call("Stop", unit)
	case "restart":
		err = errors.Join(change("stop", unit, false), change("start", unit, false))
	case "enable":
		if err = Disk("/").enable(unit); err == nil && now {
			err = change("start", unit, false)
		}
	case "disable":
		if err = os.Remove(filepath.Join(enabledDir, unit)); errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
		if err == nil && now {
			err = change("stop", unit, false)
		}
	default:
		err = errUnsupported
	}
	return err
}

func call(method, unit string) (pid int, err error) {
	client, err := rpc.Dial("unix", initSocket)
	if err != nil {
		return 0, fmt.Errorf("reaching the lab machine's init: %w", err)
	}
	defer client.Close()
	err = client.Call("Services."+method, unit, &pid)
	return pid, err
}
