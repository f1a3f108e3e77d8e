package etcdkv

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/pki"
)

func TestThePeersAuthorityIsReplacedAMemberAtATime(t *testing.T) {
	t.Parallel()
	members := []*Embedded{start(t, "a", t.TempDir(), nil)}
	members = append(members, start(t, "b", t.TempDir(), members[0]), start(t, "c", t.TempDir(), members[0]))
	expect(t, members[0], "a b c")
	old, fresh, removed := members[0].peers.authority, pki.NewAuthority("muster-store-2", time.Now()), members[0].peers.tls.Clone()

	for step, files := range []pki.Pair{
		{Certificate: old.Certificate + fresh.Certificate, Key: old.Key}, {Certificate: old.Certificate + fresh.Certificate, Key: fresh.Key}, fresh,
	} {
		for i, member := range members {
			config := member.config
			member.Close()
			_ = config.Peers.Close()
			put(t, members[(i+1)%len(members)], fmt.Sprint("step-", step, "-", i))
			must(0, errors.Join(
				os.WriteFile(filepath.Join(config.Dir, "peers.crt"), []byte(files.Certificate), 0o600),
				os.WriteFile(filepath.Join(config.Dir, "peers.key"), []byte(files.Key), 0o600)))
			config.Invitation, config.Peers = nil, must(net.Listen("tcp", config.Address))
			restarted := must(Start(t.Context(), config))
			t.Cleanup(func() { restarted.Close() })
			members[i] = restarted
			expect(t, restarted, "a b c")
		}
	}

	removed.RootCAs = members[0].peers.tls.RootCAs
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: removed, DisableKeepAlives: true}}
	if _, err := call[pulse](t.Context(), client, peerURL(members[0].config.Address)+pulsePath); err == nil {
		t.Error("the old authority's certificate still passes")
	}
	if _, _, err := signerAmong(pki.Pair{Certificate: old.Certificate, Key: fresh.Key}); err == nil || !strings.Contains(err.Error(), "for that key") {
		t.Errorf("a key without its certificate gave %v", err)
	}
}
