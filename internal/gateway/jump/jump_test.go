package jump

import (
	"bufio"
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// absentManager reboots h1, and cannot list.
type absentManager struct{ reboots chan protocol.Reboot }

func (absentManager) Hosts(context.Context) ([]protocol.ClusterHost, error) {
	return nil, errors.New("down")
}

func (m absentManager) Reboot(_ context.Context, request protocol.Reboot) (protocol.Rebooted, error) {
	if request.Host != "h1" {
		return protocol.Rebooted{}, errors.New("no such host")
	}
	m.reboots <- request
	return protocol.Rebooted{}, nil
}

type user struct {
	ssh.Signer
	file, line string
}

func newUser(t *testing.T) user {
	_, private, _ := ed25519.GenerateKey(nil)
	u := user{Signer: must(ssh.NewSignerFromKey(private)), file: filepath.Join(t.TempDir(), "id")}
	u.line = string(ssh.MarshalAuthorizedKey(u.PublicKey()))
	if err := os.WriteFile(u.file, pem.EncodeToMemory(must(ssh.MarshalPrivateKey(private, ""))), 0o600); err != nil {
		t.Fatal(err)
	}
	return u
}

type fixture struct {
	Config
	t            *testing.T
	dir, address string
	hostKey      ssh.PublicKey
	manager      absentManager
	ann, bob     user
}

func start(t *testing.T, l limits) *fixture {
	testenv.Need(t, "ssh")
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	f := &fixture{t: t, dir: t.TempDir(), address: listener.Addr().String(), manager: absentManager{make(chan protocol.Reboot, 1)}, ann: newUser(t), bob: newUser(t)}
	f.Config = Config{Cluster: "default/shop", HostKeySeed: bytes.Repeat([]byte{7}, 32), AuthorizedKeys: []string{f.ann.line, f.bob.line}, Hosts: []protocol.ClusterHost{
		{Name: "h1", Group: "control-plane", Address: netip.MustParseAddr("127.0.0.11")}, {Name: "h2", Group: "general", Address: netip.MustParseAddr("127.0.0.12")},
	}}
	f.save()
	f.hostKey = must(ssh.NewPublicKey(ed25519.NewKeyFromSeed(f.HostKeySeed).Public()))
	if err := os.WriteFile(f.dir+"/known_hosts", []byte(knownhosts.Line([]string{f.address}, f.hostKey)+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() {
		if err := newServer(f.manager, l, slog.New(slog.NewTextHandler(t.Output(), nil))).serve(t.Context(), listener, f.dir+"/jump.json"); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(running.Wait)
	return f
}

func (f *fixture) save() {
	if err := f.Write(f.dir + "/jump.json"); err != nil {
		f.t.Fatal(err)
	}
}

// command is OpenSSH's client. JUMP among the arguments stands for the server.
func (f *fixture) command(u user, args string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(f.t.Context(), time.Minute)
	f.t.Cleanup(cancel)
	return exec.CommandContext(ctx, "ssh", append([]string{
		"-F", "none", "-i", u.file, "-oIdentitiesOnly=yes", "-oIdentityAgent=none", "-oBatchMode=yes", "-oExitOnForwardFailure=yes",
		"-oStrictHostKeyChecking=yes", "-oUserKnownHostsFile=" + f.dir + "/known_hosts",
	}, strings.Fields(strings.ReplaceAll(args, "JUMP", "ssh://"+f.address))...)...)
}

func (f *fixture) expect(u user, args string, status int, words ...string) {
	f.t.Helper()
	cmd := f.command(u, args)
	output, _ := cmd.CombinedOutput()
	for _, word := range words {
		if cmd.ProcessState.ExitCode() != status || !strings.Contains(string(output), word) {
			f.t.Errorf("ssh %s: wanted status %d and %q, got %d and:\n%s", args, status, word, cmd.ProcessState.ExitCode(), output)
		}
	}
}

// echoAt stands in for a host's server.
func echoAt(t *testing.T, address string) {
	listener := must(net.Listen("tcp", address))
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() { _, _ = io.Copy(conn, conn); _ = conn.Close() }()
		}
	}()
}

// tunnelTo opens a tunnel, and returns a check of whether it still echoes.
func (f *fixture) tunnelTo(u user, host string) (alive func() bool) {
	cmd := f.command(u, "-W "+host+":22 JUMP")
	in, out := must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))
	if err := cmd.Start(); err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { _ = cmd.Wait() })
	alive = func() bool {
		fmt.Fprintln(in, "ping")
		line, _ := out.ReadString('\n')
		return line == "ping\n"
	}
	if !alive() {
		f.t.Fatalf("no tunnel to %s", host)
	}
	return alive
}

func TestItRunsTwoCommandsAndNothingElse(t *testing.T) {
	f := start(t, standardLimits)
	f.expect(f.ann, "JUMP host list", 0, "No manager answers", "h2     general         127.0.0.12")
	f.expect(f.bob, "JUMP host reboot H1", 0, "h1 rebooted")
	if got := <-f.manager.reboots; got.Key != ssh.FingerprintSHA256(f.bob.PublicKey()) || got.Force {
		t.Errorf("the reboot was ordered as %+v", got)
	}
	f.expect(f.bob, "JUMP host reboot h1 --force", 0, "h1 rebooted")
	if got := <-f.manager.reboots; !got.Force {
		t.Error("--force did not reach the manager")
	}
	f.expect(f.ann, "JUMP host reboot h9", 1, "error: no such host")
	for _, args := range []string{"JUMP", "JUMP id", "JUMP host list; id", "JUMP host reboot", "JUMP host reboot h1 h2"} {
		f.expect(f.ann, args, 2, "default/shop. It has no shell")
	}
	f.expect(f.ann, "-s JUMP sftp", 255, "subsystem request failed")
	f.expect(f.ann, "-N -R 0:h1:22 JUMP", 255, "forwarding failed")
	f.expect(newUser(t), "JUMP host list", 255, "Permission denied (publickey)")
}

func TestItLeadsOnlyToPort22OfItsHostsByName(t *testing.T) {
	testenv.NeedRoot(t)
	f := start(t, standardLimits)
	for _, address := range []string{"127.0.0.11:22", "127.0.0.11:23", "127.0.0.1:22"} {
		echoAt(t, address)
	}
	f.tunnelTo(f.ann, "h1")
	for _, target := range []string{"h1:23", "127.0.0.11:22", "localhost:22", "h3:22"} {
		f.expect(f.ann, "-W "+target+" JUMP", 255, "leads only to port 22")
	}
	f.expect(f.ann, "-W h2:22 JUMP", 255, "does it run an SSH server?")
}

func TestAChangeEndsJustTheConnectionsThatItForbids(t *testing.T) {
	testenv.NeedRoot(t)
	f := start(t, standardLimits)
	echoAt(t, "127.0.0.11:22")
	echoAt(t, "127.0.0.12:22")
	stays, losesHost, losesKey := f.tunnelTo(f.ann, "h1"), f.tunnelTo(f.ann, "h2"), f.tunnelTo(f.bob, "h1")
	cat := newUser(t)
	f.AuthorizedKeys, f.Hosts = []string{f.ann.line, cat.line}, f.Hosts[:1]
	f.save()
	testenv.Until(f.t, "the removed key's tunnel ends", func() bool { return !losesKey() })
	testenv.Until(f.t, "the tunnel to the removed host ends", func() bool { return !losesHost() })
	f.expect(f.bob, "JUMP host list", 255, "Permission denied")
	f.expect(cat, "JUMP host list", 0, "h1")
	if !stays() {
		t.Error("a tunnel that is still allowed was ended")
	}
}

func (f *fixture) dial() (*ssh.Client, error) {
	return ssh.Dial("tcp", f.address, &ssh.ClientConfig{Auth: []ssh.AuthMethod{ssh.PublicKeys(f.ann)}, HostKeyCallback: ssh.FixedHostKey(f.hostKey)})
}

func TestAClientThatSaysNothingIsBoundedAndDropped(t *testing.T) {
	f := start(t, limits{total: 9, handshakesPerSource: 1, patience: 3 * time.Second})
	first := must(net.Dial("tcp", f.address))
	defer first.Close()
	_ = first.SetDeadline(time.Now().Add(time.Minute))
	must(bufio.NewReader(first).ReadString('\n'))
	if _, err := f.dial(); err == nil {
		t.Error("a second handshake from one source was allowed")
	}
	if _, err := io.ReadAll(first); err != nil {
		t.Errorf("the silent client was not dropped: %v", err)
	}
	testenv.Until(f.t, "its place is free again", func() bool {
		client, err := f.dial()
		return err == nil && client.Close() == nil
	})
}

func TestLoginsAndSessionsAreBounded(t *testing.T) {
	f := start(t, limits{total: 9, handshakesPerSource: 9, loginsPerKey: 1, channelsPerLogin: 1, patience: 3 * time.Second})
	client := must(f.dial())
	defer client.Close()
	must(client.NewSession())
	if _, err := client.NewSession(); err == nil || !strings.Contains(err.Error(), "too many sessions") {
		t.Errorf("a second session gave %v", err)
	}
	if second, err := f.dial(); err == nil {
		if _, err := second.NewSession(); err == nil {
			t.Error("a second login with one key was allowed")
		}
	}
	testenv.Until(f.t, "the idle session is closed, and the login is not", func() bool {
		_, err := client.NewSession()
		return err == nil
	})
}

func TestANewerFileIsRefused(t *testing.T) {
	if _, err := parse([]byte(`{"format":2}`)); err == nil || !strings.Contains(err.Error(), "newer Muster") {
		t.Errorf("got %v", err)
	}
}
