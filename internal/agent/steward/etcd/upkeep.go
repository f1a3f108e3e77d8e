package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/status"

	"github.com/muster/muster/internal/protocol"
)

// Shares of a member's quota.
const (
	// From defragmentAt, a member is defragmented if that gains leastGain.
	defragmentAt = 0.6
	leastGain    = 0.1
	// From compactAt, which is also the warning, the API server's own compaction is not waited for.
	compactAt = protocol.EtcdWarningShare
	// Below roomAt a member has room.
	roomAt = 0.9
	// reportStep is by how much a figure must move to be reported again.
	reportStep = 0.02
)

const upkeepTimeout = 10 * time.Minute

// pace is how long upkeep lets etcd rest.
type pace struct {
	// history is what a compaction leaves, and underAlarm the time between two that leave none.
	history, underAlarm time.Duration
	// These are between two defragmentations of a member: with room, after much was deleted, without room, and without a gain in sight.
	routine, emptied, urgent, blind time.Duration
}

var usualPace = pace{
	history: time.Minute, underAlarm: 10 * time.Second,
	routine: time.Hour, emptied: time.Minute, urgent: 20 * time.Second, blind: 5 * time.Minute,
}

// Upkeep makes room in etcd, and clears the alarms whose cause has gone. It writes no key, which a full etcd would refuse.
// One serves all the Runs of a steward, one after another.
type Upkeep struct {
	pace pace
	// isShortOfDisk asks this host's own disk, for which the orders may be out of date.
	isShortOfDisk func() bool

	// compacted is the revision that the last compaction began the history at, and marked the one that was current at markedAt.
	compacted, marked int64
	markedAt          time.Time
	// defragmented is by member.
	defragmented map[uint64]defragmentation

	mu   sync.Mutex
	said *protocol.EtcdSpace
	// busy is the member that was last told to defragment, until it is known to have finished. It does so whoever waits for it.
	busy      *member
	busySince time.Time
	calling   bool
	obstacle  string
}

type defragmentation struct {
	at time.Time
	// compacted is Upkeep's at that time. Until it changes, another try gains nothing.
	compacted int64
	failure   error
}

// NewUpkeep takes the question whether this host's disk lacks the room for a copy of its member's file.
func NewUpkeep(isShortOfDisk func() bool) *Upkeep {
	return &Upkeep{pace: usualPace, isShortOfDisk: isShortOfDisk, defragmented: map[uint64]defragmentation{}}
}

// space returns what to report. What was last known stands while no member answers.
func (u *Upkeep) space(found members) *protocol.EtcdSpace {
	u.mu.Lock()
	defer u.mu.Unlock()
	if busy := u.busy; busy != nil && !u.calling {
		if now := found.withID(busy.id); now != nil && now.answers || now == nil && found != nil || time.Since(u.busySince) > upkeepTimeout {
			u.busy = nil
		}
	}
	fullest := found.fullest()
	if fullest == nil && u.said == nil {
		return nil
	}
	next := *cmp.Or(u.said, &protocol.EtcdSpace{})
	if fullest != nil {
		now := fullest.space
		now.Alarm = found.hasAlarm(pb.AlarmType_NOSPACE)
		if u.said == nil || isNews(next, now) {
			next = now
		}
	}
	if next.Defragmenting, next.Obstacle = "", u.obstacle; u.busy != nil {
		next.Defragmenting = u.busy.Host
	}
	u.said = &next
	return u.said
}

func isNews(said, now protocol.EtcdSpace) bool {
	moved := func(a, b int64) bool { return now.Quota > 0 && float64(max(a-b, b-a)) >= reportStep*float64(now.Quota) }
	return said.Quota != now.Quota || said.Alarm != now.Alarm || moved(said.Size, now.Size) || moved(said.InUse, now.InUse) ||
		(said.Share() >= protocol.EtcdWarningShare) != (now.Share() >= protocol.EtcdWarningShare)
}

// tend takes one step, and notes what keeps it from the next.
func (u *Upkeep) tend(ctx context.Context, s *steward, found members) {
	step, cancel := context.WithTimeout(ctx, upkeepTimeout)
	defer cancel()
	err := u.step(step, s, found)
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.obstacle = ""; err != nil && ctx.Err() == nil {
		u.obstacle = err.Error()
	}
}

func (u *Upkeep) step(ctx context.Context, s *steward, found members) error {
	leader, fullest := found.leader(), found.fullest()
	if leader == nil || fullest == nil {
		return nil
	}
	full := found.hasAlarm(pb.AlarmType_NOSPACE)
	if !full && fullest.space.Share() < defragmentAt && len(leader.alarms) == 0 {
		return nil
	}
	if s.orders.Paused {
		return errors.New("the cluster is paused")
	}
	for _, alarm := range leader.alarms {
		hasRoom := alarm.GetAlarm() == pb.AlarmType_NOSPACE && fullest.space.Share() < roomAt
		// An alarm that names no member says only that the members disagree.
		hasLeft := alarm.GetAlarm() == pb.AlarmType_CORRUPT && alarm.GetMemberID() != 0 && found.withID(alarm.GetMemberID()) == nil
		if hasRoom || hasLeft {
			return s.disarm(ctx, leader, alarm)
		}
	}
	if found.hasAlarm(pb.AlarmType_CORRUPT) {
		return nil
	}
	if revision := u.dueForCompaction(leader, fullest, full); revision > 0 {
		if err := s.compact(ctx, found, revision); err != nil {
			return fmt.Errorf("compacting fails: %w", err)
		}
		if revision > u.compacted {
			// The next survey shows what that has freed.
			u.compacted = revision
			return nil
		}
	}
	next, err := u.nextToDefragment(s, found, full)
	if next == nil {
		return err
	}
	return u.defragment(ctx, s, next)
}

func (s *steward) disarm(ctx context.Context, leader *member, alarm *pb.AlarmMember) error {
	ctx, cancel := context.WithTimeout(ctx, changeTimeout)
	defer cancel()
	_, err := pb.NewMaintenanceClient(s.conns[leader.Host]).Alarm(ctx,
		&pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, MemberID: alarm.GetMemberID(), Alarm: alarm.GetAlarm()})
	if err != nil {
		return fmt.Errorf("clearing the alarm fails: %s", status.Convert(err).Message())
	}
	return nil
}

// dueForCompaction returns the revision to keep the history from, or 0. An API server cannot compact under the alarm, since it notes that in a key.
func (u *Upkeep) dueForCompaction(leader, fullest *member, full bool) (revision int64) {
	switch rested := time.Since(u.markedAt); {
	case full && rested >= u.pace.underAlarm:
		revision = leader.revision
	case !full && rested >= u.pace.history && fullest.space.Share() >= compactAt && !isHalfFree(fullest.space):
		revision = u.marked
	default:
		return 0
	}
	u.marked, u.markedAt = leader.revision, time.Now()
	return revision
}

// compact returns once each member has freed its pages. A member counts those as free only two commits later, and
// under the alarm nothing is committed. Asking for the same compaction again makes it commit.
func (s *steward) compact(ctx context.Context, found members, revision int64) error {
	const commits = 3
	_, voters := found.votersBut(nil)
	for _, m := range voters {
		for range commits {
			_, err := pb.NewKVClient(s.conns[m.Host]).Compact(ctx, &pb.CompactionRequest{Revision: revision, Physical: true})
			if err != nil && !errors.Is(err, rpctypes.ErrGRPCCompacted) {
				return errors.New(status.Convert(err).Message())
			}
		}
	}
	return nil
}

// nextToDefragment returns nil with what stands in the way, if any member is due. The leader comes last.
func (u *Upkeep) nextToDefragment(s *steward, found members, full bool) (next *member, obstacle error) {
	u.mu.Lock()
	busy := u.busy
	u.mu.Unlock()
	followers, _ := found.votersBut(found.leader())
	for _, m := range append(followers, found.leader()) {
		wanted, due := u.wantsDefragmenting(m, full)
		rest, answering := found.votersBut(m)
		switch {
		case !wanted || busy != nil:
		case slices.Contains(s.orders.ShortOfDisk, m.Host), m.Host == s.Node.Self.Name && u.isShortOfDisk():
			obstacle = cmp.Or(obstacle, fmt.Errorf("the disk of %s has no room for the copy that defragmenting makes", m.Host))
		case len(rest) > 0 && 2*len(answering) <= len(rest)+1:
			obstacle = cmp.Or(obstacle, fmt.Errorf("etcd would lack a majority while %s is defragmented, so the other members must be healthy first", m.Host))
		case time.Now().Before(due):
			obstacle = cmp.Or(obstacle, u.defragmented[m.id].failure, fmt.Errorf("%s was defragmented lately, and rests until %s", m.Host, due.UTC().Format(time.RFC3339)))
		case s.isBeingRead.Load():
			// A member would answer nothing until the snapshot is over.
			return nil, errors.New("defragmenting waits for snapshot " + s.orders.Snapshot)
		case !full && s.isChanging():
			return nil, errors.New("defragmenting waits for the change to the control plane")
		default:
			return m, nil
		}
	}
	return nil, obstacle
}

// wantsDefragmenting goes by the free pages. Pages that are half empty count as in use, so a full member is also tried once after each compaction.
func (u *Upkeep) wantsDefragmenting(m *member, full bool) (wanted bool, due time.Time) {
	last, tried := u.defragmented[m.id]
	quota, rest := float64(m.space.Quota), u.pace.urgent
	switch share := m.space.Share(); {
	case !m.answers || share < defragmentAt:
	case full && share >= roomAt:
		if wanted = !tried || last.compacted != u.compacted || last.failure != nil; float64(m.space.InUse) >= roomAt*quota {
			rest = u.pace.blind
		}
	default:
		wanted = float64(m.space.Size-m.space.InUse) >= leastGain*quota
		switch {
		case share >= roomAt:
		// A warning must not outlast the deletions that it asks for.
		case share >= protocol.EtcdWarningShare && isHalfFree(m.space):
			rest = u.pace.emptied
		default:
			rest = u.pace.routine
		}
	}
	if last.failure != nil {
		rest = max(rest, u.pace.blind)
	}
	return wanted, last.at.Add(rest)
}

func isHalfFree(space protocol.EtcdSpace) bool { return 2*space.InUse <= space.Size }

// isChanging reports whether a member is about to join, leave or restart.
func (s *steward) isChanging() bool {
	return s.orders.Join != "" || s.orders.Leave != "" || slices.ContainsFunc(s.orders.Cordoned, func(host string) bool { return s.conns[host] != nil })
}

func (u *Upkeep) defragment(ctx context.Context, s *steward, m *member) error {
	u.mu.Lock()
	u.busy, u.busySince, u.calling = m, time.Now(), true
	u.mu.Unlock()
	_, err := pb.NewMaintenanceClient(s.conns[m.Host]).Defragment(ctx, &pb.DefragmentRequest{})
	done := defragmentation{at: time.Now(), compacted: u.compacted}
	if err != nil && ctx.Err() == nil {
		done.failure = fmt.Errorf("defragmenting %s fails: %s", m.Host, status.Convert(err).Message())
	}
	u.defragmented[m.id] = done
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.calling = false; ctx.Err() == nil {
		u.busy = nil
	}
	return done.failure
}
