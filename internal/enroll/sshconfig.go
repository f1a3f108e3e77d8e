package enroll

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"
)

// login is what OpenSSH's configuration says of one destination, by its keywords in lower case.
// The stock ssh works that out, so Host, Match and Include mean here what they mean there.
type login map[string][]string

func (l login) get(keyword string) string {
	if values := l[keyword]; len(values) > 0 && values[0] != "none" {
		return values[0]
	}
	return ""
}

func (l login) address() string { return net.JoinHostPort(l.get("hostname"), l.get("port")) }

// route is the same for two logins that reach the same machine in the same way.
func (l login) route() string {
	return strings.Join([]string{l.get("proxyjump"), l.expand(l.get("proxycommand"), Quote), l.address()}, " ")
}

// accountHome is the home that ssh uses, whatever HOME says.
func accountHome() string {
	if current, err := user.Current(); err == nil {
		return current.HomeDir
	}
	return ""
}

func home() string { return cmp.Or(os.Getenv("HOME"), accountHome()) }

func localUser() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return "root"
}

// lookUp reads the configuration for a target. With an address, that is dialled, and the sections for it apply as well.
func (s *SSH) lookUp(ctx context.Context, target Target, address string) (login, error) {
	file := s.ConfigFile
	if file == "" && home() != accountHome() {
		if file = filepath.Join(home(), ".ssh", "config"); !exists(file) {
			file = os.DevNull
		}
	}
	args := []string{"-G", "-T"}
	for _, option := range [][2]string{{"-F", file}, {"-l", target.User}, {"-p", target.Port}} {
		if option[1] != "" {
			args = append(args, option[:]...)
		}
	}
	if address != "" {
		// Canonicalising an address asks no resolver, and has the configuration read once more for it.
		args = append(args, "-o", "HostName="+strings.ReplaceAll(address, "%", "%%"), "-o", "CanonicalizeHostname=yes")
	}
	var printed bytes.Buffer
	cmd := exec.CommandContext(ctx, "ssh", append(args, "--", target.Host)...)
	_, err := capture(func(_, stderr io.Writer) error {
		cmd.Stdout, cmd.Stderr = &printed, stderr
		return cmd.Run()
	})
	if errors.Is(err, exec.ErrNotFound) {
		return s.withoutOpenSSH(target, address)
	} else if err != nil {
		return nil, fmt.Errorf("ssh cannot read its configuration: %w", err)
	}
	l := login{"alias": {target.Host}}
	for line := range strings.Lines(printed.String()) {
		keyword, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		l[keyword] = append(l[keyword], value)
	}
	return l, nil
}

func (s *SSH) withoutOpenSSH(target Target, address string) (login, error) {
	if s.ConfigFile != "" {
		return nil, fmt.Errorf("following %s takes the program ssh. Install OpenSSH's client", s.ConfigFile)
	}
	return login{
		"alias": {target.Host}, "hostname": {cmp.Or(address, target.Host)}, "port": {cmp.Or(target.Port, "22")}, "user": {cmp.Or(target.User, localUser())},
		"identityfile": {"~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"}, "userknownhostsfile": {"~/.ssh/known_hosts"},
	}, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

var token = regexp.MustCompile(`%.`)

// expand replaces the tokens of ssh_config(5) that `ssh -G` leaves in. Each value goes through escape.
func (l login) expand(text string, escape func(string) string) string {
	machine, _ := os.Hostname()
	short, _, _ := strings.Cut(machine, ".")
	values := map[string]string{
		"%%": "%", "%d": home(), "%h": l.get("hostname"), "%i": fmt.Sprint(os.Getuid()), "%k": cmp.Or(l.get("hostkeyalias"), l.get("alias")),
		"%L": short, "%l": machine, "%n": l.get("alias"), "%p": l.get("port"), "%r": l.get("user"), "%u": localUser(),
	}
	return token.ReplaceAllStringFunc(text, func(found string) string {
		if value, known := values[found]; known {
			return escape(value)
		}
		return found
	})
}

var variable = regexp.MustCompile(`\$\{\w+\}`)

func (l login) path(text string) string {
	for _, prefix := range []string{"~/", accountHome() + "/.ssh/"} {
		if strings.HasPrefix(text, prefix) {
			text = "%d/" + strings.TrimPrefix(strings.TrimPrefix(text, "~/"), accountHome()+"/")
		}
	}
	return variable.ReplaceAllStringFunc(l.expand(text, func(value string) string { return value }), os.ExpandEnv)
}

func (l login) paths(texts []string) (paths []string) {
	for _, text := range texts {
		if text != "none" {
			paths = append(paths, l.path(text))
		}
	}
	return paths
}
