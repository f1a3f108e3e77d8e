package etcd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/testenv"
)

// three starts a cluster of three members, and returns what stops each.
func (b *bench) three() (stops []func()) {
	stops = append(stops, b.start(1))
	for n, members := range []string{"h1", "h1 h2"} {
		host := fmt.Sprint("h", n+2)
		b.until(protocol.Orders{Step: 1, Join: host}, members+" "+host+"(learner)(down)", "")
		stops = append(stops, b.start(n+2))
		b.until(protocol.Orders{Step: 1, Join: host, Promote: true}, members+" "+host, "")
	}
	return stops
}

// tended is a steward whose upkeep never rests.
type tended struct {
	*steward
	t *testing.T
	// defragmented are the hosts, in the order in which that happened.
	defragmented []string
}

func (b *bench) tended() *tended {
	s := b.steward(protocol.Orders{})
	s.Upkeep = NewUpkeep(func() bool { return false })
	s.Upkeep.pace = pace{}
	return &tended{steward: s, t: b.t}
}

func (s *tended) round() protocol.EtcdSpace {
	began, found := time.Now(), s.survey(s.t.Context())
	s.Upkeep.tend(s.t.Context(), s.steward, found)
	for _, m := range found {
		if !s.Upkeep.defragmented[m.id].at.Before(began) {
			s.defragmented = append(s.defragmented, m.Host)
		}
	}
	if space := s.Upkeep.space(s.survey(s.t.Context())); space != nil {
		return *space
	}
	return protocol.EtcdSpace{}
}

func (s *tended) until(what string, met func(protocol.EtcdSpace) bool) {
	s.t.Helper()
	testenv.Eventually(s.t, what, func() error {
		if space := s.round(); !met(space) {
			return fmt.Errorf("it is %+v, after defragmenting %v", space, s.defragmented)
		}
		return nil
	})
}

func (s *tended) put(key string, size int) error {
	_, err := pb.NewKVClient(s.conns["h1"]).Put(s.t.Context(), &pb.PutRequest{Key: []byte(key), Value: make([]byte, size)})
	return err
}

func (s *tended) fill() {
	for range 2000 {
		if err := s.put(fmt.Sprint("junk/", rand.Text()), 64<<10); errors.Is(err, rpctypes.ErrGRPCNoSpace) {
			return
		}
	}
	s.t.Fatal("etcd does not fill up")
}

func (s *tended) deleteJunk() {
	must(pb.NewKVClient(s.conns["h1"]).DeleteRange(s.t.Context(), &pb.DeleteRangeRequest{Key: []byte("junk/"), RangeEnd: []byte("junk0")}))
}

func TestAnOnlyMemberIsGivenRoomOnceThereIsSome(t *testing.T) {
	b := newBench(t)
	b.quota = 8 << 20
	b.start(1)
	b.until(protocol.Orders{}, "h1", "")
	s := b.tended()
	// The first defragmentations pack the pages, and so make a little room.
	s.until("nothing is left to gain", func(protocol.EtcdSpace) bool {
		s.fill()
		s.round()
		s.round()
		return s.round().Alarm
	})

	t.Log("with nothing to gain, the alarm stays and the member is left alone")
	s.defragmented = nil
	for range 10 {
		if space := s.round(); !space.Alarm || space.Quota != b.quota {
			t.Fatalf("the space is %+v", space)
		}
	}
	if len(s.defragmented) > 0 {
		t.Fatalf("it has defragmented %v", s.defragmented)
	}

	t.Log("the members can still be changed")
	b.until(protocol.Orders{Step: 1, Join: "h2"}, "h1 h2(learner)(down)", "")
	b.until(protocol.Orders{Step: 2}, "h1", "")

	t.Log("what is deleted shows as free at once, and needs no blind try")
	s.Upkeep.pace.blind = time.Hour
	s.deleteJunk()
	s.until("the alarm is cleared", func(space protocol.EtcdSpace) bool { return !space.Alarm && space.Share() < 0.1 })
	must(0, s.put("probe", 1))
}

func TestThreeMembersAreTendedOneByOne(t *testing.T) {
	b := newBench(t)
	b.quota = 8 << 20
	stops := b.three()
	s := b.tended()
	says := func(words string) func(protocol.EtcdSpace) bool {
		return func(space protocol.EtcdSpace) bool { return space.Alarm && strings.Contains(space.Obstacle, words) }
	}
	s.fill()
	s.deleteJunk()

	t.Log("none is defragmented that the majority needs, or whose disk is short")
	stops[2]()
	s.until("it waits for h3", says("would lack a majority"))
	s.orders.ShortOfDisk = []string{"h1", "h2", "h3"}
	stops[2] = b.start(3)
	b.until(protocol.Orders{}, "h1 h2 h3", "")
	s.until("it waits for the disks", says("has no room for the copy"))
	if len(s.defragmented) > 0 {
		t.Fatalf("it has defragmented %v", s.defragmented)
	}

	s.orders.ShortOfDisk = nil
	leader := s.survey(t.Context()).leader().Host
	s.until("the alarm is cleared", func(space protocol.EtcdSpace) bool { return !space.Alarm })
	if s.survey(t.Context()).leader().Host == leader && (len(s.defragmented) != 3 || slices.Index(s.defragmented, leader) != 2) {
		t.Errorf("it has defragmented %v, and %s leads", s.defragmented, leader)
	}
	must(0, s.put("probe", 1))

	t.Log("history is compacted before the alarm")
	s.defragmented = nil
	for float64(s.survey(t.Context()).fullest().space.InUse) < compactAt*float64(b.quota) {
		must(0, s.put("churn", 128<<10))
		// This compacts nothing, and brings the figures up to date.
		must(0, s.compact(t.Context(), s.survey(t.Context()), 1))
	}
	s.until("there is room again", func(space protocol.EtcdSpace) bool {
		return s.put("churn", 64<<10) == nil && space.Share() < defragmentAt
	})

	t.Log("a member takes its data to another address")
	stops[2]()
	b.peers[2].Addresses = []netip.Prefix{netip.MustParsePrefix(spareAddress + "/8")}
	stops[2] = b.start(3)
	b.until(protocol.Orders{Step: 2}, "h1 h2 h3", "")
	if served, err := HasServed(t.Context(), b.node(3), b.security); !served {
		t.Errorf("h3 has not served: %v", err)
	}

	t.Log("the alarm CORRUPT stays until its member has left")
	s = b.tended()
	must(pb.NewMaintenanceClient(s.conns["h1"]).Alarm(t.Context(),
		&pb.AlarmRequest{Action: pb.AlarmRequest_ACTIVATE, Alarm: pb.AlarmType_CORRUPT, MemberID: s.survey(t.Context()).on("h3").id}))
	isCorrupt := func(ctx context.Context) bool {
		report := s.survey(ctx).report()
		return report.Corrupt && report.Members[len(report.Members)-1].Corrupt
	}
	s.until("h3 is named", func(protocol.EtcdSpace) bool { return isCorrupt(t.Context()) })
	node := b.node(1)
	node.Steward = &protocol.Steward{}
	if err := (Config{Node: node, TLS: b.security}).writeSnapshot(t.Context(), io.Discard); !strings.Contains(fmt.Sprint(err), "CORRUPT") {
		t.Errorf("a snapshot ends with %v", err)
	}
	b.until(protocol.Orders{Step: 3, Leave: "h3"}, "h1 h2", "")
	stops[2]()
	s = b.tended()
	s.until("it takes writes", func(protocol.EtcdSpace) bool { return s.put("probe", 1) == nil })
	b.until(protocol.Orders{Step: 4, Join: "h3"}, "h1 h2 h3(learner)(down)", "")
	if served, err := HasServed(t.Context(), b.node(3), b.security); served || err != nil {
		t.Errorf("the new member has served (%t), or that is unknown: %v", served, err)
	}
}

func TestAnOnlyMemberMovesAndThenGrows(t *testing.T) {
	b := newBench(t)
	stop := b.start(1)
	b.until(protocol.Orders{}, "h1", "")
	stop()
	b.peers[0].Addresses = []netip.Prefix{netip.MustParsePrefix(spareAddress + "/8")}
	b.start(1)
	b.until(protocol.Orders{Step: 1, Join: "h2"}, "h1 h2(learner)(down)", "")
	b.start(2)
	b.until(protocol.Orders{Step: 2, Join: "h2", Promote: true}, "h1 h2", "")
}

func TestAWarningEndsSoonAfterDeletions(t *testing.T) {
	u := NewUpkeep(nil)
	u.defragmented[0], u.marked, u.markedAt = defragmentation{at: time.Now().Add(-2 * time.Minute)}, 7, time.Now().Add(-2*time.Minute)
	m := &member{answers: true, space: protocol.EtcdSpace{Size: 75, InUse: 69, Quota: 100}}
	if revision := u.dueForCompaction(m, m, false); revision != 7 {
		t.Errorf("the deleted objects' history is kept from revision %d", revision)
	}
	for inUse, soon := range map[int64]bool{10: true, 60: false} {
		m.space.InUse = inUse
		if wanted, due := u.wantsDefragmenting(m, false); !wanted || due.Before(time.Now()) != soon {
			t.Errorf("with %d%% in use, defragmenting is wanted (%t) at %s", inUse, wanted, due)
		}
	}
}
