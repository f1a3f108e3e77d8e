package manager_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

func TestCertificatesOnAStreamAreOnlyThoseOfTheHostsClaim(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machines := s.AddHosts(2)
	s.CreateCluster("shop", 1, 1)
	s.AwaitReason("shop", api.ReasonReady)
	planeClaim, workerClaim := s.AwaitPhase("h1", api.HostClaimed).Status.Claim.UID, s.AwaitPhase("h2", api.HostClaimed).Status.Claim.UID
	machines["h2"].StopAgent()

	// ask is a stream of its own, on which the worker makes one request.
	ask := func(claim string, identity protocol.Identity) (signed *protocol.Signed) {
		s.Eventually("the manager answers", func() error {
			conn, response, err := (&websocket.Dialer{TLSClientConfig: credentialsOf(s, machines["h2"])}).Dial("wss://"+s.Address+protocol.StreamPath, nil)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			defer conn.Close()
			request := &protocol.CertificateRequest{Claim: claim, PublicKeys: map[protocol.Identity]string{identity: pki.NewKey().PublicPEM()}}
			err = errors.Join(conn.WriteJSON(protocol.Up{Hello: &protocol.Hello{Clock: time.Now()}}), conn.WriteJSON(protocol.Up{Sign: request}))
			for err == nil && signed == nil {
				var down protocol.Down
				err = conn.ReadJSON(&down)
				signed = down.Signed
			}
			return err
		})
		return signed
	}
	if kubelet, err := pki.ParseCertificate(ask(workerClaim, protocol.Kubelet).Certificates[protocol.Kubelet]); err != nil || kubelet.Subject.CommonName != "system:node:h2" {
		t.Errorf("the worker's own certificate is %+v, %v", kubelet, err)
	}
	for _, signed := range []*protocol.Signed{ask(workerClaim, protocol.StewardClient), ask(workerClaim, protocol.Etcd), ask(planeClaim, protocol.Kubelet)} {
		if len(signed.Certificates) > 0 || !strings.Contains(signed.Error, `host "h2"`) {
			t.Errorf("a request beyond the worker's claim got %+v", signed)
		}
	}
	s.Eventually("the audit log has the refusals", func() error {
		files, _ := filepath.Glob(filepath.Join(s.First.Dir, "audit", "*"))
		for _, file := range files {
			content, _ := os.ReadFile(file)
			for line := range strings.Lines(string(content)) {
				if strings.Contains(line, protocol.CertificatesPath) && strings.Contains(line, `"h2"`) && strings.Contains(line, `"code":403`) {
					return nil
				}
			}
		}
		return fmt.Errorf("none of %v has one", files)
	})
}
