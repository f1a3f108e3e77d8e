package netboot

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/testenv"
)

// withOnePlace also has so little room in sockets that a client which does not read stalls the server.
func withOnePlace(t *testing.T, stall time.Duration) *site {
	s := newSite(t)
	const buffers = "/proc/sys/net/ipv4/tcp_wmem"
	before := s.sh("cat %[1]s; echo 4096 16384 262144 >%[1]s", buffers)
	t.Cleanup(func() { s.check(os.WriteFile(buffers, []byte(before), 0)) })
	s.serveWith(s.config(manager, DHCPOff), func(server *Server) { server.transfers = &transfers{places: semaphore.NewWeighted(1), stall: stall} })
	s.makeDue(dueMAC)
	return s
}

func (s *site) askForKernel() net.Conn {
	conn, err := net.Dial("tcp", manager.String())
	s.check(err)
	s.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprintf(conn, "GET /%skernel HTTP/1.1\r\nHost: muster\r\n\r\n", ownDir)
	s.check(err)
	return conn
}

func answered(conn net.Conn, within time.Duration) error {
	_ = conn.SetReadDeadline(time.Now().Add(within))
	_, err := bufio.NewReader(conn).ReadString('\n')
	return err
}

func TestLargeTransfersWaitInLineAndSmallOnesDoNot(t *testing.T) {
	s := withOnePlace(t, time.Hour)
	first := s.askForKernel()
	s.check(answered(first, patience))
	givesUp, waits := s.askForKernel(), s.askForKernel()
	testenv.Until(t, "all have asked", func() bool { return s.source.open.Load() == 3 })

	s.get(ownDir + "grubx64.efi")
	s.expectStatus(ownDir+"kernel", "0-65535", http.StatusPartialContent)
	if err := answered(waits, 100*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("a second large transfer did not wait: %v", err)
	}
	s.check(givesUp.Close())
	testenv.Until(t, "the one that gave up has left the line", func() bool { return s.source.open.Load() == 2 })
	s.check(first.Close())
	s.check(answered(waits, patience))
}

func TestAStalledClientLosesItsPlace(t *testing.T) {
	s := withOnePlace(t, 300*time.Millisecond)
	s.check(answered(s.askForKernel(), patience))
	s.check(answered(s.askForKernel(), patience))
}

func TestAllWhoWaitAreServed(t *testing.T) {
	s := withOnePlace(t, time.Hour)
	kernel := s.file(api.InstallerKernel)
	var wg sync.WaitGroup
	for i := range 8 {
		mac := fmt.Sprintf("52:54:00:00:01:%02x", i)
		boot := s.makeDue(mac)
		wg.Go(func() {
			if !bytes.Equal(s.get(mac+"/kernel"), kernel) || !bytes.Contains(s.get(mac+"/initramfs"), boot.Config) {
				t.Errorf("%s has not got its own files", mac)
			}
		})
	}
	wg.Wait()
	if names := s.cached(); len(names) != 1 {
		t.Errorf("the cache should have only the program: %v", names)
	}
}
