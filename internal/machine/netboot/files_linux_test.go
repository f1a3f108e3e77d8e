package netboot

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/testenv"
)

const ownDir = "52-54-00-00-00-01/"

func (s *site) request(method, path, span string) (*http.Response, []byte) {
	request, err := http.NewRequestWithContext(s.Context(), method, managerURL+path, nil)
	s.check(err)
	request.Close = true
	if span != "" {
		request.Header.Set("Range", "bytes="+span)
	}
	response, err := http.DefaultClient.Do(request)
	s.check(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	s.check(err)
	return response, body
}

func (s *site) get(path string) []byte {
	s.Helper()
	return s.expectStatus(path, "", http.StatusOK)
}

func (s *site) expectStatus(path, span string, status int) []byte {
	s.Helper()
	response, body := s.request(http.MethodGet, path, span) //nolint:bodyclose // request has closed it.
	if response.StatusCode != status || status >= http.StatusBadRequest && !bytes.HasPrefix(body, []byte("# ")) {
		s.Fatalf("%s is %s, with %d bytes; it should be %d", path, response.Status, len(body), status)
	}
	return body
}

// unpack has the stock programs read a part of an initramfs, and returns its one file.
func (s *site) unpack(archive []byte, filter, name string, mode os.FileMode) []byte {
	s.Helper()
	testenv.Need(s, "cpio", "zstd")
	dir := s.TempDir()
	s.check(os.WriteFile(filepath.Join(dir, "archive"), archive, 0o600))
	s.sh("cd %s; %s <archive | cpio --quiet -i", dir, filter)
	info, err := os.Stat(filepath.Join(dir, name))
	s.check(err)
	if info.Mode() != mode {
		s.Errorf("%s has the mode %s", name, info.Mode())
	}
	data, err := os.ReadFile(filepath.Join(dir, name))
	s.check(err)
	return data
}

func (s *site) cached() []string {
	names, err := filepath.Glob(filepath.Join(s.cache, "*"))
	s.check(err)
	return names
}

func TestTheInitramfsHasThreeAlignedParts(t *testing.T) {
	s := newSite(t)
	s.serve(DHCPOff)
	boot := s.makeDue(dueMAC)
	whole := s.get(ownDir + "initramfs")
	image := s.file(api.InstallerInitramfs)
	second, third := bytes.Index(whole, []byte("\x28\xb5\x2f\xfd")), bytes.LastIndex(whole, []byte("muster.json"))-110
	if !bytes.HasPrefix(whole, image) || second%4 != 0 || third%4 != 0 || len(bytes.Trim(whole[len(image):second], "\x00")) > 0 {
		t.Fatalf("after the Image's %d bytes, the parts begin at %d and %d", len(image), second, third)
	}
	program, err := os.ReadFile(s.program)
	s.check(err)
	if !bytes.Equal(s.unpack(whole[second:third], "zstd -dqc", "init", 0o755), program) {
		t.Error("init is not the program")
	}
	if config := s.unpack(whole[third:], "cat", "muster.json", 0o600); !bytes.Equal(config, boot.Config) {
		t.Errorf("the config is %s", config)
	}
	for _, from := range []int{0, second - 5, third - 5, len(whole) - 10} {
		if !bytes.Equal(s.expectStatus(ownDir+"initramfs", fmt.Sprintf("%d-%d", from, from+9), http.StatusPartialContent), whole[from:from+10]) {
			t.Errorf("the range from %d is wrong", from)
		}
	}
}

func TestAMachineThatIsNotDueGetsNoFile(t *testing.T) {
	s := newSite(t)
	s.serve(DHCPOff)
	paths := []string{"media/" + token + ".iso"}
	for _, name := range []string{"kernel", "initramfs", "shimx64.efi", "grubx64.efi", "ipxe.pxe", "x86_64.cfg", "i386.ipxe"} {
		paths = append(paths, ownDir+name)
	}
	s.makeDue(dueMAC)
	s.makeDue("token " + token)
	for _, path := range paths {
		s.get(path)
	}
	for _, path := range []string{"", "kernel", "media/.iso", "media/" + token, "media/" + dueMAC + ".iso", ownDir, ownDir + "grub-cd", ownDir + "arm64.cfg", ownDir + "shimaa64.efi", "../../etc/passwd"} {
		s.expectStatus(path, "", http.StatusNotFound)
	}
	s.source.boots.Clear()
	for _, path := range paths {
		s.expectStatus(path, "", http.StatusNotFound)
	}
	testenv.Until(t, "every file is closed", func() bool { return s.source.open.Load() == 0 })
}

func TestTFTPHasTheLoadersForThoseWhoMayBeDue(t *testing.T) {
	s := newSite(t)
	testenv.Need(t, "curl")
	s.addRouter()
	s.serve(DHCPOff)
	s.makeDue(dueMAC)
	due, stranger, far := s.machine("lan", dueMAC, "10.9.0.50/24"), s.machine("lan", strangerMAC, "10.9.0.99/24"), s.machine("far", "", "10.9.1.50/24")
	far.Sh("ip route add default via 10.9.1.1")
	const notFound = "68\n"
	shim, grub := string(s.file(api.InstallerShim)), string(s.file(api.InstallerGRUBNet))
	for _, test := range []struct {
		from       *testenv.Namespace
		name, want string
	}{
		{due, ownDir + "shimx64.efi", shim}, {due, "/52-54-00-00-00-01//grubx64.efi", grub}, {due, "%5Cgrubx64.efi", grub}, {due, "shimx64.efi", shim},
		{due, ownDir + "kernel", notFound}, {stranger, "shimx64.efi", notFound}, {far, "shimx64.efi", shim}, {far, "/grub/grub.cfg", grubEntryScript},
	} {
		if got := test.from.Sh("curl -s --tftp-blksize 1468 tftp://10.9.0.2/%s || echo $?", test.name); got != test.want {
			t.Errorf("%s is %.40q", test.name, got)
		}
	}
}

func TestTFTPSessionsAreBounded(t *testing.T) {
	s := newSite(t)
	s.serve(DHCPOff)
	s.makeDue(dueMAC)
	socket, err := net.ListenUDP("udp4", nil)
	s.check(err)
	defer socket.Close()
	send := func(packet string) {
		_, err := socket.WriteTo([]byte(packet), &net.UDPAddr{IP: manager.Addr().AsSlice(), Port: tftpPort})
		s.check(err)
	}
	read := "\x00\x01" + ownDir + "shimx64.efi\x00octet\x00"
	for _, damaged := range []string{"", "\x00", "\x00\x01a", "\x00\x01ab", "\x00\x02a\x00octet\x00", "\x00\x05\x00\x00", "\x00\x09", read + "blksize\x00-1\x00tsize", read + "tsize\x00" + strings.Repeat("9", 900)} {
		send(damaged)
	}
	// Nothing is acknowledged, so each request keeps a session.
	s.check(socket.SetReadDeadline(time.Now().Add(patience)))
	for answer := make([]byte, 1500); !bytes.Contains(answer, []byte("too many transfers")); {
		send(read)
		_, err := socket.Read(answer)
		s.check(err)
		if open := s.source.open.Load(); open > maxTFTPSessions {
			t.Fatalf("%d files are open", open)
		}
	}
}

func TestEachISOIsTheSharedOneWithItsOwnConfig(t *testing.T) {
	s := newSite(t)
	testenv.Need(t, "xorriso", "mcopy")
	s.serve(DHCPOff)
	var wg sync.WaitGroup
	for i := range 4 {
		s.makeDue(fmt.Sprint("token ", i), func(b *Boot) { b.Config = bytes.Repeat([]byte("another's secret"), 100) })
		wg.Go(func() { s.expectStatus(fmt.Sprintf("media/%d.iso", i), "0-2047", http.StatusPartialContent) })
	}
	wg.Wait()
	boot := s.makeDue("token " + token)
	path := strings.TrimPrefix(MediaURL(manager, token), managerURL)
	iso := s.get(path)
	head, _ := s.request(http.MethodHead, path, "") //nolint:bodyclose // request has closed it.
	if head.ContentLength != int64(len(iso)) || len(iso)%isoSector != 0 || head.Header.Get("Accept-Ranges") != "bytes" {
		t.Errorf("the ISO has %d bytes, and its header is %v", len(iso), head.Header)
	}
	at := bytes.Index(iso, boot.Config)
	if !bytes.Equal(s.expectStatus(path, fmt.Sprintf("%d-%d", at-4096, at+4095), http.StatusPartialContent), iso[at-4096:at+4096]) {
		t.Error("a range over the config is wrong")
	}
	if names := s.cached(); len(names) != 2 || bytes.Contains(iso, []byte("another's")) || s.sh("grep -rlF %s %s || true", token, s.cache) != "" {
		t.Errorf("a machine's config has been kept, or the cache has more than the program and one ISO: %v", names)
	}

	dir := t.TempDir()
	s.check(os.WriteFile(filepath.Join(dir, "iso"), iso, 0o600))
	report := s.sh("cd %s; xorriso -osirrox on -indev iso -report_el_torito plain -extract / tree; mcopy -si tree/efi.img ::EFI .", dir)
	if !strings.Contains(report, "UEFI  y   none") {
		t.Errorf("the ISO does not boot by UEFI:\n%s", report)
	}
	read := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join(dir, name))
		s.check(err)
		return data
	}
	for path, name := range map[string]string{"EFI/BOOT/BOOTX64.EFI": api.InstallerShim, "EFI/BOOT/GRUBX64.EFI": api.InstallerGRUBCD, "tree/kernel": api.InstallerKernel} {
		if !bytes.Equal(read(path), s.file(name)) {
			t.Errorf("%s is not the Image's %s", path, name)
		}
	}
	if config := s.unpack(read("tree/config"), "cat", "muster.json", 0o600); !bytes.Equal(config, boot.Config) {
		t.Errorf("the config is %s", config)
	}
}

func TestAFailureIsLoggedWithoutTheTokenAndTriedAgain(t *testing.T) {
	s := newSite(t)
	config, all := s.config(manager, DHCPOff), &strings.Builder{}
	config.Log = slog.New(slog.NewTextHandler(io.MultiWriter(all, s.log), nil))
	stop := s.serveWith(config, func(*Server) {})
	path := "media/" + token + ".iso"

	s.makeDue("token "+token, func(b *Boot) { b.Host, b.Config = "large", make([]byte, isoConfigSize) })
	s.expectStatus(path, "", http.StatusServiceUnavailable)
	s.log.Await("an ISO has room for 65536")
	s.makeDue("token "+token, func(b *Boot) {
		b.Files = append([]api.InstallerFile{{Name: api.InstallerShim, Digest: "sha256:gone"}}, b.Files...)
	})
	s.expectStatus(path, "", http.StatusServiceUnavailable)
	s.log.Await("no manager has sha256:gone")
	if names := s.cached(); len(names) != 1 {
		t.Errorf("the cache should have only the program: %v", names)
	}
	s.makeDue("token " + token)
	s.get(path)
	stop()
	if strings.Contains(all.String(), token) {
		t.Errorf("the log has the token:\n%s", all)
	}
}

func TestTheCacheKeepsWhatIsUsed(t *testing.T) {
	s := newSite(t)
	stop := s.serveWith(s.config(manager, DHCPOff), func(*Server) {})
	s.makeDue(dueMAC)
	s.makeDue("token " + token)
	s.get("media/" + token + ".iso")
	s.sh("cd %s; touch notes; touch -d '2 days ago' *; mkdir partial-1", s.cache)
	s.get(ownDir + "initramfs")
	stop()
	s.serve(DHCPOff)
	if names := s.cached(); len(names) != 2 || !strings.HasSuffix(names[0], ".cpio.zst") || filepath.Base(names[1]) != "notes" {
		t.Errorf("the cache should have the program, and the file that is not its own: %v", names)
	}
}
