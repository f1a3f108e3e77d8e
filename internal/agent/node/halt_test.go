package node

import (
	"testing"
	"time"

	"github.com/muster/muster/internal/protocol"
)

func TestAHaltLastsUntilItIsWithdrawnOrTheHostHasBooted(t *testing.T) {
	halted := func(number int) func(*protocol.Node) { return func(n *protocol.Node) { n.Halt = number } }
	onBoth(t, func(r *rig) {
		expect := func(when, digest string, runs bool) {
			r.after(time.Minute)
			if r.wantDone(digest); (r.Running() != "") != runs {
				r.t.Errorf("%s, the host runs %q", when, r.Running())
			}
		}
		r.follow(planFor("1", "v1"))
		did := r.follow(planFor("2", "v1", halted(1)))
		r.wantInOrder(append(did, r.after(time.Minute)...), "stop gateway", "stop kubelet", "stop kube-apiserver", "stop etcd")
		expect("halted", "2", false)
		r.stopAgent()
		r.follow(planFor("2", "v1", halted(1)))
		expect("under the next agent", "2", false)
		r.follow(planFor("3", "v1"))
		expect("once that is withdrawn", "3", true)

		r.follow(planFor("4", "v1", halted(2)))
		expect("halted again", "4", false)
		r.stopAgent()
		r.PowerOff()
		r.down = true
		r.follow(planFor("4", "v1", halted(2)))
		expect("after a boot without a manager", "4", true)
	})
}
