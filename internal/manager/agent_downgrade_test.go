package manager_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

func TestAnAgentThatCanNoLongerRenewIsWarnedOf(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	m := s.NewMachine("h1")
	s.Must(join(t, m, "h1", s.Token))
	conn, response, err := (&websocket.Dialer{TLSClientConfig: credentialsOf(s, m)}).Dial("wss://"+s.Address+protocol.StreamPath, nil)
	s.Must(err)
	defer response.Body.Close()
	s.Must(conn.WriteJSON(protocol.Up{Hello: &protocol.Hello{Clock: time.Now()}}))
	expires := pki.ParseBundle(keyHeldBy(s, m).Certificate)[0].NotAfter.UTC().Format(time.RFC3339)
	s.Eventually("the host has a warning", func() error {
		view := s.Records()
		for event := range record.Events.All(view) {
			if strings.Contains(event.Message, expires) && strings.Contains(event.Message, "muster upgrade agents") && !record.Identities.Get(view, "h1").Renews {
				return nil
			}
		}
		return errors.New("it has none")
	})
	s.Must(conn.Close())
	m.Start()
	s.Eventually("the upgraded agent is known to renew", func() error {
		if !record.Identities.Get(s.Records(), "h1").Renews {
			return errors.New("it is not")
		}
		return nil
	})
}
