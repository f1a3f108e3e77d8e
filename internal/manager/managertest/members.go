package managertest

import (
	"fmt"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/keyring"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// Records returns the store as it stands, read past every manager.
func (s *Site) Records() *store.Snapshot {
	s.T.Helper()
	records := s.openStore()
	defer records.Close()
	return records.Snapshot()
}

// SetFrozen freezes the site as a restore does, or resumes it.
func (s *Site) SetFrozen(frozen bool) {
	s.T.Helper()
	records := s.openStore()
	defer records.Close()
	s.Must(records.Update(s.T.Context(), func(tx *store.Tx) error {
		return record.Restores.Put(tx, &record.Restore{ObjectMeta: metav1.ObjectMeta{Name: record.SiteName}, Frozen: frozen})
	}))
}

func (s *Site) openStore() *store.Store {
	s.T.Helper()
	key, err := keyring.Read(filepath.Join(s.First.Dir, keyFile))
	s.Must(err)
	records, err := store.Open(s.T.Context(), s.Backend.Client(), store.Options{Kinds: record.Kinds(), Key: key})
	s.Must(err)
	return records
}

// AwaitMembers waits until the Members are as written, like "m1*:2 m2:1": a star for the leader, and how many clusters each has.
func (s *Site) AwaitMembers(want string) {
	s.T.Helper()
	s.Eventually("the members are "+want, func() error {
		var members []string
		for member := range record.Members.All(s.Records()) {
			star := map[bool]string{true: "*"}[member.Status.Leader]
			members = append(members, fmt.Sprintf("%s%s:%d", member.Name, star, len(member.Status.Clusters)))
		}
		if got := strings.Join(members, " "); got != want {
			return fmt.Errorf("they are %s", got)
		}
		return nil
	})
}

// AwaitLink waits until a host's agent is connected to this manager.
func (m *Manager) AwaitLink(host string) {
	m.site.T.Helper()
	m.site.Eventually(host+" is connected to "+m.Name, func() error {
		if link := record.Links.Get(m.site.Records(), host); link == nil || link.Manager != m.Name {
			return fmt.Errorf("its link is %+v", link)
		}
		_, err := m.CheckHost(m.site.T.Context(), host)
		return err
	})
}
