package gateway

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/testenv"
)

// machine is a network namespace that lives as long as its test.
type machine struct {
	*testenv.Namespace
	t       testing.TB
	name    string
	address netip.Addr
}

func newMachine(t testing.TB, name string) *machine {
	return &machine{Namespace: testenv.NewNamespace(t, name), t: t, name: name}
}

// start runs a program until the test ends, and shows its output if the test has failed.
func (m *machine) start(cmd *exec.Cmd) *exec.Cmd {
	m.t.Helper()
	var log bytes.Buffer
	cmd.Stdout, cmd.Stderr = &log, &log
	m.Must(cmd.Start)
	m.t.Cleanup(func() {
		_, _ = cmd.Process.Kill(), cmd.Wait()
		if m.t.Failed() {
			m.t.Logf("on %s:\n%s", m.name, &log)
		}
	})
	return cmd
}

func (m *machine) listen(port uint16) (listener net.Listener) {
	m.Must(func() (err error) {
		listener, err = net.Listen(m.network("tcp"), fmt.Sprintf(":%d", port))
		return err
	})
	m.t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func (m *machine) network(transport string) string {
	if m.address.Is4() {
		return transport + "4"
	}
	return transport + "6"
}

// serve answers each line and each datagram with the machine's name and the port.
func (m *machine) serve(address netip.Addr, port uint16) {
	answer := fmt.Sprintf("%s:%d\n", m.name, port)
	listener := m.listen(port)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				for lines := bufio.NewScanner(conn); lines.Scan(); {
					_, _ = io.WriteString(conn, answer)
				}
			}()
		}
	}()
	var socket *net.UDPConn
	m.Must(func() (err error) {
		socket, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(address, port)))
		return err
	})
	m.t.Cleanup(func() { _ = socket.Close() })
	go func() {
		for _, from, err := socket.ReadFrom(make([]byte, 8)); err == nil; _, from, err = socket.ReadFrom(make([]byte, 8)) {
			_, _ = socket.WriteTo([]byte(answer), from)
		}
	}()
}

func (m *machine) dial(transport string, to netip.AddrPort, patience time.Duration) (conn net.Conn, err error) {
	err = m.Inside(func() error {
		conn, err = net.DialTimeout(transport, to.String(), patience)
		return err
	})
	return conn, err
}

// open returns a connection that lasts until the test ends, and who has answered on it.
func (m *machine) open(transport string, to netip.AddrPort) (net.Conn, string) {
	m.t.Helper()
	conn, err := m.dial(transport, to, time.Minute)
	if err != nil {
		m.t.Fatal(err)
	}
	m.t.Cleanup(func() { _ = conn.Close() })
	answer, err := ask(conn, time.Minute)
	if err != nil {
		m.t.Fatal(err)
	}
	return conn, answer
}

func ask(conn net.Conn, patience time.Duration) (string, error) {
	_ = conn.SetDeadline(time.Now().Add(patience))
	if _, err := io.WriteString(conn, "?\n"); err != nil {
		return "", err
	}
	answer, err := bufio.NewReader(conn).ReadString('\n')
	return strings.TrimSpace(answer), err
}

func (m *machine) fetch(transport string, to netip.AddrPort, patience time.Duration) (string, error) {
	conn, err := m.dial(transport, to, patience)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	return ask(conn, patience)
}

// reaches waits until each of these has answered.
func (m *machine) reaches(transport string, to netip.AddrPort, servers ...string) {
	m.t.Helper()
	for _, server := range servers {
		testenv.Eventually(m.t, fmt.Sprintf("%s reaches %s at %s/%s", m.name, server, to, transport), func() error {
			if answer, err := m.fetch(transport, to, 300*time.Millisecond); answer != server {
				return fmt.Errorf("the answer is %q: %w", answer, err)
			}
			return nil
		})
	}
}

func (m *machine) cannotReach(transport string, to netip.AddrPort) {
	m.t.Helper()
	if answer, err := m.fetch(transport, to, 200*time.Millisecond); err == nil {
		m.t.Errorf("%s reaches %s at %s/%s", m.name, answer, to, transport)
	}
}
