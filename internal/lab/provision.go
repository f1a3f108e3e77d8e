package lab

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/muster/muster/internal/enroll"
	"github.com/muster/muster/internal/lab/guest"
)

const (
	managerUnit = "muster-server.service"
	secretsPath = "/etc/muster/server.env"
	imageName   = "busybox.tar"
	imagePath   = "/etc/muster/images/" + imageName
)

func (l *Lab) provisionServer(name string) error {
	if l.Simulate {
		return nil
	}
	disk, server := l.disk(name), l.server(name)
	if err := errors.Join(disk.Format(name, l.binary(), ""), disk.Link(l.binary(), enroll.BinaryPath)); err != nil {
		return err
	}
	program := enroll.BinaryPath
	if server.program != l.binary() {
		program = "/usr/local/sbin/" + l.Store
		if disk.Link(server.program, program) != nil {
			if err := copyProgram(server.program, disk.Path(program)); err != nil {
				return err
			}
		}
	}
	return errors.Join(l.writeSecrets(name), disk.Install(server.unit, service(program+" "+strings.Join(server.args, " "), "EnvironmentFile="+secretsPath)))
}

func (l *Lab) writeSecrets(name string) error {
	if l.Simulate {
		return nil
	}
	return l.disk(name).Write(secretsPath, enroll.EnvironmentFile(l.server(name).secrets), 0o600)
}

func (l *Lab) provisionHost(name string, install func(guest.Disk) error) error {
	disk := l.disk(name)
	if err := disk.Format(name, l.binary(), l.resolvConf()); err != nil {
		return err
	}
	return errors.Join(disk.Link(l.data(imageName), imagePath), install(disk))
}

// installAgent leaves the disk as enrolment would, except that the agent has yet to join.
func (l *Lab) installAgent(disk guest.Disk, token string) error {
	settings := enroll.EnvironmentFile(map[string]string{"MUSTER_SERVER": strings.Join(l.urls(l.managers()), ","), "MUSTER_TOKEN": token})
	return errors.Join(
		disk.Link(l.binary(), enroll.BinaryPath),
		disk.Write(enroll.SettingsPath, settings, 0o600),
		disk.Install(enroll.UnitName, enroll.Unit),
	)
}

func service(command string, settings ...string) string {
	return fmt.Sprintf("[Service]\nExecStart=%s\nRestart=always\n%s\n", command, strings.Join(settings, "\n"))
}

func (l *Lab) resolvConf() (conf string) {
	for _, server := range l.resolvers() {
		conf += fmt.Sprintln("nameserver", server)
	}
	return conf
}

// resolvers are those of this machine's that a host can reach.
func (l *Lab) resolvers() (servers []string) {
	for _, path := range []string{"/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"} {
		if servers != nil || !l.NAT {
			break
		}
		content, _ := os.ReadFile(path)
		for line := range strings.Lines(string(content)) {
			server, err := netip.ParseAddr(strings.TrimSpace(strings.TrimPrefix(line, "nameserver")))
			if err == nil && server.Is4() && !server.IsLoopback() {
				servers = append(servers, server.String())
			}
		}
	}
	return servers
}

// Logs returns the files that tell what a machine has done: its own log, and those of its services.
func (l *Lab) Logs(name string) []string {
	disk := l.disk(name)
	return []string{l.data("logs", name+".log"), disk.Log(managerUnit), disk.Log(doorUnit), disk.Log(storeUnit), disk.Log(enroll.UnitName), disk.Log(sshUnit)}
}

// lastWords quotes the end of a machine's logs, for an error that is about to take them away.
func (l *Lab) lastWords(name string) (words string) {
	if l.Simulate && !slices.Contains(l.servers(), name) {
		name = daemonName
	}
	for _, path := range l.Logs(name) {
		if content, _ := os.ReadFile(path); len(content) > 0 {
			lines := strings.Split(strings.TrimSpace(string(content)), "\n")
			words += fmt.Sprintf("\nThe log of %s ends:\n  %s", name, strings.Join(lines[max(0, len(lines)-10):], "\n  "))
		}
	}
	return words
}
