package balancer

import (
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/testenv"
)

func TestClientsConnectAgainAfterARenewal(t *testing.T) {
	backend := newServer(t, "a", http.StatusOK)
	s := start(t, quick, backend)
	kept := s.connect().expect(t, "a")

	s.RenewalsFile = filepath.Join(t.TempDir(), "renewals")
	must(t, s.Write(s.path))
	testenv.Until(t, "the balancer acts on a renewal", func() bool {
		must(t, durable.Write(s.RenewalsFile, []byte(time.Now().String()), 0o600))
		return kept.ask() != "a"
	})
	testenv.Until(t, "a new connection is served", func() bool { return s.connect().ask() == "a" })
}
