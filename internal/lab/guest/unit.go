package guest

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/coreos/go-systemd/v22/unit"

	"github.com/muster/muster/internal/lab/process"
)

const (
	unitDir    = "/etc/systemd/system"
	enabledDir = unitDir + "/multi-user.target.wants"
)

// startUnit runs a service's ExecStart with its EnvironmentFile and RuntimeDirectory. Whatever else the unit says,
// it behaves as with Restart=always and KillMode=process.
func startUnit(name string) (pid int, err error) {
	file, err := os.Open(filepath.Join(unitDir, name))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	options, err := unit.DeserializeOptions(file)
	if err != nil {
		return 0, err
	}
	var command []string
	environment := []string{"PATH=" + process.Path}
	for _, option := range options {
		switch option.Section + "." + option.Name {
		case "Service.ExecStart":
			command = strings.Fields(option.Value)
		case "Service.RuntimeDirectory":
			err = errors.Join(err, os.MkdirAll(filepath.Join("/run", option.Value), 0o755))
		case "Service.EnvironmentFile":
			variables, unreadable := readEnvironment(option.Value)
			environment, err = append(environment, variables...), errors.Join(err, unreadable)
		}
	}
	if err != nil {
		return 0, err
	}
	if len(command) == 0 {
		return 0, fmt.Errorf("%s has no ExecStart", name)
	}
	return spawn(command, environment, Disk("/").Log(name))
}

func readEnvironment(setting string) (variables []string, err error) {
	path, optional := strings.CutPrefix(setting, "-")
	content, err := os.ReadFile(path)
	if optional && errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for line := range strings.Lines(string(content)) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok && !strings.HasPrefix(name, "#") {
			if unquoted, err := strconv.Unquote(value); err == nil {
				value = unquoted
			}
			variables = append(variables, name+"="+value)
		}
	}
	return variables, err
}

// spawn goes around os/exec, because init collects every exit status itself.
func spawn(command, environment []string, logPath string) (int, error) {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return 0, err
	}
	defer log.Close()
	null, err := os.Open(os.DevNull)
	if err != nil {
		return 0, err
	}
	defer null.Close()
	pid, err := syscall.ForkExec(command[0], command, &syscall.ProcAttr{
		Dir: "/", Env: environment, Files: []uintptr{null.Fd(), log.Fd(), log.Fd()}, Sys: &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		return 0, fmt.Errorf("running %s: %w", command[0], err)
	}
	return pid, nil
}
