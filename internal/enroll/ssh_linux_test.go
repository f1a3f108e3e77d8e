package enroll

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// newHome makes a home with this ~/.ssh/config, and returns its ~/.ssh.
func newHome(t *testing.T, config string) string {
	testenv.Need(t, "ssh")
	t.Setenv("HOME", t.TempDir())
	t.Setenv("SSH_AUTH_SOCK", "")
	dir := os.Getenv("HOME") + "/.ssh"
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	write(t, dir+"/config", config)
	return dir
}

func write(t *testing.T, path, content string) {
	if err := os.WriteFile(path, []byte(content+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestTargetsMeetTheirHostsAndTheirConfiguration(t *testing.T) {
	dir := newHome(t, "")
	write(t, dir+"/racks", "Host rack*\nHostName %h.example\nPort 2200")
	write(t, dir+"/config", "Include "+dir+"/racks\nHost two\nHostName fd00::2\nHost node-3\nUser ops\nHost node-4\nHostName four.example\nHost 10.0.0.*\nPort 2201\nHost *\nUser me")
	var hosts []api.Host
	for name, address := range map[string]string{"node-2": "fd00::2", "node-3": "10.0.0.3", "node-4": "10.0.0.4"} {
		hosts = append(hosts, api.Host{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: api.HostSpec{Address: address}})
	}
	find := func(text string) string {
		target, err := ParseTarget(text)
		if err != nil {
			return ""
		}
		l, name, err := new(SSH).find(t.Context(), target, hosts)
		if err != nil {
			return err.Error()
		}
		return l.get("user") + " " + l.address() + " " + name
	}
	for text, want := range map[string]string{
		"box.example":           "me box.example:22 ",
		"a@corp@box:2222":       "a@corp box:2222 ",
		"Node-2":                "me [fd00::2]:22 node-2",
		"fd00:0::2":             "me [fd00::2]:22 node-2",
		"root@[fd00::2]:2222":   "root [fd00::2]:2222 node-2",
		"rack1":                 "me rack1.example:2200 ",
		"rack1:22":              "me rack1.example:22 ",
		"two":                   "me [fd00::2]:22 node-2",
		"node-3":                "ops 10.0.0.3:2201 node-3",
		"node-4":                "me four.example:22 node-4",
		"@box":                  "",
		"box:0":                 "",
		"box:ssh":               "",
		"-oProxyCommand=reboot": "",
	} {
		if got := find(text); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
	write(t, dir+"/config", "Hots box")
	if got := find("box"); !strings.Contains(got, "line 1: Bad configuration option") {
		t.Errorf("with a slip in the file: %s", got)
	}
	t.Setenv("PATH", t.TempDir())
	if got := find("root@node-3"); got != "root 10.0.0.3:22 node-3" {
		t.Errorf("without ssh: %s", got)
	}
}

// newServers starts a real sshd at 10.9.0.2, and with it at 127.0.0.1:2222 and :2223, where only that one leads.
// It accepts the key `plain`, and certificates of `ca`. Its own key has a certificate for the name `inner`.
func newServers(t *testing.T, dir string) (machine *testenv.Namespace) {
	testenv.NeedRoot(t)
	testenv.Need(t, "ssh-keygen", "ip", "unshare")
	machine = testenv.NewNamespace(t, "servers")
	machine.Sh(`cd %s; for key in plain signed ca other host; do ssh-keygen -q -t ed25519 -N '' -f $key; done; ssh-keygen -q -t ecdsa -N '' -f host2
		ssh-keygen -q -s ca -I user -n root signed.pub; mv signed-cert.pub root.cert; ssh-keygen -q -s ca -I host -h -n inner host.pub`, dir)
	outside := func(script string) {
		if out, err := exec.Command("sh", "-ec", script).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	outside("ip link add servers up type veth peer name eth0 netns " + machine.Path() + "; ip addr add 10.9.0.1/24 dev servers")
	machine.Sh("ip link set eth0 up; ip addr add 10.9.0.2/24 dev eth0")
	t.Cleanup(func() { outside("ip link del servers") })
	write(t, dir+"/sshd_config", fmt.Sprintf(`ListenAddress 10.9.0.2:22
		ListenAddress 127.0.0.1:2222
		ListenAddress 127.0.0.1:2223
		HostKey %[1]s/host
		HostKey %[1]s/host2
		HostCertificate %[1]s/host-cert.pub
		AuthorizedKeysFile %[1]s/plain.pub
		TrustedUserCAKeys %[1]s/ca.pub
		StrictModes no
		PasswordAuthentication no`, dir))
	// Its sessions must not read the real root's files.
	server := exec.Command("unshare", "--mount", "sh", "-ec",
		`mount -t tmpfs run /run; mount -t tmpfs home ~root; mkdir /run/sshd; exec "$0" -D -f "$1/sshd_config" -E "$1/sshd.log"`, testenv.Tool(t, "sshd"), dir)
	machine.Must(server.Start)
	t.Cleanup(func() { _ = server.Process.Kill(); _ = server.Wait() })
	testenv.Until(t, "sshd to listen", func() bool { return strings.Count(read(dir+"/sshd.log"), "Server listening") == 3 })
	return machine
}

func read(path string) string {
	content, _ := os.ReadFile(path)
	return string(content)
}

// reach returns the server's side of the connection, or what went wrong.
func reach(t *testing.T, s *SSH, text string, hosts ...api.Host) string {
	target, _ := ParseTarget(text)
	l, _, err := s.find(t.Context(), target, hosts)
	if err != nil {
		return err.Error()
	}
	session, err := s.connect(t.Context(), t.Context(), l, nil)
	if err != nil {
		return err.Error()
	}
	defer session.Close()
	answer, err := remote{Client: session}.run(`echo "reached ${SSH_CONNECTION#* * }"`, nil)
	return fmt.Sprint(answer, " ", err)
}

func TestLoginsToARealServer(t *testing.T) {
	dir := newHome(t, "")
	newServers(t, dir)
	const common = `
		Host gate
			HostName 10.9.0.2
			IdentityFile ~/.ssh/plain
		Host box
			HostName 127.0.0.1
			Port 2222
		Host *
			User root
			GlobalKnownHostsFile none`
	const (
		inside    = "reached 127.0.0.1 2222"
		withKey   = "Host box\nIdentityFile %d/.ssh/plain\n"
		jump      = withKey + "ProxyJump gate\n"
		certified = jump + "HostKeyAlias inner\n"
	)
	key, other, authority := read(dir+"/host.pub"), read(dir+"/other.pub"), read(dir+"/ca.pub")
	gate := "10.9.0.2 " + key
	both := gate + "[127.0.0.1]:2222 " + key
	for _, c := range []struct {
		name, config, known, want string
		acceptNew                 bool
	}{
		{name: "no way without the jump host", config: withKey, known: both, want: "connection refused"},
		{name: "a jump host", config: jump, known: both, want: inside},
		{name: "two", config: withKey + "ProxyJump gate,127.0.0.1:2223\nHost 127.0.0.1\nIdentityFile ~/.ssh/plain", known: gate + "127.0.0.1 " + key, want: inside},
		{name: "one that has its own", config: withKey + "ProxyJump mid\nHost mid\nHostName 127.0.0.1\nPort 2223\nIdentityFile ~/.ssh/plain\nProxyJump gate", known: gate + "127.0.0.1 " + key, want: inside},
		{name: "a loop", config: jump + "Host gate\nProxyJump box", known: both, want: "ProxyJump none"},
		{name: "an unknown jump host", config: jump, want: "the jump host gate: its host key"},
		{name: "a machine that is off", config: jump + "Port 9", known: both, want: "does not lead to 127.0.0.1:9"},
		{name: "a command", config: withKey + "ProxyCommand ssh -F /dev/null -i " + dir + "/plain -o UserKnownHostsFile=" + dir + "/known_hosts -W %h:%p root@10.9.0.2", known: both, want: inside},
		{name: "a command that fails", config: withKey + "ProxyCommand sh -c 'echo no tunnel >&2'", known: both, want: "Its ProxyCommand says: no tunnel"},

		{name: "a user's certificate", config: "Host box\nProxyJump gate\nIdentityFile ~/.ssh/signed\nCertificateFile ~/.ssh/%r.cert", known: both, want: inside},
		{name: "its key alone", config: "Host box\nProxyJump gate\nIdentityFile ~/.ssh/signed", known: both, want: "logging in as root"},

		{name: "a host's certificate", config: certified, known: gate + "@cert-authority inn* " + authority, want: inside},
		{name: "one for another name", config: jump, known: gate + "@cert-authority * " + authority, want: "its host certificate is not valid (principal"},
		{name: "another authority's", config: certified, known: gate + "@cert-authority inner " + other, want: "is not in"},
		{name: "a key beside another authority", config: certified, known: gate + "@cert-authority inner " + other + "inner " + key, want: inside},
		{name: "a revoked authority's", config: certified, known: "10.9.0.2 " + read(dir+"/host2.pub") + "@cert-authority inner " + authority + "@revoked * " + authority, acceptNew: true, want: "revoked"},
		{name: "the second kind of key", config: jump, known: gate + "[127.0.0.1]:2222 " + read(dir+"/host2.pub"), want: inside},
		{name: "a changed key", config: jump, known: gate + "[127.0.0.1]:2222 " + other, acceptNew: true, want: "is not the one in " + dir + "/known_hosts, line 2"},
		{name: "new keys", config: jump, acceptNew: true, want: inside},
		{name: "new keys beside an authority", config: jump, known: "@cert-authority * " + other, acceptNew: true, want: inside},
		{name: "new keys by the configuration", config: jump + "Host *\nStrictHostKeyChecking accept-new\nHashKnownHosts yes\nUserKnownHostsFile " + dir + "/lab " + dir + "/more", want: inside},
	} {
		t.Run(c.name, func(t *testing.T) {
			write(t, dir+"/config", c.config+common)
			write(t, dir+"/known_hosts", c.known)
			if got := reach(t, &SSH{AcceptNew: c.acceptNew}, "box"); !strings.Contains(got, c.want) {
				t.Fatalf("got %q, want %q", got, c.want)
			}
			if got := reach(t, &SSH{}, "box"); c.want == inside && !strings.Contains(got, inside) {
				t.Errorf("the second time: %s", got)
			}
		})
	}
	if recorded := read(dir + "/lab"); strings.Count(recorded, "|1|") != 2 {
		t.Errorf("the configured file has: %s", recorded)
	}

	t.Run("a Host's key is on file under its name", func(t *testing.T) {
		write(t, dir+"/config", "Host inner\nIdentityFile ~/.ssh/plain"+common)
		host := api.Host{ObjectMeta: metav1.ObjectMeta{Name: "inner"}, Spec: api.HostSpec{Address: "10.9.0.2"}}
		for known, want := range map[string]string{"inner " + key: "reached", "@cert-authority inner " + authority: "reached", "inner " + other: "is not the one in"} {
			write(t, dir+"/known_hosts", known)
			if got := reach(t, &SSH{AcceptNew: want != "reached"}, "inner", host); !strings.Contains(got, want) {
				t.Errorf("with %.24s: got %q, want %q", known, got, want)
			}
		}
	})

	t.Run("many machines share one login to their jump host", func(t *testing.T) {
		write(t, dir+"/config", jump+common)
		write(t, dir+"/known_hosts", both)
		logins := func() int { return strings.Count(read(dir+"/sshd.log"), "for root from 10.9.0.1") }
		before, shared := logins(), &SSH{}
		var running sync.WaitGroup
		for range 4 {
			running.Go(func() {
				if got := reach(t, shared, "box"); !strings.Contains(got, inside) {
					t.Error(got)
				}
			})
		}
		if running.Wait(); logins() != before+1 {
			t.Errorf("the jump host had %d logins", logins()-before)
		}
	})

	t.Run("a key that only the agent holds", func(t *testing.T) {
		agent := exec.Command(testenv.Tool(t, "ssh-agent"), "-D", "-a", dir+"/agent")
		if err := agent.Start(); err != nil {
			t.Fatal(err)
		}
		defer func() { _ = agent.Process.Kill(); _ = agent.Wait() }()
		t.Setenv("SSH_AUTH_SOCK", dir+"/agent")
		testenv.Until(t, "the agent to take the key", func() bool { return exec.Command("ssh-add", dir+"/plain").Run() == nil })
		for config, want := range map[string]string{
			"": inside, "IdentitiesOnly yes\nIdentityFile ~/.ssh/plain.pub": inside, "IdentitiesOnly yes\nIdentityFile ~/.ssh/other": "logging in", "IdentityAgent none": "there is no SSH key",
		} {
			write(t, dir+"/config", "Host box\nProxyJump gate\n"+config+common)
			if got := reach(t, &SSH{}, "box"); !strings.Contains(got, want) {
				t.Errorf("with %q: %s", config, got)
			}
		}
	})
}
