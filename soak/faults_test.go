//go:build linux

package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/pki"
)

// step is a fault or a tenant's request, with every choice made.
type step struct {
	// after is the time since the lane's last step ended.
	after        time.Duration
	kind, detail string
	// take calls began if, and as soon as, the step has an effect. It undoes a fault before it returns.
	take func(ctx context.Context, s *site, began func())
}

// lane draws steps, which are taken one after another. It sees nothing of the site, so a seed always gives the same ones.
type lane func(random *rand.Rand) step

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return (least + time.Duration(random.Int64N(int64(most-least)))).Round(time.Millisecond)
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// fault is a kind of outage.
type fault struct {
	kind  string
	cause func(ctx context.Context, s *site, target int) (cure func())
}

func (f fault) step(after time.Duration, name string, target int, lasts time.Duration) step {
	return step{after, f.kind, fmt.Sprint(name, " for ", lasts), func(ctx context.Context, s *site, began func()) {
		defer f.cause(ctx, s, target)()
		began()
		sleep(ctx, lasts)
	}}
}

func onMachine(kind string, cause func(*machine)) fault {
	return fault{kind, func(_ context.Context, s *site, target int) func() {
		m := s.machines[target]
		cause(m)
		return func() {
			m.boot()
			m.connect(true, true)
		}
	}}
}

var hostFaults = []fault{
	onMachine("agent killed", func(m *machine) { m.kill(false) }),
	onMachine("agent paused", func(m *machine) { m.connect(false, true) }),
	onMachine("host without power", func(m *machine) { m.kill(true) }),
	onMachine("host cut off", func(m *machine) { m.connect(false, false) }),
}

// hostLane breaks every so-manyth host, and more often the first ones, which placement prefers.
func hostLane(first, lanes, hosts int) lane {
	return func(random *rand.Rand) step {
		target, lasts := first+lanes*min(random.IntN(hosts/lanes), random.IntN(hosts/lanes)), between(random, 0, time.Second)
		if random.IntN(5) == 0 {
			lasts = between(random, 2*time.Second, 6*time.Second) // long enough to be declared dead, and often to be repaired
		}
		return pick(random, hostFaults...).step(between(random, 0, 600*time.Millisecond), fmt.Sprintf("h%02d", target+1), target, lasts)
	}
}

// atCommit strikes a manager just before or after its next commit, or anyway if it has none to make.
func atCommit(kind string, after bool, cause, cure func(*managerServer)) fault {
	return fault{kind, func(ctx context.Context, s *site, target int) func() {
		m := s.managers[target]
		ctx, struck := context.WithCancel(ctx)
		strike := sync.OnceFunc(func() {
			cause(m)
			struck()
		})
		trap, slot := func([]string) { strike() }, &m.before
		if after {
			slot = &m.after
		}
		slot.Store(&trap)
		sleep(ctx, 500*time.Millisecond)
		slot.Store(nil)
		strike()
		return func() { cure(m) }
	}}
}

var managerFaults = []fault{
	atCommit("manager killed", false, (*managerServer).Kill, (*managerServer).Start),
	atCommit("manager killed", true, (*managerServer).Kill, (*managerServer).Start),
	atCommit("manager paused", false, (*managerServer).Freeze, (*managerServer).Thaw),
	atCommit("manager paused", true, (*managerServer).Freeze, (*managerServer).Thaw),
	{"manager cut off", func(_ context.Context, s *site, target int) func() {
		return s.network.cut(s.managers[target].place, true)
	}},
	{"manager cut off from its store", func(_ context.Context, s *site, target int) func() {
		return s.network.cut(s.managers[target].place, false)
	}},
}

// managerLane has about every third fault outlast the manager's lease, unless that takes long.
func managerLane(lease time.Duration) lane {
	return func(random *rand.Rand) step {
		target, lasts := random.IntN(3), between(random, 0, 1500*time.Millisecond)
		if random.IntN(2+int(lease/(2*time.Second))) == 0 {
			lasts += lease + time.Second
		}
		after, name := between(random, 500*time.Millisecond, 2500*time.Millisecond), fmt.Sprint("m", target+1)
		if random.IntN(4) == 0 {
			return clockJump(after, target, pick[time.Duration](random, 1, -1)*pick(random, 10*time.Minute, 3*time.Hour, 2*pki.Year), lasts+time.Second)
		}
		return pick(random, managerFaults...).step(after, name, target, lasts)
	}
}

func clockJump(after time.Duration, target int, by, lasts time.Duration) step {
	return step{after, "manager's clock jumped", fmt.Sprint("m", target+1, " by ", by, " for ", lasts), func(ctx context.Context, s *site, began func()) {
		// A manager believes the clock that it starts with, or has alone.
		if m := s.managers[target]; m.isAtWork(ctx) && m.setClock(by) {
			defer m.setClock(0)
			began()
			sleep(ctx, lasts)
		}
	}}
}

func (m *managerServer) isAtWork(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	members, err := m.Members().List(ctx, metav1.ListOptions{})
	return err == nil && len(members.Items) > 1
}

var memberFaults = []fault{
	{"store member killed", func(_ context.Context, s *site, target int) func() {
		s.members[target].Kill()
		return s.members[target].Start
	}},
	{"store member paused", func(_ context.Context, s *site, target int) func() {
		s.members[target].Freeze()
		return s.members[target].Thaw
	}},
	{"store member cut off", func(_ context.Context, s *site, target int) func() {
		return s.network.cut(s.network.places[len(s.managers)+target], true)
	}},
}

func memberLane(random *rand.Rand) step {
	target := random.IntN(3)
	return pick(random, memberFaults...).step(between(random, time.Second, 6*time.Second), fmt.Sprint("s", target+1), target, between(random, 0, 3*time.Second))
}

func commitLane(random *rand.Rand) step {
	fates := map[string]Fate{"request lost": {LoseRequest: true}, "reply lost": {LoseReply: true}, "request late": {Late: between(random, time.Millisecond, 50*time.Millisecond)}}
	kind := pick(random, "request lost", "reply lost", "reply lost", "request late")
	return step{between(random, 0, 600*time.Millisecond), kind, fmt.Sprintf("%+v", fates[kind]), func(ctx context.Context, s *site, began func()) {
		select {
		case s.fates <- fates[kind]:
			began()
		case <-ctx.Done():
		}
	}}
}

func faultLanes(store string, hosts int) []lane {
	lease := 2 * time.Second
	if store == "consul" {
		lease = 20 * time.Second
	}
	const hostLanes = 4
	lanes := []lane{commitLane, managerLane(lease)}
	for first := range hostLanes {
		lanes = append(lanes, hostLane(first, hostLanes, hosts))
	}
	if stores[store] != "" {
		lanes = append(lanes, memberLane)
	}
	if store == bareSite {
		lanes = append(lanes, installLane(hosts))
	}
	return lanes
}
