package manager_test

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"slices"
	"sort"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/keyring"
	"github.com/muster/muster/internal/manager/managertest"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

const (
	defaultClusters = "/apis/muster.dev/v1/namespaces/default/clusters"
	defaultApps     = "/apis/muster.dev/v1/namespaces/default/apps"
)

// incompressible returns base64 that takes about so many bytes in the store.
func incompressible(bytes int) string {
	raw := make([]byte, bytes)
	_, _ = rand.Read(raw)
	return base64.StdEncoding.EncodeToString(raw)
}

// secretOfZeros takes next to nothing in the store, and its full size in memory and in plans.
func secretOfZeros(name string, bytes int) string {
	return fmt.Sprintf(`{"metadata":{"name":%q},"data":{"k":%q}}`, name, base64.StdEncoding.EncodeToString(make([]byte, bytes)))
}

// writePastAdmission stores what the release would have accepted.
func writePastAdmission(s *managertest.Site, change func(*store.Tx) error) error {
	key, err := keyring.Read(filepath.Join(s.First.Dir, "encryption.key"))
	s.Must(err)
	records, err := store.Open(s.T.Context(), s.Backend.Client(), store.Options{Kinds: record.Kinds(), Key: key})
	s.Must(err)
	defer records.Close()
	return records.Update(s.T.Context(), change)
}

func awaitUse(s *managertest.Site, what string, met func(api.TenantStatus) bool) {
	s.T.Helper()
	s.Eventually(what, func() error {
		tenant, err := s.Tenants().Get(s.T.Context(), "default", metav1.GetOptions{})
		if err == nil && !met(tenant.Status) {
			err = fmt.Errorf("the status is %+v", tenant.Status)
		}
		return err
	})
}

func TestATenantOverItsLimitsCannotGrowButStillOperates(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddHosts(2)
	limitDefault(s, "maxBytes: 600Ki")
	tenant := visitAsTenant(s, "default")
	s.Must(applyCluster(s, "shop", "controlPlane: {count: 1}, workers: [{name: general, count: 0}], backup: {skipScheduled: true}"))
	s.AwaitReason("shop", api.ReasonReady)
	tenant.expect(http.StatusCreated, "POST", defaultSecrets, secretOfZeros("a", 300<<10))
	wantWords(t, tenant.expect(http.StatusForbidden, "POST", defaultSecrets, secretOfZeros("b", 300<<10)), "may store 600Ki", "-n default", "spec.maxBytes")
	tenant.expect(http.StatusForbidden, "POST", defaultSecrets+"?dryRun=All", secretOfZeros("b", 300<<10))
	tenant.expect(http.StatusForbidden, "PATCH", defaultSecrets+"/a", `{"metadata":{"annotations":{"a":"`+strings.Repeat("x", 250<<10)+`"}}}`)
	awaitUse(s, "the status has all", func(is api.TenantStatus) bool {
		// The Secret, in base64, and the cluster's keys.
		return is.Hosts == 1 && is.Objects == 2 && is.Bytes.Value() > 405<<10 && is.Bytes.Value() >= s.Records().Usage("default").Bytes
	})
	tenant.headers.Set("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io")
	wantWords(t, tenant.expect(http.StatusOK, "GET", "/apis/muster.dev/v1/tenants", ""), `"2/2000"`, `Ki/600Ki"`, `"0/50Gi"`)
	tenant.headers.Del("Accept")

	limitDefault(s, "maxBytes: 1Ki, maxObjects: 1")
	wantWords(t, tenant.expect(http.StatusForbidden, "POST", defaultSecrets, secretOfZeros("b", 1)), "has 2 objects and may have 1")
	tenant.expect(http.StatusOK, "PATCH", defaultClusters+"/shop", `{"metadata":{"annotations":{"a":"`+strings.Repeat("x", 20<<10)+`"}},"spec":{"workers":[{"name":"general","count":1}]}}`)
	s.AwaitReason("shop", api.ReasonReady)
	tenant.expect(http.StatusOK, "PATCH", defaultSecrets+"/a", secretOfZeros("a", 200<<10))
	tenant.expect(http.StatusOK, "DELETE", defaultSecrets+"/a", "")
	s.DeleteCluster("shop")
	awaitUse(s, "only the last snapshot is left", func(is api.TenantStatus) bool { return is.Objects == 1 && is.SnapshotBytes.Value() > 0 })
}

func TestDefaultsLeaveRoomForWhatATenantIsFoundWith(t *testing.T) {
	t.Parallel()
	s := managertest.NewSiteAtFormat(t, 1)
	admin := visit(s, adminConfig(s, s.First))
	limitDefault(s, "")
	for i := range 13 {
		admin.expect(http.StatusCreated, "POST", defaultSecrets, secretOfZeros(fmt.Sprint("s", i), 1<<20))
	}
	s.RaiseFormat()
	awaitUse(s, "the defaults are set", func(is api.TenantStatus) bool { return is.Defaults != nil && is.Defaults.Bytes.Value() > 34<<20 })
	admin = visit(s, adminConfig(s, s.First))
	for i := range 12 {
		admin.expect(http.StatusCreated, "POST", defaultSecrets, secretOfZeros(fmt.Sprint("t", i), 1<<20))
	}
	admin.open("POST", defaultSecrets, secretOfZeros("last", 1<<20))
	admin.expect(http.StatusForbidden, "POST", defaultSecrets, secretOfZeros("beyond", 1<<20))
}

func TestSnapshotsAtTheirLimitStopAllButTheLastOne(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddHosts(2)
	limitDefault(s, "maxSnapshotBytes: 1")
	s.CreateCluster("shop", 1, 0)
	s.Eventually("the schedule has stopped", func() error {
		backedUp := meta.FindStatusCondition(record.Clusters.Get(s.Records(), "default/shop").Status.Conditions, api.ClusterBackedUp)
		if backedUp == nil || backedUp.Status != metav1.ConditionFalse || !strings.Contains(backedUp.Message, "spec.maxSnapshotBytes") {
			return fmt.Errorf("the condition is %+v", backedUp)
		}
		return nil
	})
	if _, err := s.OrderSnapshot(t.Context(), "default", "shop"); !apierrors.IsForbidden(err) {
		t.Errorf("a snapshot on demand: %v", err)
	}
	s.DeleteCluster("shop")
	if kept := record.SnapshotsNamed(s.Records(), "default", "shop"); len(kept) != 2 || kept[1].Status.Cause != api.SnapshotLast {
		t.Fatalf("the snapshots are %v", kept)
	}
	s.CreateCluster("next", 1, 0)
	_, why := s.AwaitReason("next", api.ReasonUnschedulable)
	wantWords(t, why, "muster get snapshots -n default")

	t.Log("a deleted cluster comes back up to twice the limit, and not without end")
	admin := visit(s, adminConfig(s, s.First))
	admin.expect(http.StatusOK, "POST", api.ActionPrefix+"/namespaces/default/clusters/shop/restore", "{}")
	_, why = s.AwaitReason("shop", api.ReasonUnschedulable)
	wantWords(t, why, "maxSnapshotBytes")
	limitDefault(s, fmt.Sprint("maxSnapshotBytes: ", s.Records().Usage("default").FileBytes))
	s.AwaitReason("shop", api.ReasonReady)
	s.AwaitReason("next", api.ReasonUnschedulable)
	s.Must(s.Snapshots("default").DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	s.AwaitReason("next", api.ReasonReady)
}

func TestEventsAboutObjectsThatAreGoneAreBounded(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	onboard(s, "shop")
	s.StopManager()
	for batch := range 70 {
		s.Must(writePastAdmission(s, func(tx *store.Tx) (err error) {
			for i := range 30 {
				gone := &api.App{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: fmt.Sprint("a", batch, "-", i)}}
				err = errors.Join(err, record.AddEvent(tx, "App", gone, record.Event{Reason: "SecretMissing"}))
			}
			return err
		}))
	}
	if kept := slices.Collect(record.Events.Prefix(s.Records(), "shop/")); len(kept) != 2000 {
		t.Errorf("%d events are kept", len(kept))
	}
}

func TestWhatWouldNotFitAPlanOrATransactionIsRefused(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	admin := visit(s, adminConfig(s, s.First))
	cluster := func(name, spec string) string {
		return `{"metadata":{"name":"` + name + `"},"spec":{"controlPlane":{"count":1},` + spec + `}}`
	}
	manifests := func(secret string) string {
		return `"manifests":[` + strings.Join(slices.Repeat([]string{`{"secret":"` + secret + `"}`}, 52), ",") + `]`
	}
	admin.expect(http.StatusCreated, "POST", defaultSecrets, secretOfZeros("large", 1<<20))
	wantWords(t, admin.expect(http.StatusForbidden, "POST", defaultClusters, cluster("a", manifests("large"))), "manifests", "53Mi", "20Mi")
	team{s, "default"}.limit("")
	wantWords(t, admin.expect(http.StatusForbidden, "POST", defaultClusters, cluster("a", manifests("large"))), "8Mi", "maxBytes")
	wantWords(t, admin.expect(http.StatusForbidden, "POST", defaultClusters, cluster("a", `"files":[{"name":"f","secret":"large","key":"k"}]`)), "128Ki")

	admin.expect(http.StatusCreated, "POST", defaultClusters, cluster("b", manifests("later")))
	admin.expect(http.StatusForbidden, "POST", defaultSecrets, secretOfZeros("later", 1<<20))
	admin.expect(http.StatusCreated, "POST", defaultSecrets, secretOfZeros("later", 1<<10))
	wantWords(t, admin.expect(http.StatusForbidden, "PATCH", defaultSecrets+"/later", secretOfZeros("later", 1<<20)), `cluster \"b\"`)

	app := func(i int) string {
		return fmt.Sprintf(`{"metadata":{"name":"a%d"},"spec":{"cluster":"b","containers":[{"name":"c","image":"i","envFrom":[{"secretRef":{"name":"large"}}]}]}}`, i)
	}
	for i := range 7 {
		admin.expect(http.StatusCreated, "POST", defaultApps, app(i))
	}
	wantWords(t, admin.expect(http.StatusForbidden, "POST", defaultApps, app(7)), "the Apps of cluster")

	large := `{"metadata":{"name":"c","annotations":{"a":"` + incompressible(170<<10) + `"}},"spec":{"controlPlane":{"count":1}}}`
	wantWords(t, admin.expect(http.StatusRequestEntityTooLarge, "POST", defaultClusters, large), "compressed", "annotations")
}

func TestWhatTheReleaseStoredPastTheLimitsSaysSoAndCanBeDeleted(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	s.AddHosts(3)
	admin := visit(s, adminConfig(s, s.First))
	admin.expect(http.StatusCreated, "POST", defaultSecrets, secretOfZeros("large", 1<<20))
	stored := func(name string) *api.Cluster {
		return &api.Cluster{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name), Generation: 1, CreationTimestamp: metav1.Now(), Finalizers: []string{api.FinalizerWipe}},
			Spec:       api.ClusterSpec{ControlPlane: api.HostGroup{Count: 1}},
		}
	}
	s.Must(writePastAdmission(s, func(tx *store.Tx) error {
		cluster := stored("manifests")
		cluster.Spec.Manifests = slices.Repeat([]api.Manifest{{Secret: "large"}}, 52)
		return record.Clusters.Put(tx, cluster)
	}))
	_, why := s.AwaitReason("manifests", api.ReasonHostFailing)
	wantWords(t, why, "spec.manifests[19]", "20 MiB")
	s.DeleteCluster("manifests")

	// Each is the largest that fits. The release may have marked one as deleted, and got no further.
	s.StopManager()
	padding := incompressible(190 << 10)
	for name, deleted := range map[string]*metav1.Time{"brim": nil, "marked": {Time: time.Now()}} {
		cluster := stored(name)
		cluster.DeletionTimestamp = deleted
		tooLarge := errors.New("it fits")
		put := func(length int, outcome error) error {
			return writePastAdmission(s, func(tx *store.Tx) error {
				cluster.Annotations = map[string]string{"a": padding[:length]}
				if store.Excess(cluster, tx.Room().Largest+400) > 0 {
					return tooLarge
				}
				return cmp.Or(outcome, record.Clusters.Put(tx, cluster))
			})
		}
		length := sort.Search(len(padding), func(length int) bool { return errors.Is(put(length, context.Canceled), tooLarge) })
		s.Must(put(length-20, nil))
	}
	s.StartManager()
	s.Eventually("the cluster says why it is stuck", func() error {
		events, err := s.Events("default").List(t.Context(), metav1.ListOptions{FieldSelector: "reason=TooLarge,involvedObject.name=brim"})
		if err == nil && len(events.Items) == 0 {
			err = errors.New("it has no such event")
		}
		return err
	})
	s.DeleteCluster("brim")
	s.Eventually("the marked cluster is gone", func() error {
		if record.Clusters.Get(s.Records(), "default/marked") != nil {
			return errors.New("it is there")
		}
		return nil
	})
}

func TestATenantsTokensShareItsWritesAndWatches(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	first, second, other := visitAsTenant(s, "default"), visitAsTenant(s, "default"), visitAsTenant(s, "blog")
	first.expect(http.StatusCreated, "POST", defaultSecrets, secretOfZeros("large", 1<<20))
	var refused string
	for i := 0; i < 10 && refused == ""; i++ {
		line, err := bufio.NewReader([]visitor{first, second}[i%2].open("GET", defaultSecrets+"?watch=true", "").Body).ReadBytes('\n')
		s.Must(err)
		var event struct {
			Type   string
			Object struct{ Message string }
		}
		s.Must(json.Unmarshal(line, &event))
		if refused = event.Object.Message; refused != "" && i != 2 {
			t.Errorf("watch %d on an object of 1.3 MiB was refused: %s", i+1, refused)
		}
	}
	wantWords(t, refused, "tenant default has too many watches on large objects")
	other.expect(http.StatusCreated, "POST", "/api/v1/namespaces/blog/secrets", secretOfZeros("large", 1<<20))

	// A small patch counts as the object that it rewrites, and a body that has not arrived as its length.
	for range 3 {
		body, pipe := io.Pipe()
		defer pipe.Close()
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, first.url+defaultSecrets, body)
		s.Must(err)
		request.ContentLength = 900 << 10
		go func() {
			if response, err := first.http.Do(request); err == nil {
				response.Body.Close()
			}
		}()
	}
	s.Eventually("the tenant has too much under way", func() error {
		if code := second.open("PATCH", defaultSecrets+"/large", `{}`).StatusCode; code != http.StatusTooManyRequests {
			return fmt.Errorf("a patch got %d", code)
		}
		return nil
	})
	other.expect(http.StatusOK, "PATCH", "/api/v1/namespaces/blog/secrets/large", `{}`)
}
