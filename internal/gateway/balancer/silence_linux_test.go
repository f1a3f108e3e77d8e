package balancer

import (
	"fmt"
	"net"
	"os/exec"
	"testing"

	"github.com/muster/muster/internal/testenv"
)

func TestASilentBackendLosesItsClientsEvenIfItIsTheLast(t *testing.T) {
	testenv.NeedRoot(t)
	nft := testenv.Tool(t, "nft")
	only := newServer(t, "only", 200)
	s := start(t, standardTiming, only)
	watcher := s.connect().expect(t, "only")

	powerCut := fmt.Sprintf("table inet cut { chain in { type filter hook input priority 0; tcp dport %d drop; }; }", only.Listener.Addr().(*net.TCPAddr).Port)
	must(t, exec.Command(nft, powerCut).Run())
	defer func() { must(t, exec.Command(nft, "delete table inet cut").Run()) }()
	watcher.expectClosed(t)
	s.log.Await("backend is silent")
}
