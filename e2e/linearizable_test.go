package e2e

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster/muster/client"
)

// Each register is a Secret. No value is written twice, so an update at a resourceVersion is a swap from that version's value.
var registers = []string{"a", "b", "c"}

// registerCall is a read if it writes nothing.
type registerCall struct {
	register      string
	expect, write string
}

var registerModel = porcupine.Model{
	Init: func() any { return "0" },
	Step: func(state, input, output any) (bool, any) {
		call := input.(registerCall)
		if call.write == "" {
			return output == state, state
		}
		return call.expect == "" || call.expect == state, call.write
	},
}

// apiHistory is what clients of all managers asked and were told.
type apiHistory struct {
	began time.Time
	// writes counts those that were acknowledged, and failures the calls that got no verdict, for each manager.
	writes, failures map[string]*atomic.Int64

	mu            sync.Mutex
	sure, unknown []porcupine.Operation
}

// noRetry keeps client-go from sending a write twice.
type noRetry struct{ http.RoundTripper }

func (n noRetry) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := n.RoundTripper.RoundTrip(r)
	if err == nil {
		response.Header.Del("Retry-After")
	}
	return response, err
}

func (l *lab) secretsAt(manager string) corev1client.SecretInterface {
	config, err := clientcmd.BuildConfigFromFlags("", l.managerKubeconfig(manager))
	l.ok(err)
	// With HTTP/1.1 a call that times out takes its connection along, so a manager that is back is found at once.
	config.NextProtos = []string{"http/1.1"}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return noRetry{next} })
	through, err := client.New(config)
	l.ok(err)
	return through.Secrets("default")
}

func (h *apiHistory) work(ctx context.Context, manager string, secrets corev1client.SecretInterface, seed uint64) {
	random, seen := rand.New(rand.NewPCG(seed, 0)), map[string]*corev1.Secret{}
	for serial := 0; ctx.Err() == nil; serial++ {
		time.Sleep(10 * time.Millisecond)
		call, value := registerCall{register: registers[random.IntN(len(registers))]}, fmt.Sprint(seed, "-", serial)
		attempt, cancel := context.WithTimeout(ctx, time.Second)
		began := time.Since(h.began)
		var got *corev1.Secret
		var err error
		switch old, choice := seen[call.register], random.IntN(4); {
		case choice == 0:
			call.write = value
			got, err = secrets.Patch(attempt, call.register, types.MergePatchType, fmt.Appendf(nil, `{"metadata": {"labels": {"v": %q}}}`, value), metav1.PatchOptions{})
		case choice == 1 && old != nil:
			next := old.DeepCopy()
			call.expect, call.write, next.Labels["v"] = old.Labels["v"], value, value
			got, err = secrets.Update(attempt, next, metav1.UpdateOptions{})
		case choice == 2:
			var list *corev1.SecretList
			if list, err = secrets.List(attempt, metav1.ListOptions{}); err == nil {
				got = &list.Items[slices.IndexFunc(list.Items, func(s corev1.Secret) bool { return s.Name == call.register })]
			}
		default:
			got, err = secrets.Get(attempt, call.register, metav1.GetOptions{})
		}
		operation := porcupine.Operation{Input: call, Call: int64(began), Return: int64(time.Since(h.began))}
		cancel()
		if err == nil {
			seen[call.register], operation.Output = got, got.Labels["v"]
		}
		h.add(manager, operation, err)
	}
}

func (h *apiHistory) add(manager string, operation porcupine.Operation, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	writes := operation.Input.(registerCall).write != ""
	switch {
	case err == nil:
		if h.sure = append(h.sure, operation); writes {
			h.writes[manager].Add(1)
		}
	case apierrors.IsConflict(err):
		// Had it written after all, its value would be one that nobody wrote.
	default:
		if h.failures[manager].Add(1); writes {
			operation.Return = math.MaxInt64
			h.unknown = append(h.unknown, operation)
		}
	}
}

// of leaves out the writes of unknown outcome whose values nobody saw. Whether they happened changes no answer, and each doubles the search.
func (h *apiHistory) of(register string) (operations []porcupine.Operation) {
	seen := map[string]bool{}
	for _, operation := range h.sure {
		seen[operation.Output.(string)] = true
	}
	for _, operation := range slices.Concat(h.sure, h.unknown) {
		if call := operation.Input.(registerCall); call.register == register && (call.write == "" || seen[call.write]) {
			operations = append(operations, operation)
		}
	}
	return operations
}

func awaitMore(t testing.TB, what string, counter *atomic.Int64, more int64) {
	t.Helper()
	goal := counter.Load() + more
	eventually(t, what, func() error {
		if counter.Load() < goal {
			return errors.New("too few so far")
		}
		return nil
	})
}

func TestTheAPIIsLinearizableUnderKillsAndPartitions(t *testing.T) {
	t.Run("processes", func(t *testing.T) { testLinearizable(t, simulatedLab(t, 1, "--managers", "3"), managerFaults) })
	if os.Getenv("MUSTER_SOAK") != "true" {
		return
	}
	for _, store := range []string{"embedded", "etcd", "consul"} {
		t.Run(store, func(t *testing.T) {
			l := realLab(t, 1, "--managers", "3", "--store", store)
			faults := append([]labFault{l.partition("m1")}, managerFaults...)
			if store != "embedded" {
				faults = append(faults, faultOf("s1", "cut", "heal"), faultOf("s2", "kill", "start"), faultOf("s3", "pause", "resume"))
			}
			testLinearizable(t, l, faults)
		})
	}
}

// labFault has two argument lists of `muster lab`.
type labFault struct {
	machine     string
	cause, cure []string
}

func faultOf(machine, cause, cure string) labFault {
	return labFault{machine, []string{cause, machine}, []string{cure, machine}}
}

var managerFaults = []labFault{faultOf("m1", "kill", "start"), faultOf("m2", "pause", "resume")}

// partition, unlike `lab cut`, leaves a manager its clients, to whom it must not serve what it last knew.
func (l *lab) partition(manager string) labFault {
	rules := fmt.Sprintf(`add table ip split
		add chain ip split in { type filter hook input priority 0; }
		add chain ip split out { type filter hook output priority 0; }
		add rule ip split in iif != lo ip saddr != %s drop
		add rule ip split out oif != lo ip daddr != %[1]s drop`, l.thisMachine())
	return labFault{manager, []string{"exec", manager, "--", "nft", rules}, []string{"exec", manager, "--", "nft", "delete table ip split"}}
}

// thisMachine returns the test's own address in a real lab that is not routed.
func (l *lab) thisMachine() netip.Addr {
	address := netip.MustParseAddr(l.host("h1").Status.Address).As4()
	address[3] = 2
	return netip.AddrFrom4(address)
}

func testLinearizable(t *testing.T, l *lab, faults []labFault) {
	for _, name := range registers {
		l.apply("{apiVersion: v1, kind: Secret, metadata: {name: " + name + ", labels: {v: '0'}}}")
	}
	h := &apiHistory{began: time.Now(), writes: map[string]*atomic.Int64{}, failures: map[string]*atomic.Int64{}}
	for _, manager := range threeManagers {
		h.writes[manager], h.failures[manager] = &atomic.Int64{}, &atomic.Int64{}
	}
	ctx, stop := context.WithTimeout(t.Context(), 2*patience)
	var clients sync.WaitGroup
	defer clients.Wait()
	defer stop()
	for seed, manager := range slices.Concat(threeManagers, threeManagers) {
		secrets := l.secretsAt(manager)
		clients.Go(func() { h.work(ctx, manager, secrets, uint64(seed)) })
	}
	awaitWrites := func(managers ...string) {
		t.Helper()
		for _, manager := range managers {
			awaitMore(t, manager+" takes writes", h.writes[manager], 10)
		}
	}

	awaitWrites(threeManagers...)
	for _, fault := range faults {
		l.muster(append([]string{"lab"}, fault.cause...)...)
		awaitWrites(without(fault.machine)...)
		if failures := h.failures[fault.machine]; failures != nil {
			awaitMore(t, fault.machine+" fails its clients", failures, 4)
		}
		l.muster(append([]string{"lab"}, fault.cure...)...)
		awaitWrites(threeManagers...)
		t.Log(fault.machine, "is back after", fault.cause[0], "at", time.Since(h.began))
	}
	stop()
	clients.Wait()

	t.Logf("%d calls were answered, and %d writes were not", len(h.sure), len(h.unknown))
	for _, register := range registers {
		if verdict := porcupine.CheckOperationsTimeout(registerModel, h.of(register), patience); verdict != porcupine.Ok {
			t.Errorf("the history of %s is %s: %+v", register, verdict, h.of(register))
		}
	}
}
