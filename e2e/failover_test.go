package e2e

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/testenv"
)

func TestClusterIsFinishedThoughItsManagerStaysDead(t *testing.T) {
	l := realLab(t, 1, "--managers", "3", "--heartbeat", "2s")
	cluster := planesOnly("shop", 1)
	l.apply(cluster)
	var owner string
	eventually(t, "the cluster has a manager and is starting", func() error {
		members, err := listMembers(l.client)
		i := slices.IndexFunc(members, func(m api.Member) bool { return len(m.Status.Clusters) > 0 })
		if i < 0 {
			return errors.Join(err, errors.New("it is not assigned"))
		}
		owner = members[i].Name
		return l.tryOn("h1", "pidof etcd || pidof containerd").err()
	})
	l.muster("lab", "kill", owner)
	survivors := l.awaitMembers(l.client, 1, without(owner)...)
	l.apply(cluster, "--wait", "--timeout", "4m")
	if nodes := l.tenant("shop").kubectl("get", "nodes", "--no-headers"); !strings.Contains(nodes, " Ready") {
		t.Errorf("the nodes are %s", nodes)
	}
	for _, survivor := range survivors {
		l.with("MUSTER_CONFIG="+l.managerKubeconfig(survivor.Name)).muster("host", "logs", "h1", "kubelet")
	}
	l.muster("check")
}

func TestPausedManagerIsReplacedAndUndoesNothing(t *testing.T) {
	l := simulatedLab(t, 4, "--managers", "3", "--store", "etcd", "--heartbeat", "1s")
	l.apply(planesOnly("a", 1)+planesOnly("b", 1)+planesOnly("c", 1), "--wait")
	members := l.awaitMembers(l.client, 3, threeManagers...)
	leader := members[slices.IndexFunc(members, func(m api.Member) bool { return m.Status.Leader })]
	doomed := strings.TrimPrefix(leader.Status.Clusters[0], "default/")

	l.muster("lab", "pause", leader.Name)
	l.awaitMembers(l.client, 3, without(leader.Name)...)
	l.muster("delete", "cluster", doomed)
	l.apply(planesOnly("d", 1)+planesOnly("e", 1), "--wait")
	l.awaitMembers(l.client, 4, without(leader.Name)...)
	holdings := []string{"get", "hosts", "-o", "jsonpath={range .items[*]}{.metadata.name} {.status.phase} {.status.claim.uid}, {end}"}
	before := l.muster(holdings...)

	l.muster("lab", "resume", leader.Name)
	l.awaitMembers(l.client, 4, threeManagers...)
	woken := l.with("MUSTER_CONFIG=" + l.managerKubeconfig(leader.Name))
	if after := woken.muster(holdings...); after != before {
		t.Errorf("the hosts were %s and are %s", before, after)
	}
	woken.refused(woken.tryMuster("get", "cluster", doomed), 1, "not found")
	woken.muster("check")
}

// BenchmarkFailover takes each of three managers down in turn, in three ways, and reports the longest time
// from the command until another manager shows that all its clusters have moved.
func BenchmarkFailover(b *testing.B) {
	const clusters = 30
	faults := []struct{ name, cause, cure string }{
		{"stop", "exec NAME -- systemctl stop muster-server", "exec NAME -- systemctl start muster-server"},
		{"kill", "kill NAME", "start NAME"},
		{"freeze", "pause NAME", "resume NAME"},
	}
	for _, store := range []string{"embedded", "etcd", "consul"} {
		b.Run(store, func(b *testing.B) {
			l := realLab(b, 1, "--managers", "3", "--store", store)
			var manifest strings.Builder
			for i := range clusters {
				// They never get their hosts, so no Kubernetes takes the processors.
				manifest.WriteString(planesOnly(fmt.Sprint("c", i), 3))
			}
			l.apply(manifest.String())
			longest := map[string]time.Duration{}
			for b.Loop() {
				for _, fault := range faults {
					for _, victim := range threeManagers {
						command := func(text string) []string { return strings.Fields("lab " + strings.ReplaceAll(text, "NAME", victim)) }
						witness, err := client.FromKubeconfig(l.managerKubeconfig(without(victim)[0]))
						if err != nil {
							b.Fatal(err)
						}
						l.awaitMembers(witness, clusters, threeManagers...)
						began, done := time.Now(), make(chan result, 1)
						go func() { done <- l.tryMuster(command(fault.cause)...) }()
						l.awaitMembers(witness, clusters, without(victim)...)
						longest[fault.name] = max(longest[fault.name], time.Since(began))
						l.must(<-done)
						l.muster(command(fault.cure)...)
					}
				}
			}
			b.ReportMetric(0, "ns/op")
			for name, took := range longest {
				b.ReportMetric(took.Seconds(), "s/"+name)
			}
		})
	}
}

var threeManagers = []string{"m1", "m2", "m3"}

func without(manager string) []string {
	return slices.DeleteFunc(slices.Clone(threeManagers), func(name string) bool { return name == manager })
}

func planesOnly(name string, controlPlanes int) string {
	return fmt.Sprintf("---\napiVersion: muster.dev/v1\nkind: Cluster\nmetadata: {name: %s}\nspec: {controlPlane: {count: %d}}\n", name, controlPlanes)
}

// managerKubeconfig reaches one manager past the front door.
func (l *lab) managerKubeconfig(name string) string {
	return filepath.Join(l.dir, "data/machines", name, "var/lib/muster/server/admin.kubeconfig")
}

func listMembers(through *client.Client) ([]api.Member, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	list, err := through.Members().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

// awaitMembers waits until just these managers are Members, and have so many clusters between them. It polls fast enough to be timed.
func (l *lab) awaitMembers(through *client.Client, clusters int, names ...string) (members []api.Member) {
	l.t.Helper()
	testenv.Within(l.t, patience, 25*time.Millisecond, fmt.Sprintf("%v have %d clusters", names, clusters), func() (err error) {
		members, err = listMembers(through)
		var found, assigned []string
		for _, member := range members {
			found, assigned = append(found, member.Name), append(assigned, member.Status.Clusters...)
		}
		if !slices.Equal(found, names) || len(assigned) != clusters {
			return errors.Join(fmt.Errorf("%v have %v", found, assigned), err)
		}
		return nil
	})
	return members
}
