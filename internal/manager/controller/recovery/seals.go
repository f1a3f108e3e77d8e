package recovery

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/backup/escrow"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

const (
	// mostAsked is more than a control plane has hosts.
	mostAsked  = 12
	askTimeout = 30 * time.Second
	// takenBack annotates an allocation with the epoch in which it was taken back, and the revision of that seal.
	takenBack = "muster.dev/taken-back"
)

// isFromLostTime reports whether a seal was made after the backup, by a store that is no more.
func isFromLostTime(view store.View, stamp protocol.EscrowStamp) bool {
	restore := record.Restores.Get(view, record.SiteName)
	return restore != nil && stamp.Revision > restore.BackupRevision && stamp.Epoch != backup.SeriesOf(view).Epoch
}

// supersedes reports whether a seal is later than all that the store has of its cluster. Once no host that the backup had in
// a cluster is unverified, the cluster may have moved on, and a host that returns must not take it back in time.
func supersedes(view store.View, uid string, stamp protocol.EscrowStamp) bool {
	allocation := record.Allocations.Get(view, uid)
	if !isFromLostTime(view, stamp) || allocation == nil {
		return isFromLostTime(view, stamp)
	}
	if taken, ok := strings.CutPrefix(allocation.Annotations[takenBack], backup.SeriesOf(view).Epoch+" "); ok {
		if revision, _ := strconv.ParseUint(taken, 10, 64); stamp.Revision <= revision {
			return false
		}
	}
	cluster := record.ClusterOf(view, allocation)
	return cluster != nil && cluster.DeletionTimestamp == nil &&
		slices.ContainsFunc(slices.Collect(record.UnverifiedOf(view, uid)), func(unverified *record.UnverifiedHost) bool { return unverified.Expected == uid })
}

// keepers returns the hosts that say they have a seal which supersedes the store's records of a cluster, the latest first.
func keepers(view store.View, uid string) (hosts []*record.UnverifiedHost) {
	for unverified := range record.UnverifiedOf(view, uid) {
		if held := unverified.Holding; held != nil && held.ClusterUID == uid && held.Escrow.Revision != 0 && supersedes(view, uid, held.Escrow) {
			hosts = append(hosts, unverified)
		}
	}
	slices.SortStableFunc(hosts, func(a, b *record.UnverifiedHost) int {
		return cmp.Compare(b.Holding.Escrow.Revision, a.Holding.Escrow.Revision)
	})
	return hosts[:min(len(hosts), mostAsked)]
}

// latestSeal asks a cluster's hosts. It returns nil if none has one that opens, unless that may only be for lack of an answer.
func (s *Routes) latestSeal(ctx context.Context, view store.View, uid string) (latest *escrow.Contents, err error) {
	patience, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	hosts := keepers(view, uid)
	seals, failures := make([]*escrow.Contents, len(hosts)), make([]error, len(hosts))
	var asking sync.WaitGroup
	for i, host := range hosts {
		asking.Go(func() { seals[i], failures[i] = s.askForSeal(patience, view, host.Name, uid) })
	}
	asking.Wait()
	for i, seal := range seals {
		if failures[i] == nil || errors.Is(failures[i], escrow.ErrForeign) {
			if err := s.takeBackRevokedKeys(ctx, hosts[i].Name, seal); err != nil {
				return nil, err
			}
		}
		switch {
		case failures[i] != nil && !errors.Is(failures[i], escrow.ErrForeign):
			err = route.Errorf(http.StatusConflict, "the sealed keys on %s cannot be had: %v", hosts[i].Name, failures[i])
		case failures[i] == nil && supersedes(view, uid, seal.EscrowStamp) && (latest == nil || seal.Revision > latest.Revision):
			latest = seal
		}
	}
	if latest != nil {
		return latest, nil
	}
	return nil, err
}

func (s *Routes) askForSeal(ctx context.Context, view store.View, host, uid string) (*escrow.Contents, error) {
	sealed, err := escrow.Fetch(ctx, s.Call, host)
	if err != nil {
		return nil, err
	}
	return escrow.Open(view, s.Store.Keys(), uid, sealed)
}

// Present enrols a cluster's hosts on the word of its seal, when the host that has it was itself enrolled after the backup and so has no stream.
// Only a host that called during the freeze may: any other that is not enrolled may have been written off since.
func (s *Routes) Present(w http.ResponseWriter, r *http.Request) {
	caller := auth.CallerOf(r.Context())
	view, err := s.Store.Sync(r.Context())
	if err != nil {
		route.Fail(w, err)
		return
	}
	refusal := route.Errorf(http.StatusForbidden, "the site takes no sealed keys from this caller; see `muster restore review`")
	if unverified := record.UnverifiedHosts.Get(view, caller.Name); caller.Role != api.RoleAgent || unverified == nil || !unverified.Stranger {
		route.Fail(w, refusal)
		return
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(askTimeout))
	var offered protocol.Escrow
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 3*protocol.MaxEscrowBytes/2)).Decode(&offered); err != nil {
		route.Fail(w, route.Errorf(http.StatusBadRequest, "that is no escrow: %v", err))
		return
	}
	seal, err := escrow.Open(view, s.Store.Keys(), offered.ClusterUID, offered.Sealed)
	namesCaller := func(host escrow.Host) bool {
		return host.Identity.Name == caller.Name && host.Identity.Key == pki.Fingerprint(r.TLS.PeerCertificates[0]) && joinedInLostTime(view, host)
	}
	if err != nil || !isFromLostTime(view, seal.EscrowStamp) || !slices.ContainsFunc(seal.Hosts, namesCaller) {
		route.Fail(w, refusal)
		return
	}
	if err := s.enrol(r.Context(), seal); err != nil {
		route.Fail(w, err)
		return
	}
	fmt.Fprintln(w, "{}")
}

// noteMissingKeys says so where a cluster's seals are under a key that has replaced the ones which the site was restored with.
func (s *Routes) noteMissingKeys(view store.View, differences []api.Difference) []api.Difference {
	keys := s.Store.Keys()
	for _, uid := range unverifiedClusters(view) {
		hosts := keepers(view, uid)
		if len(hosts) == 0 || hosts[0].Holding.Escrow.Key == "" || keys.Find(hosts[0].Holding.Escrow.Key) != nil {
			continue
		}
		for i, d := range differences {
			if d.Name == hosts[0].Holding.Cluster {
				differences[i].Found = append(d.Found, fmt.Sprintf("its seal is under the encryption key %.12q, which this manager lacks", hosts[0].Holding.Escrow.Key))
				differences[i].Next = "First give every manager the key file as the site had it last; no restart is needed. " +
					"After the restore run `muster rotate encryption-key`, since the site is back on an earlier key. " + d.Next
			}
		}
	}
	return differences
}
