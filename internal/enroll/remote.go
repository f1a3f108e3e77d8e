package enroll

import (
	"bytes"
	"fmt"
	"io"
	"path"
	"strings"

	"golang.org/x/crypto/ssh"
)

// remote is a machine that has been logged in to.
type remote struct {
	*ssh.Client
	sudo bool
}

// run runs a one-line script, and returns its last line: a login script may print others before it.
func (r remote) run(script string, stdin []byte) (string, error) {
	session, err := r.NewSession()
	if err != nil {
		return "", err
	}
	defer session.Close()
	command := "sh -ec " + Quote(script)
	if r.sudo {
		command = "sudo -n " + command
	}
	printed, err := capture(func(stdout, stderr io.Writer) error {
		session.Stdin, session.Stdout, session.Stderr = bytes.NewReader(stdin), stdout, stderr
		return session.Run(command)
	})
	return printed[strings.LastIndex(printed, "\n")+1:], err
}

type facts struct{ system, processor, hostname, digest string }

func (r remote) inspect() (facts, error) {
	line, err := r.run(`echo; echo "$(id -u),$(uname -s),$(uname -m),$(sha256sum `+BinaryPath+` 2>/dev/null | cut -c1-64),$(uname -n)"`, nil)
	if err != nil && r.sudo {
		return facts{}, fmt.Errorf("%w. --sudo needs sudo without a password; or log in as root", err)
	} else if err != nil {
		return facts{}, err
	}
	fields := strings.SplitN(line, ",", 5)
	if len(fields) != 5 {
		return facts{}, fmt.Errorf("it answered %q, which no POSIX shell would", line)
	}
	if fields[0] != "0" {
		return facts{}, fmt.Errorf("user %s is not root. Add --sudo, or log in as root", r.User())
	}
	return facts{system: fields[1], processor: fields[2], digest: fields[3], hostname: fields[4]}, nil
}

// copy replaces the binary only with a whole one.
func (r remote) copy(binary Binary) error {
	_, err := r.run(fmt.Sprintf(`mkdir -p %[1]s; new=$(mktemp %[1]s/.muster.XXXXXX); trap "rm -f $new" EXIT; cat >$new; `+
		`echo "%[2]s  $new" | sha256sum -c >/dev/null; chmod 755 $new; sync $new; mv $new %[3]s`, path.Dir(BinaryPath), binary.digest, BinaryPath), binary.content)
	return err
}

// install hands the token over on standard input, since anyone on the machine can read a command line.
func (r remote) install(settings Settings) (outcome string, err error) {
	script := "read -r MUSTER_TOKEN; export MUSTER_TOKEN; exec " + BinaryPath + " agent install " + Quote("--name="+settings.Name)
	for _, server := range settings.Servers {
		script += " " + Quote("--server="+server)
	}
	if settings.NodeCIDR != "" {
		script += " " + Quote("--node-cidr="+settings.NodeCIDR)
	}
	return r.run(script, []byte(settings.Token+"\n"))
}
