package recovery_test

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent"
	"github.com/muster/muster/internal/manager"
	"github.com/muster/muster/internal/manager/backup/escrow"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/plan"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// awaitSealed waits until a cluster is at rest: each running host follows its plan, and keeps its records if it is in the control plane.
// It returns the plans' digests, by host.
func (s site) awaitSealed(name string) (plans map[string]string) {
	s.T.Helper()
	key, err := manager.ReadKey(filepath.Join(s.First.Dir, manager.KeyFileName))
	s.Must(err)
	s.Eventually("the hosts of "+name+" keep its records", func() error {
		view := s.Records()
		allocation := record.AllocationFor(view, record.Clusters.Get(view, "default/"+name))
		if order := record.OrdersOf(s.Records(), allocation).Snapshot; order != nil {
			return fmt.Errorf("snapshot %s is under way", order.Name)
		}
		plans = map[string]string{}
		for _, claim := range allocation.Claims {
			if s.machines[claim.Host].Running() == "" {
				continue
			}
			held, err := agent.Held(s.machines[claim.Host].Config.DataDir)
			if wanted := plan.ForHost(view, claim.Host).Node; err != nil || held == nil || wanted == nil || held.Digest != wanted.Digest {
				return fmt.Errorf("%s does not follow its plan (%w)", claim.Host, err)
			}
			if plans[claim.Host] = held.Digest; !claim.IsControlPlane() {
				continue
			}
			opened, err := escrow.Open(view, key, allocation.Name, s.sealOn(claim.Host).Sealed)
			if err != nil || opened.Digest() != escrow.Gather(view, allocation).Digest() {
				return fmt.Errorf("%s has other records (%w)", claim.Host, err)
			}
		}
		return nil
	})
	return plans
}

type savedSeal struct {
	Format int `json:"format"`
	protocol.Escrow
}

func (s site) sealOn(host string) (saved savedSeal) {
	content, _ := os.ReadFile(s.sealFile(host))
	_ = json.Unmarshal(content, &saved)
	return saved
}

func (s site) plantSeal(host string, seal savedSeal) {
	s.T.Helper()
	content, err := json.Marshal(seal)
	s.Must(err)
	s.Must(os.WriteFile(s.sealFile(host), content, 0o600))
}

func (s site) awaitReports() {
	s.T.Helper()
	s.Eventually("all live hosts have reported", func() error {
		view := s.Records()
		for name, machine := range s.machines {
			if unverified := record.UnverifiedHosts.Get(view, name); machine.Running() != "" && (unverified != nil && !unverified.Heard || record.Hosts.Get(view, name) == nil) {
				return fmt.Errorf("%s has not", name)
			}
		}
		return nil
	})
}

// quiet makes a cluster that takes no snapshots, whose orders would change its steward's plan.
func (s site) quiet(name string, planes, workers int32) *api.Cluster {
	s.T.Helper()
	cluster := &api.Cluster{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: api.ClusterSpec{
		ControlPlane: api.HostGroup{Count: planes}, Workers: []api.WorkerGroup{{Name: "general", HostGroup: api.HostGroup{Count: workers}}},
	}}
	cluster.Spec.Backup = api.Backup{SkipScheduled: true, SkipLast: true}
	_, err := s.Clusters("default").Create(s.T.Context(), cluster, metav1.CreateOptions{})
	s.Must(err)
	cluster, _ = s.AwaitReason(name, api.ReasonReady)
	return cluster
}

// addApp makes an App with a published port and a Secret of its own.
func (s site) addApp(name, cluster string, value []byte) {
	s.T.Helper()
	_, err := s.Secrets("default").Create(s.T.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string][]byte{"key": value}}, metav1.CreateOptions{})
	s.Must(err)
	app := &api.App{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: api.AppSpec{Cluster: cluster, Containers: []api.Container{{
		Name: "main", Image: "web", Ports: []api.Port{{Port: 8080, Scope: api.ScopePublic}}, EnvFrom: []api.EnvFrom{{SecretRef: api.SecretName{Name: name}}},
	}}}}
	_, err = s.Apps("default").Create(s.T.Context(), app, metav1.CreateOptions{})
	s.Must(err)
}

func (s site) awaitApps(count int) (described []string) {
	s.T.Helper()
	s.Eventually(fmt.Sprint(count, " Apps are ready"), func() error {
		described = nil
		for app := range record.Apps.All(s.Records()) {
			if !meta.IsStatusConditionTrue(app.Status.Conditions, api.AppReady) {
				return fmt.Errorf("%s has %+v", app.Name, app.Status.Conditions)
			}
			described = append(described, fmt.Sprint(app.Name, app.UID, app.Status.Endpoints))
		}
		if len(described) != count {
			return fmt.Errorf("there are %v", described)
		}
		return nil
	})
	return described
}

func asJSON(spec api.ClusterSpec) string {
	encoded, _ := json.Marshal(spec)
	return string(encoded)
}

func wantSame[T any](t *testing.T, what string, before, after T) {
	t.Helper()
	if was, is := fmt.Sprintf("%+v", before), fmt.Sprintf("%+v", after); was != is {
		t.Errorf("%s were\n%.2000s\nand are\n%.2000s", what, was, is)
	}
}

// There are more Apps, Secrets and hosts than one transaction takes, and more bytes than one message.
func TestANewerClusterIsTakenBackWholeOnHostsThatAreNewerToo(t *testing.T) {
	s := newSite(t, 0)
	saved := s.backUp()
	s.machines = s.AddHosts(24)
	_, err := s.Tenants().Create(t.Context(), &api.Tenant{ObjectMeta: metav1.ObjectMeta{Name: "default"}, Spec: api.TenantSpec{MaxHosts: new(int32(30))}}, metav1.CreateOptions{})
	s.Must(err)
	lost := s.quiet("lost", 3, 21)
	const apps = 35
	for i := range apps {
		value := make([]byte, 20<<10)
		_, _ = rand.Read(value)
		s.addApp(fmt.Sprint("app", i), "lost", value)
	}
	credential, err := s.ClusterCredential(t.Context(), "default", "lost", api.CredentialRequest{PublicKey: pki.NewKey().PublicPEM(), User: "leaver"})
	s.Must(err)
	_, err = s.RevokeKubeconfigs(t.Context(), "default", "lost", api.RevokeRequest{IDs: []string{credential.ID}})
	s.Must(err)
	described, plans, substance := s.awaitApps(apps), s.awaitSealed("lost"), s.substance(lost)
	kubeconfigs, err := s.Kubeconfigs(t.Context(), "default", "lost")
	s.Must(err)
	if size := len(s.sealOn(record.AllocationFor(s.Records(), lost).Steward).Sealed); size <= protocol.EscrowPageBytes {
		t.Fatalf("the seal has only %d bytes", size)
	}

	s.restoreWithSeals(saved)
	s.awaitReports()
	s.wantWords(s.awaitReview(difference(api.UnknownCluster, "default/lost", slices.Sorted(maps.Keys(plans))...)), "Take it back", "muster restore resume")
	s.resume()
	s.awaitReview()
	back, _ := s.AwaitReason("lost", api.ReasonReady)
	wantSame(t, "the cluster's UID and addresses", []any{lost.UID, lost.Status.Endpoint, lost.Status.PodCIDRs}, []any{back.UID, back.Status.Endpoint, back.Status.PodCIDRs})
	wantSame(t, "the Apps", described, s.awaitApps(apps))
	wantSame(t, "the plans", plans, s.awaitSealed("lost"))
	wantSame(t, "the claims", substance, s.substance(back))
	now, err := s.Kubeconfigs(t.Context(), "default", "lost")
	s.Must(err)
	wantSame(t, "the kubeconfigs", kubeconfigs.Items, now.Items)
	if record.LimitsOf(s.Records(), "default").MaxHosts == nil {
		t.Error("the tenant has lost its limit")
	}
	s.CheckStore(24)

	t.Log("it is managed again")
	s.PatchSpec("lost", `{"workers": [{"name": "general", "count": 20}]}`)
	s.Eventually("a host has left", func() error {
		if hosts := s.HostsOf("lost"); len(hosts) != 23 {
			return fmt.Errorf("it has %v", hosts)
		}
		return nil
	})
}

func TestWhatChangedAfterTheBackupIsTakenBack(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(site){
		"rotated keys": func(s site) {
			_, err := s.RotateAuthority(s.T.Context(), "default", "shop", api.RotateRequest{})
			s.Must(err)
			s.Eventually("the rotation is over", func() error {
				for keys := range record.Authorities.All(s.Records()) {
					if keys.Rotation.Count != 1 || keys.Rotation.Step != "" {
						return fmt.Errorf("it is at %q", keys.Rotation.Step)
					}
				}
				return nil
			})
		},
		"a wholly new control plane": func(s site) {
			s.Must(s.ReplaceHost(s.T.Context(), "h1"))
			s.AwaitPhase("h1", api.HostAvailable)
		},
		"a new Release, flags and workers": func(s site) {
			s.AddRelease("v1.35.0")
			s.PatchSpec("shop", `{"version": "v1.35.0", "extraArgs": {"apiServer": {"v": "2"}}, "workers": [{"name": "general", "count": 2}]}`)
		},
		"a protection that no plan shows": func(s site) { s.PatchSpec("shop", `{"deletionProtection": true}`) },
		"other Apps": func(s site) {
			s.Must(s.Apps("default").Delete(s.T.Context(), "old", metav1.DeleteOptions{}))
			s.awaitApps(0)
			s.addApp("young", "shop", []byte("hunter3"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, 3)
			s.quiet("shop", 1, 1)
			s.addApp("old", "shop", []byte("hunter2"))
			s.awaitApps(1)
			saved := s.backUp()
			change(s)
			cluster, _ := s.AwaitReason("shop", api.ReasonReady)
			described, plans, substance := s.awaitApps(1), s.awaitSealed("shop"), s.substance(cluster)
			keys := record.Authorities.Get(s.Records(), string(cluster.UID)).Cluster

			s.restoreWithSeals(saved)
			s.awaitReports()
			s.resume()
			s.AwaitReason("shop", api.ReasonFrozen)
			for range 2 {
				s.Must(s.AcceptCluster(t.Context(), "default", "shop"))
			}
			s.awaitReview()
			back, _ := s.AwaitReason("shop", api.ReasonReady)
			wantSame(t, "the Apps", described, s.awaitApps(1))
			wantSame(t, "the plans", plans, s.awaitSealed("shop"))
			wantSame(t, "the claims", substance, s.substance(back))
			wantSame(t, "the keys", keys, record.Authorities.Get(s.Records(), string(cluster.UID)).Cluster)
			wantSame(t, "the specs", asJSON(cluster.Spec), asJSON(back.Spec))
		})
	}
}

func TestASealIsOfNoUseToAnotherCluster(t *testing.T) {
	s := newSite(t, 2)
	saved := s.backUp()
	s.quiet("victim", 1, 0)
	s.quiet("thief", 1, 0)
	s.awaitSealed("victim")
	s.awaitSealed("thief")
	if file, err := os.ReadFile(s.sealFile("h1")); err != nil || strings.Contains(string(file)+string(s.sealOn("h1").Sealed), "PRIVATE KEY") {
		t.Fatalf("the host can read its seal (%v)", err)
	}
	key, err := manager.ReadKey(filepath.Join(s.First.Dir, manager.KeyFileName))
	s.Must(err)
	if _, err := escrow.Open(s.Records(), key, s.sealOn("h2").ClusterUID, s.sealOn("h1").Sealed); !errors.Is(err, escrow.ErrForeign) {
		t.Errorf("opening one cluster's seal as another's gave %v", err)
	}
	s.StopManager()
	forged := s.sealOn("h2")
	forged.Sealed = s.sealOn("h1").Sealed
	s.plantSeal("h2", forged)

	s.restoreWithSeals(saved)
	s.awaitReports()
	s.wantWords(fmt.Sprint(s.AcceptCluster(t.Context(), "default", "thief")), "cannot be accepted")
	if view := s.Records(); record.Clusters.Get(view, "default/victim") != nil || record.Clusters.Get(view, "default/thief") != nil {
		t.Error("a cluster was taken back on another's host's word")
	}
	s.resume()
	s.AwaitReason("victim", api.ReasonReady)
	s.awaitReview(difference(api.UnknownCluster, "default/thief", "h2"))
}

func TestAnOldSealTakesNoHostFromItsNextTenant(t *testing.T) {
	s := newSite(t, 2)
	saved := s.backUp()
	s.quiet("giver", 1, 1)
	s.awaitSealed("giver")
	old := s.sealOn("h1")
	s.PatchSpec("giver", `{"workers": []}`)
	s.AwaitPhase("h2", api.HostAvailable)
	s.quiet("taker", 1, 0)
	s.awaitSealed("taker")
	s.StopManager()
	s.plantSeal("h1", old)

	s.restoreWithSeals(saved)
	s.awaitReports()
	s.Must(s.AcceptCluster(t.Context(), "default", "giver"))
	if holder, _ := record.HolderOf(s.Records(), "h2"); holder != nil {
		t.Errorf("h2 went to %s", holder.Cluster)
	}
	s.resume()
	s.AwaitReason("taker", api.ReasonReady)
	s.wantRunning("taker", []string{"h2"})
	s.CheckStore(2)
}

func TestAHostThatWasWrittenOffCannotEnrolItselfWithItsSeal(t *testing.T) {
	s := newSite(t, 0)
	saved := s.backUp()
	s.machines = s.AddHosts(1)
	s.quiet("lost", 1, 0)
	s.awaitSealed("lost")
	seal := s.sealOn("h1")
	s.restoreWithSeals(saved)
	s.awaitReports()
	s.resume()
	s.AwaitReason("lost", api.ReasonReady)
	s.machines["h1"].StopAgent()
	s.AwaitHost("h1", "is silent", func(host *api.Host) bool { return !managertest.IsConnected(host) })
	s.DeleteCluster("lost")
	s.Must(s.ForgetHost(t.Context(), "h1"))

	s.plantSeal("h1", seal)
	s.machines["h1"].Start()
	s.Eventually("its seal is refused", func() error {
		log, err := os.ReadFile(filepath.Join(s.First.Dir, "audit", "audit.log"))
		for line := range strings.Lines(string(log)) {
			if strings.Contains(line, protocol.EscrowPath) && strings.Contains(line, `"code":403`) {
				return nil
			}
		}
		return fmt.Errorf("the audit log has no such line (%w)", err)
	})
	if record.Identities.Get(s.Records(), "h1") != nil {
		t.Error("it is enrolled again")
	}
}

func TestAcceptingTakesAnyNumberOfHostsFromAnotherCluster(t *testing.T) {
	const moved = 65
	s := newSite(t, moved+2)
	s.quiet("giver", 1, moved)
	s.quiet("taker", 1, 0)
	saved := s.backUp()
	change := func() {
		s.PatchSpec("giver", `{"workers": []}`)
		s.PatchSpec("taker", fmt.Sprintf(`{"workers": [{"name": "general", "count": %d}]}`, moved))
	}
	s.PatchSpec("giver", `{"rollout": {"maxUnavailable": 65}}`)
	change()
	s.AwaitReason("taker", api.ReasonReady)
	hosts := s.HostsOf("taker")

	s.restore(saved)
	s.awaitReports()
	change()
	s.Must(s.AcceptCluster(t.Context(), "default", "taker"))
	s.resume()
	s.AwaitReason("taker", api.ReasonReady)
	s.wantRunning("taker", hosts)
}

func TestABackupsWordThatAHostIsEmptyErasesNothing(t *testing.T) {
	s := newSite(t, 2)
	cluster := s.quiet("shop", 1, 1)
	saved := s.backUp()
	for _, machine := range s.machines {
		machine.StopAgent()
	}
	s.restore(saved)
	view := s.Records()
	allocation := record.AllocationFor(view, cluster)
	if !record.MustStay(view, allocation, *allocation.ClaimOn("h2")) {
		t.Error("h2 counts as empty, though a volume may have come to it since")
	}
}

func TestAHostThatWasWrittenOffAfterTheBackupIsNotWiped(t *testing.T) {
	s := newSite(t, 2)
	s.quiet("shop", 1, 1)
	saved := s.backUp()
	s.machines["h2"].StopAgent()
	s.AwaitHost("h2", "is silent", func(host *api.Host) bool { return !managertest.IsConnected(host) })
	s.Must(s.ForgetHost(t.Context(), "h2"))
	s.PatchSpec("shop", `{"workers": []}`)
	s.AwaitReason("shop", api.ReasonReady)

	s.restore(saved)
	s.wantWords(s.awaitReview(difference(api.ChangedCluster, "default/shop", "h1", "h2"), difference(api.SilentHosts, "", "h2")), "no longer named")
	s.Must(s.AcceptCluster(t.Context(), "default", "shop"))
	if order := plan.ForHost(s.Records(), "h2").Wipe; order != nil {
		t.Fatalf("h2 has the order %+v", order)
	}
	s.resume()
	s.machines["h2"].Start()
	s.wantWords(s.awaitReview(difference(api.ChangedCluster, "default/shop", "h2")), "muster agent wipe")
	s.wantRunning("shop", []string{"h2"})
}

func TestAHostThatReturnsLateDoesNotTakeItsClusterBackInTime(t *testing.T) {
	s := newSite(t, 4)
	saved := s.backUp()
	s.quiet("shop", 3, 0)
	s.awaitSealed("shop")
	// Only the host that will be late gets a seal of the highest revision.
	early := map[string]savedSeal{"h1": s.sealOn("h1"), "h2": s.sealOn("h2")}
	s.PatchSpec("shop", `{"backup": {"keep": 3}}`)
	s.PatchSpec("shop", `{"deletionProtection": true}`)
	s.AwaitReason("shop", api.ReasonReady)
	s.awaitSealed("shop")
	s.StopManager()
	s.machines["h3"].Kill()
	for host, seal := range early {
		s.plantSeal(host, seal)
	}

	s.restoreWithSeals(saved)
	s.awaitReports()
	s.resume()
	s.Must(s.AcceptCluster(t.Context(), "default", "shop"))
	s.PatchSpec("shop", `{"workers": [{"name": "general", "count": 1}]}`)
	s.AwaitPhase("h4", api.HostClaimed)

	s.machines["h3"].Start()
	s.awaitReview(difference(api.ChangedCluster, "default/shop", "h3"))
	s.Must(s.AcceptCluster(t.Context(), "default", "shop"))
	if cluster, _ := s.AwaitReason("shop", api.ReasonReady); cluster.Spec.Workers[0].Count != 1 {
		t.Errorf("the workers are %+v again", cluster.Spec.Workers)
	}
	s.CheckStore(4)
}

func TestAClusterThatTheBackupIsWrongAboutIsDeletedOnlyOnceAccepted(t *testing.T) {
	s := newSite(t, 3)
	s.quiet("shop", 1, 1)
	s.PatchSpec("shop", `{"wipe": {"volumes": "erase"}, "backup": {"skipLast": false}}`)
	saved := s.backUp()
	s.PatchSpec("shop", `{"wipe": {"volumes": "keep"}}`)
	s.AwaitReason("shop", api.ReasonReady)
	s.awaitSealed("shop")
	s.restoreWithSeals(saved)
	s.awaitReports()
	s.resume()
	s.wantWords(fmt.Sprint(s.Clusters("default").Delete(t.Context(), "shop", metav1.DeleteOptions{})), "muster restore accept cluster shop")
	s.Must(s.AcceptCluster(t.Context(), "default", "shop"))
	s.AwaitReason("shop", api.ReasonReady)
	s.DeleteCluster("shop")
}
