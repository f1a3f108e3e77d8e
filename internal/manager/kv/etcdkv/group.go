package etcdkv

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/muster/muster/internal/manager/kv"
)

// surveyed is a member as found just now.
type surveyed struct {
	kv.Server
	id, applied uint64
}

func (s surveyed) label() string { return cmp.Or(s.Name, s.Address) }

// survey asks every member how it is. A linearizable read comes first, so that the list misses no change.
func (m *Embedded) survey(ctx context.Context) ([]surveyed, error) {
	if _, err := m.Get(ctx, "site/probe"); err != nil {
		return nil, fmt.Errorf("the store has no majority: %w", err)
	}
	members := m.etcd.Server.Cluster().Members()
	servers := make([]surveyed, len(members))
	var asking sync.WaitGroup
	for i, member := range members {
		asking.Go(func() {
			s := surveyed{Server: kv.Server{Name: member.Name, Address: addressOf(member.PeerURLs), Votes: !member.IsLearner}, id: uint64(member.ID)}
			answer := pulseOf(m.etcd.Server)
			if answer.ID != s.id {
				answer = m.peers.ask(ctx, s.Address)
			}
			s.Healthy, s.applied = answer.ID == s.id && answer.Leader != 0, answer.Applied
			servers[i] = s
		})
	}
	asking.Wait()
	slices.SortFunc(servers, func(a, b surveyed) int { return cmp.Compare(a.label(), b.label()) })
	return servers, nil
}

// change runs one change to the group at a time across all members: two removals that are each safe may not be so together.
func (m *Embedded) change(ctx context.Context, do func(context.Context, []surveyed) error) error {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	session, err := concurrency.NewSession(m.client, concurrency.WithContext(ctx), concurrency.WithTTL(5))
	if err != nil {
		return fmt.Errorf("the store has no majority: %w", err)
	}
	defer session.Close()
	if err := concurrency.NewMutex(session, "/muster-group").Lock(ctx); err != nil {
		return fmt.Errorf("waiting for another change to the managers: %w", err)
	}
	servers, err := m.survey(ctx)
	if err != nil {
		return err
	}
	return do(ctx, servers)
}

// Members implements kv.Group.
func (m *Embedded) Members(ctx context.Context) ([]kv.Server, error) {
	servers, err := m.survey(ctx)
	return membersOf(servers), err
}

func membersOf(servers []surveyed) (members []kv.Server) {
	for _, s := range servers {
		members = append(members, s.Server)
	}
	return members
}

// Admit implements kv.Group. The newcomer is a learner, so the majority is untouched if it never starts.
func (m *Embedded) Admit(ctx context.Context, name, address string) (kv.Invitation, error) {
	invitation := kv.Invitation{Authority: m.peers.authority}
	err := m.change(ctx, func(ctx context.Context, servers []surveyed) error {
		var kept, replaced []surveyed
		for _, s := range servers {
			switch {
			case s.Name == name && s.id == uint64(m.etcd.Server.MemberID()):
				return kv.Refusef("the manager that was asked is itself called %s; give the new one another --name", name)
			case s.Name == name, s.Address == address && s.Name == "":
				replaced = append(replaced, s)
			case s.Address == address:
				return kv.Refusef("manager %[1]s has the address %[2]s; give the new one another --advertise, or first run `muster member remove %[1]s`", s.Name, address)
			default:
				kept = append(kept, s)
				invitation.Peers = append(invitation.Peers, s.Address)
			}
		}
		if len(kept) >= maxMembers {
			return kv.Refusef("the embedded store has its most of %d members; take out one of `muster member list`", maxMembers)
		}
		if err := keepsMajority(kept, name); err != nil {
			return err
		}
		for _, s := range replaced {
			if err := m.remove(ctx, s, kept); err != nil {
				return err
			}
		}
		_, err := m.client.MemberAddAsLearner(ctx, []string{peerURL(address)})
		return err
	})
	return invitation, err
}

// Remove implements kv.Group.
func (m *Embedded) Remove(ctx context.Context, name string) (left []kv.Server, err error) {
	// A member that takes itself out stops before it hears that it has succeeded.
	if (name == m.config.Name || name == m.config.Address) && len(m.otherVoters()) > 0 {
		return m.peers.remove(ctx, m.otherVoters(), name)
	}
	err = m.change(ctx, func(ctx context.Context, servers []surveyed) error {
		i := slices.IndexFunc(servers, func(s surveyed) bool { return s.Name == name || s.Address == name })
		if i < 0 {
			return &kv.Refusal{NotFound: true, Reason: fmt.Sprintf("the store has no member %.80q; it has %s", name, labels(servers))}
		}
		kept := slices.Delete(slices.Clone(servers), i, i+1)
		if err := keepsMajority(kept, name); err != nil {
			return err
		}
		left = membersOf(kept)
		return m.remove(ctx, servers[i], kept)
	})
	return left, err
}

func (m *Embedded) remove(ctx context.Context, leaving surveyed, kept []surveyed) error {
	server := m.etcd.Server
	// Handing the leadership on first spares the others an election.
	if leaving.id == server.Lead() {
		heir := kept[slices.IndexFunc(kept, func(s surveyed) bool { return s.Votes && s.Healthy })]
		if err := server.MoveLeader(ctx, leaving.id, heir.id); err != nil {
			return fmt.Errorf("moving the store's leadership from %s to %s: %w", leaving.label(), heir.label(), err)
		}
	}
	_, err := m.client.MemberRemove(ctx, leaving.id)
	if err == nil {
		m.config.Log.Info("removed a member from the store", "member", leaving.label())
	}
	return err
}

func keepsMajority(kept []surveyed, without string) error {
	voters := slices.DeleteFunc(slices.Clone(kept), func(s surveyed) bool { return !s.Votes })
	failing := slices.DeleteFunc(slices.Clone(voters), func(s surveyed) bool { return s.Healthy })
	switch healthy := len(voters) - len(failing); {
	case len(voters) == 0:
		return kv.Refusef("%s is the store's only voting member; it can go once two more managers have joined", without)
	case healthy <= len(voters)/2:
		return kv.Refusef("without %s only %d of %d voting members would answer, which is no majority; first bring back or remove %s",
			without, healthy, len(voters), labels(failing))
	}
	return nil
}

func labels(servers []surveyed) string {
	var all []string
	for _, s := range servers {
		all = append(all, s.label())
	}
	return strings.Join(all, ", ")
}

func (m *Embedded) otherVoters() (addresses []string) {
	for _, member := range m.etcd.Server.Cluster().Members() {
		if !member.IsLearner && member.ID != m.etcd.Server.MemberID() {
			addresses = append(addresses, addressOf(member.PeerURLs))
		}
	}
	return addresses
}
