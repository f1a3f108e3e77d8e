package manager_test

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/protocol"
)

const shopPassword = "correct-horse-battery"

func createTeller(s *managertest.Site, name string, port int32) {
	s.T.Helper()
	_, err := s.Apps("default").Create(s.T.Context(), &api.App{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: api.AppSpec{
		Cluster: "shop", Containers: []api.Container{{
			Name: "main", Image: "teller", Ports: []api.Port{{Port: port, Scope: api.ScopeSite}}, EnvFrom: []api.EnvFrom{{SecretRef: api.SecretName{Name: "db"}}},
		}},
	}}, metav1.CreateOptions{})
	s.Must(err)
}

func createPassword(s *managertest.Site, password string) {
	s.T.Helper()
	_, err := s.Secrets("default").Create(s.T.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "db"}, StringData: map[string]string{"word": password},
	}, metav1.CreateOptions{})
	s.Must(err)
}

func awaitTeller(s *managertest.Site, name string) (app *api.App) {
	s.T.Helper()
	s.Eventually(name+" is Ready", func() (err error) {
		if app, err = s.Apps("default").Get(s.T.Context(), name, metav1.GetOptions{}); err == nil && !meta.IsStatusConditionTrue(app.Status.Conditions, api.AppReady) {
			err = fmt.Errorf("its status is %+v", app.Status)
		}
		return err
	})
	return app
}

func deletePassword(s *managertest.Site) {
	s.T.Helper()
	s.Eventually("the Apps and their Secret are gone", func() error {
		if apps, err := s.Apps("default").List(s.T.Context(), metav1.ListOptions{}); err != nil || len(apps.Items) > 0 {
			return errors.Join(err, errors.New("there are Apps"))
		}
		return s.Secrets("default").Delete(s.T.Context(), "db", metav1.DeleteOptions{})
	})
}

func bringBack(s *managertest.Site, snapshot string) (api.RestoreResult, string) {
	s.T.Helper()
	result, err := s.RestoreDeletedCluster(s.T.Context(), "default", "shop", snapshot)
	s.Must(err)
	return result, strings.Join(result.Notes, "\n")
}

func snapshotsCaused(s *managertest.Site, cause api.SnapshotCause) []api.Snapshot {
	s.T.Helper()
	return slices.DeleteFunc(snapshotsOf(s), func(found api.Snapshot) bool { return found.Status.Cause != cause })
}

func shopEvents(s *managertest.Site, reason string) (messages string) {
	s.T.Helper()
	events, err := s.Events("default").List(s.T.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=shop"})
	s.Must(err)
	for _, event := range events.Items {
		if event.Reason == reason {
			messages += event.Message + "\n"
		}
	}
	return messages
}

func TestADeletedClusterComesBackWhole(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machines := s.AddHosts(5)
	addPool(s, "pods", api.UsePods, "10.64.0.0/12")
	addPool(s, "services", api.UseServices, "10.128.0.0/12")
	addPool(s, "endpoints", api.UseEndpoints, "192.168.100.0/24")
	s.Must(applyCluster(s, "shop", "controlPlane: {count: 3}, workers: [{name: general, count: 1}], rollout: {reboot: once}"))
	awaitWords(s, api.ClusterBackedUp, "the last scheduled snapshot")
	createPassword(s, shopPassword)
	// The later of the two has the lower name, so the ports would change places if they were given out anew.
	createTeller(s, "teller", 8080)
	first := awaitTeller(s, "teller")
	createTeller(s, "auditor", 8080)
	second := awaitTeller(s, "auditor")
	before, _ := s.AwaitReason("shop", api.ReasonReady)

	t.Log("an App and the Secret are deleted along with the cluster, as by deleting their file")
	for _, name := range []string{"h1", "h2", "h3"} {
		machines[name].StopAgent()
	}
	s.Must(s.Clusters("default").Delete(t.Context(), "shop", metav1.DeleteOptions{}))
	s.Must(s.Apps("default").Delete(t.Context(), "teller", metav1.DeleteOptions{}))
	s.Must(s.Secrets("default").Delete(t.Context(), "db", metav1.DeleteOptions{}))
	for _, name := range []string{"h1", "h2", "h3"} {
		machines[name].Start()
	}
	s.Eventually("every host is free", func() error {
		if hosts := s.HostsOf("shop"); len(hosts) > 0 {
			return fmt.Errorf("it has %v", hosts)
		}
		return nil
	})
	last := snapshotsCaused(s, api.SnapshotLast)
	if len(last) != 1 || !last[0].Status.HasSpec {
		t.Fatalf("the last snapshots are %+v", last)
	}

	t.Log("the file is etcd's snapshot alone to gzip, and shows no Secret")
	file, err := s.SnapshotFile(t.Context(), "default", last[0].Name)
	s.Must(err)
	defer file.Close()
	var raw strings.Builder
	unpacked, err := gzip.NewReader(io.TeeReader(file, &raw))
	s.Must(err)
	if content, err := io.ReadAll(unpacked); err != nil || string(content) != last[0].Name {
		t.Errorf("it unpacks to %q: %v", content, err)
	}
	wantNone(t, raw.String(), shopPassword, "teller")

	var servedEmpty, rebooted atomic.Bool
	for _, machine := range machines {
		machine.OnPlan(func(node *protocol.Node) string {
			if node.ControlPlane != nil && node.ControlPlane.Etcd.Founding {
				servedEmpty.Store(true)
			}
			if node.Reboot != 0 {
				rebooted.Store(true)
			}
			return ""
		})
	}
	result, notes := bringBack(s, "")
	wantWords(t, notes, last[0].Name, "auditor, teller", "back: db", "volumes")
	after, _ := s.AwaitReason("shop", api.ReasonReady)
	if servedEmpty.Load() || rebooted.Load() {
		t.Errorf("a host founded an empty etcd (%v), or rebooted (%v)", servedEmpty.Load(), rebooted.Load())
	}
	if !equality.Semantic.DeepEqual(before.Spec, after.Spec) || after.Status.Endpoint != before.Status.Endpoint || len(after.Status.APIServers) != 3 ||
		!slices.Equal(after.Status.PodCIDRs, before.Status.PodCIDRs) || !slices.Equal(after.Status.ServiceCIDRs, before.Status.ServiceCIDRs) {
		t.Errorf("it was %+v\nand is %+v", before, after)
	}
	for _, was := range []*api.App{first, second} {
		if is := awaitTeller(s, was.Name); is.UID != was.UID || !slices.Equal(is.Status.Endpoints, was.Status.Endpoints) {
			t.Errorf("the App was %+v\nand is %+v", was, is)
		}
	}
	if secret, err := s.Secrets("default").Get(t.Context(), "db", metav1.GetOptions{}); err != nil || string(secret.Data["word"]) != shopPassword {
		t.Errorf("the Secret is %+v: %v", secret, err)
	}
	s.CheckStore(4)

	t.Log("the request may be repeated, and the old file applied again")
	if again, notes := bringBack(s, ""); again.Snapshot != result.Snapshot || !strings.Contains(notes, "nothing changes") {
		t.Errorf("the second answer is %+v", again)
	}
	s.Must(applyCluster(s, "shop", "controlPlane: {count: 3}, workers: [{name: general, count: 2}], rollout: {reboot: once}"))
	s.AwaitReason("shop", api.ReasonReady)
}

func TestBringingAClusterBackMayBeCutOffAnywhere(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddHosts(1)
	createPassword(s, shopPassword)
	s.CreateCluster("shop", 1, 0)
	// They would not fit in one transaction.
	const apps = 70
	for i := range apps {
		createTeller(s, fmt.Sprint("teller-", i), 8080)
	}
	last := awaitTeller(s, fmt.Sprint("teller-", apps-1))
	s.DeleteCluster("shop")
	deletePassword(s)
	for patience := time.Millisecond; ; patience += patience / 4 {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		_, err := s.RestoreDeletedCluster(ctx, "default", "shop", "")
		if cancel(); err == nil {
			break
		} else if patience > time.Minute {
			t.Fatal(err)
		}
	}
	list, err := s.Apps("default").List(t.Context(), metav1.ListOptions{})
	if s.Must(err); len(list.Items) != apps || awaitTeller(s, last.Name).UID != last.UID {
		t.Errorf("%d of %d Apps are back, or not as themselves", len(list.Items), apps)
	}
	s.CheckStore(1)
}

func TestAClusterComesBackElsewhereIfItsAddressesAreTaken(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddHosts(2)
	addPool(s, "pods", api.UsePods, "10.64.0.0/12")
	addPool(s, "services", api.UseServices, "10.128.0.0/12")
	addPool(s, "endpoints", api.UseEndpoints, "192.168.100.0/24")
	s.CreateCluster("shop", 1, 0)
	before, _ := s.AwaitReason("shop", api.ReasonReady)
	s.PatchSpec("shop", `{"paused": true}`)
	s.DeleteCluster("shop")
	was := before.Status
	s.Must(applyCluster(s, "squatter", fmt.Sprintf("controlPlane: {count: 1}, network: {podCIDRs: [%s], serviceCIDRs: [%s], endpoint: {address: %s}}",
		was.PodCIDRs[0], was.ServiceCIDRs[0], was.Addresses[0])))
	s.AwaitReason("squatter", api.ReasonReady)
	s.AddRelease("v1.35.0")

	_, notes := bringBack(s, "")
	wantWords(t, notes, was.Addresses[0]+" is not free", was.PodCIDRs[0]+" is not free", "no longer paused")
	after, _ := s.AwaitReason("shop", api.ReasonReady)
	if is := after.Status; is.Addresses[0] == was.Addresses[0] || is.PodCIDRs[0] == was.PodCIDRs[0] || is.ServiceCIDRs[0] != was.ServiceCIDRs[0] || is.Version != was.Version {
		t.Errorf("it was %+v\nand is %+v", was, is)
	}
	wantWords(t, shopEvents(s, "Restoring"), "its address is now "+after.Status.Addresses[0])
	s.CheckStore(2)
}

func TestWithoutAFloatingAddressAClusterComesBackOnItsOldHost(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddHosts(3)
	s.CreateCluster("other", 1, 0)
	s.AwaitReason("other", api.ReasonReady)
	s.CreateCluster("shop", 1, 1)
	before, _ := s.AwaitReason("shop", api.ReasonReady)
	s.DeleteCluster("other")
	s.DeleteCluster("shop")
	bringBack(s, "")
	if after, _ := s.AwaitReason("shop", api.ReasonReady); after.Status.Endpoint != before.Status.Endpoint {
		t.Errorf("its endpoint was %s, and is %s", before.Status.Endpoint, after.Status.Endpoint)
	}
}

func TestDeletionFinishesWithoutALastSnapshotAndNamesTheOneThatRemains(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	machines := s.AddHosts(1)
	createPassword(s, "old")
	createTeller(s, "teller", 8080)
	s.CreateCluster("shop", 1, 0)
	awaitWords(s, api.ClusterBackedUp, "the last scheduled snapshot")
	scheduled := snapshotsOf(s)[0]
	machines["h1"].Kill()
	s.DeleteCluster("shop")
	wantWords(t, shopEvents(s, api.ReasonNoLastSnapshot), "no agent", scheduled.Name)
	deletePassword(s)
	createPassword(s, "new")

	t.Log("it waits for hosts, and its snapshot cannot go meanwhile")
	if result, _ := bringBack(s, ""); result.Snapshot != scheduled.Name {
		t.Errorf("the answer is %+v", result)
	}
	s.AwaitReason("shop", api.ReasonUnschedulable)
	bringBack(s, scheduled.Name)
	wantWords(t, fmt.Sprint(s.Snapshots("default").Delete(t.Context(), scheduled.Name, metav1.DeleteOptions{})), "being restored from it")
	s.AddHosts(1)
	s.AwaitReason("shop", api.ReasonReady)
	awaitTeller(s, "teller")
	if secret, err := s.Secrets("default").Get(t.Context(), "db", metav1.GetOptions{}); err != nil || string(secret.Data["word"]) != "new" {
		t.Errorf("the Secret that was made since is now %+v: %v", secret, err)
	}
}

func TestWhichDeletionsTakeALastSnapshot(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		arrange func(*managertest.Site, map[string]*managertest.Machine)
		whyNot  string
	}{
		"declined": {whyNot: "skipLast", arrange: func(s *managertest.Site, _ map[string]*managertest.Machine) {
			s.CreateCluster("shop", 1, 0)
			s.PatchSpec("shop", `{"backup": {"skipLast": true}}`)
			s.AwaitReason("shop", api.ReasonReady)
		}},
		"never came up": {whyNot: "never came up", arrange: func(s *managertest.Site, machines map[string]*managertest.Machine) {
			machines["h1"].OnPlan(func(*protocol.Node) string { return "the disk is broken" })
			s.CreateCluster("shop", 1, 0)
			s.AwaitReason("shop", api.ReasonHostFailing)
		}},
		"quorum lost, and the steward with it": {arrange: func(s *managertest.Site, machines map[string]*managertest.Machine) {
			s.CreateCluster("shop", 3, 0)
			s.AwaitReason("shop", api.ReasonReady)
			machines["h1"].Kill()
			machines["h2"].Kill()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := managertest.NewSite(t)
			c.arrange(s, s.AddHosts(3))
			s.DeleteCluster("shop")
			if last := snapshotsCaused(s, api.SnapshotLast); (len(last) == 1) != (c.whyNot == "") {
				t.Errorf("the last snapshots are %+v", last)
			}
			wantWords(t, shopEvents(s, api.ReasonNoLastSnapshot), c.whyNot)
		})
	}
}

func TestOnlyItsOwnTenantBringsAClusterBack(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddHosts(1)
	namespaces := corev1client.NewForConfigOrDie(adminConfig(s, s.First)).Namespaces()
	_, err := namespaces.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "bank"}}, metav1.CreateOptions{})
	s.Must(err)
	holdHost(s, "bank", "shop", api.ClusterSpec{ControlPlane: api.HostGroup{Count: 1}})
	awaitCause := func(cause api.SnapshotCause) (name string) {
		s.Eventually("there is a snapshot that is "+string(cause), func() error {
			list, err := s.Snapshots("bank").List(t.Context(), metav1.ListOptions{})
			if i := slices.IndexFunc(list.Items, func(found api.Snapshot) bool { return found.Status.Cause == cause }); i >= 0 {
				name = list.Items[i].Name
				return nil
			}
			return errors.Join(err, errors.New("there is none"))
		})
		return name
	}
	awaitCause(api.SnapshotScheduled)
	s.Must(s.Clusters("bank").Delete(t.Context(), "shop", metav1.DeleteOptions{}))
	last := awaitCause(api.SnapshotLast)
	s.AwaitPhase("h1", api.HostAvailable)
	s.Eventually("only snapshots keep the namespace", func() error {
		if err := namespaces.Delete(t.Context(), "bank", metav1.DeleteOptions{}); !strings.Contains(fmt.Sprint(err), "holds snapshots/") {
			return errors.Join(errors.New("deleting it is not refused for them"), err)
		}
		return nil
	})

	const path = api.ActionPrefix + "/namespaces/bank/clusters/"
	_, err = s.Tenants().Create(t.Context(), &api.Tenant{ObjectMeta: metav1.ObjectMeta{Name: "bank"}, Spec: api.TenantSpec{MaxHosts: new(int32(0))}}, metav1.CreateOptions{})
	s.Must(err)
	owner := visitAsTenant(s, "bank")
	visitAsTenant(s, "mall").expect(http.StatusForbidden, http.MethodPost, path+"shop/restore", "{}")
	owner.expect(http.StatusNotFound, http.MethodPost, path+"shpo/restore", `{"snapshot": "`+last+`"}`)
	owner.expect(http.StatusOK, http.MethodPost, path+"shop/restore", "{}")
	s.Eventually("it waits for its quota", func() error {
		cluster, err := s.Clusters("bank").Get(t.Context(), "shop", metav1.GetOptions{})
		if err == nil && !strings.Contains(cluster.Blocker().Message, "maxHosts") {
			err = fmt.Errorf("its conditions are %+v", cluster.Status.Conditions)
		}
		return err
	})
	s.Must(s.Clusters("bank").Delete(t.Context(), "shop", metav1.DeleteOptions{}))
	s.Eventually("nothing is left of the attempt", func() error {
		for revival := range record.Revivals.All(s.Records()) {
			return fmt.Errorf("there is %+v", revival)
		}
		return nil
	})
}

func TestAClusterIsNotBroughtBackWhileAnOlderManagerCouldStartItEmpty(t *testing.T) {
	t.Parallel()
	s := managertest.NewSiteAtFormat(t, 1)
	s.AddHosts(1)
	s.CreateCluster("shop", 1, 0)
	s.AwaitReason("shop", api.ReasonReady)
	s.DeleteCluster("shop")
	_, err := s.RestoreDeletedCluster(t.Context(), "default", "shop", "")
	wantWords(t, fmt.Sprint(err), "cannot be brought back", "format")
	s.RaiseFormat()
	bringBack(s, "")
	s.AwaitReason("shop", api.ReasonReady)
}
