package lab

import (
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/lab/fabric"
	"github.com/muster/muster/internal/testenv"
)

func hosts(count int) Options { return Options{Layout: fabric.Layout{Hosts: count, Racks: count}} }

// echo starts a service on h1, and returns a connection to it.
func (l bareLab) echo() (conn net.Conn) {
	l.must(l.disk("h1").Install("echo.service", service("/bin/busybox nc -ll -p 7 -e /bin/cat")))
	l.sh("h1", "systemctl start echo")
	testenv.Until(l.t, "the service listens", func() bool {
		conn, _ = net.DialTimeout("tcp", l.Host(1).IPv4.Addr().String()+":7", time.Second)
		return conn != nil
	})
	l.t.Cleanup(func() { conn.Close() })
	l.must(exchange(conn, "x", time.Minute))
	return conn
}

func exchange(conn net.Conn, send string, wait time.Duration) error {
	_ = conn.SetDeadline(time.Now().Add(wait))
	_, _ = io.WriteString(conn, send)
	_, err := conn.Read(make([]byte, 1))
	return err
}

func TestPeersHearOnlySilence(t *testing.T) {
	lab := newBareLab(t, hosts(1))
	conn := lab.echo()
	for _, fault := range []struct{ cause, cure Action }{{Pause, Resume}, {Cut, Heal}, {Kill, ""}} {
		lab.do(fault.cause, "h1")
		if err := exchange(conn, "x", 500*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("after %s: got %v, want silence", fault.cause, err)
		}
		if fault.cure != "" {
			lab.do(fault.cure, "h1")
			lab.must(exchange(conn, "", time.Minute))
		}
	}
}

func TestAHostKeepsItsDiskAndIdentityButNotItsMemory(t *testing.T) {
	lab := newBareLab(t, hosts(2))
	const identity, boot = "hostname; cat /etc/machine-id /sys/class/net/eth0/address", "cat /proc/sys/kernel/random/boot_id"
	before, firstBoot := lab.sh("h1", identity), lab.sh("h1", boot)
	lab.sh("h1", "touch /only-on-h1 /run/volatile")
	lab.do(Pause, "h1")
	lab.do(Kill, "h1")
	lab.do(Start, "h1")
	lab.sh("h1", "test -e /only-on-h1; test ! -e /run/volatile")
	lab.sh("h2", "test ! -e /only-on-h1")
	if lab.sh("h1", identity) != before || lab.sh("h1", boot) == firstBoot {
		t.Error("a reboot must keep the identity and change the boot ID")
	}
	for line := range strings.FieldsSeq(lab.sh("h2", identity)) {
		if strings.Contains(before, line) {
			t.Errorf("h1 and h2 share %s", line)
		}
	}
}

func TestAHostCannotWriteToTheRealMachine(t *testing.T) {
	lab := newBareLab(t, hosts(1))
	lab.sh("h1", "for path in /usr/bin /usr/lib /proc/sys/vm/swappiness /proc/sys/fs/file-max /sys/kernel; do test ! -w $path; done")
	if kind := lab.sh("h1", "stat -f -c %T /proc/sys/kernel/panic_on_oops"); kind != "tmpfs" {
		t.Errorf("panic_on_oops is on %s, not a stand-in", kind)
	}
}

func TestInitRestartsAServiceAndSparesItsChildren(t *testing.T) {
	lab := newBareLab(t, hosts(1))
	conn := lab.echo()
	const mainPID = "systemctl show -p MainPID --value echo"
	first := lab.sh("h1", mainPID)
	lab.sh("h1", "systemctl kill -s KILL echo")
	testenv.Until(t, "the service is back", func() bool { pid := lab.sh("h1", mainPID); return pid != "0" && pid != first })
	lab.must(exchange(conn, "x", time.Minute))
}

func TestRacksAreRoutedInBothFamiliesAndLeadNowhereElse(t *testing.T) {
	options := hosts(2)
	options.Routed = true
	lab := newBareLab(t, options)
	for family, address := range lab.Host(2).Addresses() {
		if address.Contains(lab.Host(1).Addresses()[family].Addr()) {
			t.Errorf("h1 is in h2's subnet %s", address)
		}
		testenv.Until(t, "h1 reaches "+address.String(), func() bool { return lab.pings("h1", address.Addr().String()) })
		lab.must(exec.Command("busybox", "ping", "-c1", "-W10", address.Addr().String()).Run())
	}
	if lab.pings("h1", outside(t)) {
		t.Error("a host reached past the lab")
	}
}

// outside returns the address of a namespace that is linked to the test's, and has no route to any lab.
func outside(t *testing.T) string {
	testenv.Need(t, "ip", "unshare")
	far := exec.Command("unshare", "--net", "sh", "-ec", `ip link add far type veth peer name near netns $PPID
		ip address add 192.168.250.2/24 dev far; ip link set far up; echo; read _ || ip link delete far`)
	hold, _ := far.StdinPipe()
	ready, _ := far.StdoutPipe()
	if err := far.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = hold.Close(), far.Wait() })
	_, _ = ready.Read(make([]byte, 1))
	if output, err := exec.Command("sh", "-ec", "ip address add 192.168.250.1/24 dev near; ip link set near up").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	return "192.168.250.2"
}

func TestNATLeadsOutAndTheLastLabUndoesIt(t *testing.T) {
	testenv.NeedRoot(t)
	testenv.Need(t, "nft", "iptables")
	shell := func(script string) string {
		output, err := exec.Command("sh", "-ec", script).CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v: %s", script, err, output)
		}
		return string(output)
	}
	const state = "cat /proc/sys/net/ipv4/ip_forward; iptables -S; nft list tables"
	before, address := shell("echo 0 >/proc/sys/net/ipv4/ip_forward; iptables -P FORWARD DROP; "+state), outside(t)
	options := hosts(1)
	options.NAT = true
	first, second := newBareLab(t, options), newBareLab(t, options)
	first.must(first.Down(t.Context()))
	testenv.Until(t, "h1 reaches out", func() bool { return second.pings("h1", address) })
	second.must(second.Down(t.Context()))
	if after := shell(state); after != before {
		t.Errorf("before:\n%safter:\n%s", before, after)
	}
}

func TestRedfishtoolPowersAHost(t *testing.T) {
	testenv.Need(t, "redfishtool")
	lab := newBareLab(t, hosts(1))
	bmcs, err := lab.readBMCs()
	lab.must(err)
	for _, reset := range []string{"ForceOff", "On"} {
		output, err := exec.Command("redfishtool", "-r", strings.Split(bmcs.Addresses["h1"], "/")[2], "-S", "Always",
			"-u", bmcUser, "-p", bmcs.Password, "Systems", "-1", "reset", reset).CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		testenv.Until(t, "h1 is "+reset, func() bool {
			_, err := lab.try("h1", "test -e /run/lab/init.sock")
			return (err == nil) == (reset == "On")
		})
	}
}

func TestALabWhoseDirectoryIsRemovedEndsItself(t *testing.T) {
	lab := newBareLab(t, hosts(1))
	first, _ := lab.find("h1")
	daemon, _ := lab.find(daemonName)
	lab.must(os.RemoveAll(lab.Dir))
	testenv.Until(t, "its processes have ended", func() bool { return !first.Running() && !daemon.Running() })
}
