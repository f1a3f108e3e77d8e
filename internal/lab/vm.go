package lab

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/enroll"
	"github.com/muster/muster/internal/lab/fabric"
	"github.com/muster/muster/internal/lab/process"
	"github.com/muster/muster/internal/lab/qemu"
)

const vmHostKey = "ssh_host_ed25519_key"

// isVM reports whether a machine is one that QEMU runs from the lab's Debian, or in a simulated lab stands for one.
func (l *Lab) isVM(name string) bool {
	number, _ := l.number(name)
	return number > l.Hosts && number <= l.enrolled()
}

func (l *Lab) provisionVM(name string, hostKey []byte) error {
	if err := qemu.Image(l.VMImage).Copy(string(l.disk(name))); err != nil {
		return err
	}
	return l.disk(name).Write(vmHostKey, string(hostKey), 0o600)
}

// powerOnVM runs QEMU in the machine's cgroup, so that it is paused and ended as a machine of namespaces is.
func (n namespaces) powerOnVM(name string) error {
	credentials, err := n.credentials(name)
	if err != nil {
		return err
	}
	command, err := qemu.Machine{Dir: string(n.disk(name)), Name: name, Credentials: credentials, Cards: []qemu.Card{
		{Tap: name, MAC: n.port(name).MAC()}, {Tap: fabric.ServiceLink(name), MAC: fabric.ServiceMAC},
	}}.Command()
	if err != nil {
		return err
	}
	group := n.Cgroup.Child(name)
	return process.Launch(n.child(name, 0, "lab", "internal", "become"), n.inFabric(command...), func(first process.Process) error {
		return errors.Join(group.Create(), group.Add(first.PID), n.network().PlugTap(name, n.port(name)), n.network().PlugService(name))
	})
}

// Become is a launched process that turns into the command that it is given.
func Become() error {
	command, err := process.Accept[[]string]()
	if err != nil {
		return err
	}
	unix.CloseOnExec(3) // the pipe of process.Answer
	program, err := exec.LookPath(command[0])
	if err := process.Answer(err); err != nil {
		return err
	}
	return syscall.Exec(program, command, os.Environ())
}

// inFabric returns a command that runs another in the network namespace of the lab's router.
func (l *Lab) inFabric(command ...string) []string {
	daemon, _ := l.find(daemonName)
	return append([]string{"nsenter", fmt.Sprintf("--net=/proc/%d/ns/net", daemon.PID), "--"}, command...)
}

// credentials tell a virtual machine's systemd its addresses and its SSH keys.
func (l *Lab) credentials(name string) (map[string]string, error) {
	hostKey, noHostKey := os.ReadFile(l.disk(name).Path(vmHostKey))
	authorized, noAuthorized := os.ReadFile(l.SSHFiles().Identity + ".pub")
	port := l.port(name)
	router := l.Router(port.Segment)
	wired := fmt.Sprintf("[Match]\nPermanentMACAddress=%s\n[Network]\nAddress=%s\nAddress=%s\nGateway=%s\nGateway=%s\nIPv6AcceptRA=no\n%s",
		port.MAC(), port.IPv4, port.IPv6, router.IPv4.Addr(), router.IPv6.Addr(), strings.ReplaceAll(l.resolvConf(), "nameserver ", "DNS="))
	service := fmt.Sprintf("[Match]\nPermanentMACAddress=%s\n[Link]\nRequiredForOnline=no\n[Network]\nAddress=%s\nIPv6AcceptRA=no\nKeepConfiguration=yes\n",
		fabric.ServiceMAC, fabric.ServiceAddress)
	return map[string]string{
		"network.network.50-wired": wired, "network.network.50-service": service,
		"ssh.authorized_keys.root": string(authorized),
		"tmpfiles.extra":           "f+~ /etc/ssh/" + vmHostKey + " 0600 root root - " + base64.StdEncoding.EncodeToString(hostKey) + "\n",
	}, errors.Join(noHostKey, noAuthorized)
}

// sshTo returns the command that runs another on a virtual machine, over its second link, or on a bare host.
func (l *Lab) sshTo(name string, terminal bool, command ...string) []string {
	files, words := l.SSHFiles(), make([]string, len(command))
	for i, word := range command {
		words[i] = enroll.Quote(word)
	}
	// ssh splits these paths at spaces, and reads a percent sign as the start of a token.
	path := strings.NewReplacer("%", "%%", `\`, `\\`, `"`, `\"`).Replace
	ssh, address := []string{"ssh", "-F", "none"}, fabric.ServiceAddress.Addr().WithZone(fabric.ServiceLink(name))
	if l.isBare(name) {
		// Each installation makes new host keys, which the lab is not told. Of two values ssh takes the first.
		ssh, address = append(ssh, "-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null"), l.port(name).IPv4.Addr()
	}
	for _, option := range []string{
		`IdentityFile="` + path(files.Identity) + `"`, `UserKnownHostsFile="` + path(files.KnownHosts) + `"`, "HostKeyAlias=" + l.port(name).IPv4.Addr().String(),
		"BatchMode=yes", "IdentitiesOnly=yes", "ConnectTimeout=120", "ServerAliveInterval=30", "LogLevel=ERROR",
		// The default takes seconds to emulate.
		"KexAlgorithms=curve25519-sha256",
	} {
		ssh = append(ssh, "-o", option)
	}
	if terminal {
		ssh = append(ssh, "-t")
	}
	return l.inFabric(append(ssh, "root@"+address.String(), "exec "+strings.Join(words, " "))...)
}

// onVM runs a shell script on a virtual machine.
func (l *Lab) onVM(ctx context.Context, name, script string, input io.Reader) error {
	command := l.sshTo(name, false, "sh", "-ec", script)
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdin = input
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, bytes.TrimSpace(output))
	}
	return nil
}

func (l *Lab) copyToVM(ctx context.Context, name, source, target string) error {
	file, err := os.Open(source)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := l.onVM(ctx, name, fmt.Sprintf("install -D /dev/stdin %[1]s.part; mv %[1]s.part %[1]s", enroll.Quote(target)), file); err != nil {
		return fmt.Errorf("copying %s to %s: %w", target, name, err)
	}
	return nil
}

// setUpVMs waits until the virtual machines have booted, and gives each the lab's image and, unless that is the user's to do, an agent.
func (s *site) setUpVMs(ctx context.Context) error {
	return s.eachHost(ctx, maxVMs, func(ctx context.Context, number int) error {
		name := s.hostName(number)
		if !s.isVM(name) {
			return nil
		}
		if err := s.awaitBoot(ctx, name); err != nil {
			return err
		}
		if err := s.copyToVM(ctx, name, s.data(imageName), imagePath); err != nil || s.SSH {
			return err
		}
		const binary = "/tmp/muster"
		if err := s.copyToVM(ctx, name, s.binary(), binary); err != nil {
			return err
		}
		install := fmt.Sprintf("MUSTER_TOKEN=$(cat) %[1]s agent install --server %[2]s; rm %[1]s; sync", binary, strings.Join(s.urls(s.managers()), ","))
		if err := s.onVM(ctx, name, install, strings.NewReader(s.token)); err != nil {
			return fmt.Errorf("enrolling %s: %w", name, err)
		}
		return nil
	})
}

func (s *site) awaitBoot(ctx context.Context, name string) (err error) {
	silent := s.await(ctx, func(ctx context.Context) *blocker {
		if _, on := s.find(name); !on {
			err = fmt.Errorf("QEMU has ended, and with it %s.%s", name, s.lastWords(name))
		} else if cause := s.onVM(ctx, name, "systemctl is-active --quiet multi-user.target", nil); cause != nil {
			return &blocker{1, name, fmt.Errorf("it has not booted: %w", cause)}
		}
		return nil
	})
	return errors.Join(err, silent)
}
