package roster_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestOneStreamFollowsTheMembersAndTheStore(t *testing.T) {
	s := managertest.NewSite(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+s.Address+protocol.ManagersPath, nil)
	s.Must(err)
	response, err := (&http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}).RoundTrip(request)
	s.Must(err)
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	// await reads until the roster is as wanted, and has been confirmed by a beat.
	await := func(ready bool, members ...string) {
		t.Helper()
		slices.Sort(members)
		var roster protocol.Roster
		for lines.Scan() {
			if len(lines.Bytes()) > 0 {
				s.Must(json.Unmarshal(lines.Bytes(), &roster))
			} else if roster.Ready == ready && slices.Equal(roster.Members, members) {
				return
			}
		}
		t.Fatalf("wanted ready=%t and %v; the stream ended at %+v: %v", ready, members, roster, lines.Err())
	}

	await(true, s.Address)
	second := s.AddManager("m2")
	await(true, s.Address, second.Address)
	second.Kill()
	await(true, s.Address)
	s.First.Backend.Freeze()
	await(false, s.Address)
	s.First.Backend.Heal()
	await(true, s.Address)
}
