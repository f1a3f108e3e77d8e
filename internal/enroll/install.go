package enroll

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"unicode"

	"github.com/muster/muster/internal/command"
	"github.com/muster/muster/internal/durable"
)

// identityPath changes when the host joins, which a running agent does not notice.
const identityPath = DataDir + "/identity.json"

// Settings are how an installed agent joins and runs. What is left empty stays as it was.
type Settings struct {
	Servers               []string
	Token, Name, NodeCIDR string
}

// Install makes this machine a host: it copies the running binary into place, joins, and starts the service.
// It reports whether anything changed; if not, a running agent is left alone.
func Install(ctx context.Context, settings Settings) (changed bool, err error) {
	if strings.ContainsFunc(settings.NodeCIDR, unicode.IsControl) {
		return false, fmt.Errorf("--node-cidr %q is not a CIDR", settings.NodeCIDR)
	}
	if err := checkMachine(ctx); err != nil {
		return false, err
	}
	watched := []string{identityPath, SettingsPath, unitPath}
	before := contents(watched)
	if err := installSelf(); err != nil {
		return false, err
	}
	// The token goes to this one run, and never to the disk.
	join := exec.CommandContext(ctx, BinaryPath, "agent", "join")
	join.Env = append(os.Environ(), "MUSTER_DATA_DIR="+DataDir, "MUSTER_SERVER="+strings.Join(settings.Servers, ","),
		"MUSTER_TOKEN="+settings.Token, "MUSTER_NAME="+settings.Name, "MUSTER_NODE_CIDR="+settings.NodeCIDR)
	if _, err := output(join); err != nil {
		return false, fmt.Errorf("joining: %w", err)
	}
	old, _ := os.ReadFile(SettingsPath)
	err = errors.Join(
		durable.Write(SettingsPath, []byte(withVariable(string(old), "MUSTER_NODE_CIDR", settings.NodeCIDR)), 0o600),
		durable.Write(unitPath, []byte(Unit), 0o644),
	)
	if err != nil {
		return false, err
	}
	changed = before != contents(watched) || !runsInstalledBinary(ctx)
	steps := [][]string{{"daemon-reload"}, {"enable", UnitName}}
	if changed {
		steps = append(steps, []string{"restart", UnitName})
	}
	for _, args := range steps {
		if _, err := command.Output(ctx, "systemctl", args...); err != nil {
			return changed, err
		}
	}
	return changed, nil
}

// Uninstall stops the service, erases all that the agent put on the machine, and removes the agent.
// It can be cut off and run again.
func Uninstall(ctx context.Context, erase func(context.Context) error) error {
	if err := checkMachine(ctx); err != nil {
		return err
	}
	if _, err := os.Stat(unitPath); err == nil {
		if _, err := command.Output(ctx, "systemctl", "disable", "--now", UnitName); err != nil {
			return err
		}
	}
	if err := erase(ctx); err != nil {
		return fmt.Errorf("erasing the host's data: %w", err)
	}
	doomed := []string{unitPath, SettingsPath}
	// A manager on the same machine may be using the binary.
	if _, err := os.Stat("/var/lib/muster/server"); err != nil {
		doomed = append(doomed, BinaryPath)
	}
	for _, path := range doomed {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, dir := range []string{filepath.Dir(SettingsPath), filepath.Dir(DataDir)} {
		_ = os.Remove(dir) // only if empty
	}
	_, err := command.Output(ctx, "systemctl", "daemon-reload")
	return err
}

func checkMachine(ctx context.Context) error {
	if runtime.GOOS != "linux" {
		return errors.New("the agent runs only on Linux")
	}
	if os.Geteuid() != 0 {
		return errors.New("managing the agent's service takes root. Use sudo")
	}
	if _, err := command.Output(ctx, "systemctl", "daemon-reload"); err != nil {
		return fmt.Errorf("this machine does not seem to run systemd (%w). Have its init system run `muster agent` instead", err)
	}
	return nil
}

func installSelf() error {
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return err
	}
	return durable.Write(BinaryPath, self, 0o755)
}

func runsInstalledBinary(ctx context.Context) bool {
	pid, _ := command.Output(ctx, "systemctl", "show", "--property", "MainPID", "--value", UnitName)
	running, notRunning := os.Stat("/proc/" + strings.TrimSpace(pid) + "/exe")
	installed, notInstalled := os.Stat(BinaryPath)
	return notRunning == nil && notInstalled == nil && os.SameFile(running, installed)
}

// withVariable sets one variable in an environment file, and keeps the operator's other lines.
func withVariable(file, name, value string) string {
	if value == "" {
		return file
	}
	var kept strings.Builder
	for line := range strings.Lines(file) {
		if !strings.HasPrefix(line, name+"=") {
			kept.WriteString(strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	return kept.String() + EnvironmentFile(map[string]string{name: value})
}

func contents(paths []string) (all string) {
	for _, path := range paths {
		content, _ := os.ReadFile(path)
		all += string(content) + "\x00"
	}
	return all
}
