package e2e

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/testenv"
)

// The one bare host of a metalLab, and the files that are its disks.
const (
	bare       = "b1"
	systemDisk = "system.disk"
	secondDisk = "second.disk"
)

var metalImage = cmp.Or(os.Getenv("MUSTER_METAL_IMAGE"), "/usr/local/lib/muster/metal")

// metalLab is a lab with a blank server that is off.
type metalLab struct{ *lab }

func newMetalLab(t testing.TB, hosts int, flags ...string) metalLab {
	t.Helper()
	if !inVMs() {
		t.Skip("it boots virtual machines; `make test-vm` runs it")
	}
	needRealLab(t)
	testenv.Need(t, "qemu-system-x86_64", "ssh")
	return metalLab{newLab(t).up(hosts, append(flags, "--bare", "1", "--racks", "1", "--bare-image", metalImage)...)}
}

// hasBooted takes what each firmware boot so far was told to start from, as the machine itself has noted.
func (m metalLab) hasBooted(want ...string) {
	m.t.Helper()
	boots, err := os.ReadFile(m.disk(bare, "boots"))
	if m.ok(err); !slices.Equal(strings.Fields(string(boots)), want) {
		m.t.Errorf("its firmware boots are %v, want %v", strings.Fields(string(boots)), want)
	}
}

// awaitHost waits until a Host is as wanted, and gives up at once if its install fails.
func (m metalLab) awaitHost(name, what string, wanted func(api.HostStatus) bool) (status api.HostStatus) {
	m.t.Helper()
	began := time.Now()
	eventually(m.t, name+" "+what, func() error {
		status = m.host(name).Status
		if installed := meta.FindStatusCondition(status.Conditions, api.HostInstalled); installed != nil && installed.Reason == api.ReasonInstallFailed {
			m.t.Fatal(installed.Message)
		}
		if !wanted(status) {
			return fmt.Errorf("it is %s: %+v", status.Phase, status.Progress)
		}
		return nil
	})
	m.t.Logf("%s %s after %s", name, what, time.Since(began).Round(time.Second))
	return status
}

// run waits for the SSH server, which may start later than the agent.
func (m metalLab) run(script string) string {
	m.t.Helper()
	var r result
	eventually(m.t, bare+" lets root in", func() error {
		if r = m.tryOn(bare, script); r.status == 255 {
			return r.err()
		}
		return nil
	})
	return m.must(r)
}

// diskHas reads all of a disk's file that is not a hole.
func (m metalLab) diskHas(disk, text string) bool {
	m.t.Helper()
	file, err := os.Open(m.disk(bare, disk))
	m.ok(err)
	defer file.Close()
	const stride = 4 << 20
	block := make([]byte, stride+len(text))
	for offset := int64(0); ; offset += stride {
		if offset, err = file.Seek(offset, unix.SEEK_DATA); errors.Is(err, unix.ENXIO) {
			return false
		}
		m.ok(err)
		n, err := file.ReadAt(block, offset)
		if !errors.Is(err, io.EOF) {
			m.ok(err)
		}
		if bytes.Contains(block[:n], []byte(text)) {
			return true
		}
	}
}

// serveDHCP stands for a site's own server, which knows nothing of booting. It gives out one address, on the lab's link only.
func (m metalLab) serveDHCP(address string) {
	m.t.Helper()
	link := strings.Fields(m.must(m.try("ip", "-brief", "address", "show", "to", address+"/24")))[0]
	link, _, _ = strings.Cut(link, "@")
	config := fmt.Sprintf("interface %s\nstart %s\nend %[2]s\nmax_leases 1\nlease_file %s\noption subnet 255.255.255.0\noption router %s.1\n",
		link, address, m.save(""), strings.TrimSuffix(address, filepath.Ext(address)))
	server := m.command(m.t.Context(), "busybox", "udhcpd", "-f", "-a", "100", m.save(config))
	m.ok(server.Start())
	m.t.Cleanup(func() { _ = server.Wait() })
}
