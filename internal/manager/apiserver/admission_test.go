package apiserver_test

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/record/recordtest"
	"github.com/muster/muster/internal/manager/store"
)

const releasesPath = "/apis/muster.dev/v1/releases"

func release(digest string) string {
	var files []string
	for _, name := range api.RequiredPrograms() {
		files = append(files, fmt.Sprintf(`{name: %s, architecture: amd64, size: 1, digest: "%s"}`, name, digest))
	}
	return `{metadata: {name: v1.34.3}, spec: {files: [` + strings.Join(files, ",") + `]}}`
}

// hold creates the enrolled host h1, and gives it to a cluster of v1.34.3.
func (s *site) hold() {
	s.expect("POST", hostsPath, `{metadata: {name: h1}}`, 201)
	s.control(func(tx *store.Tx) error {
		host := record.Hosts.Get(tx, "h1").DeepCopy()
		host.Labels = map[string]string{api.LabelCluster: "held"}
		return errors.Join(
			record.Hosts.Put(tx, host),
			record.Identities.Put(tx, &record.Identity{ObjectMeta: metav1.ObjectMeta{Name: "h1"}, Key: "key"}),
			recordtest.PutAllocation(tx, &record.Allocation{
				ObjectMeta: metav1.ObjectMeta{Name: "uid"}, Cluster: "team/held", Version: "v1.34.3",
				Claims: []record.Claim{{Host: "h1", Addresses: []netip.Prefix{netip.MustParsePrefix("10.0.0.1/24")}}},
			}))
	})
}

// refuse expects the same refusal of a write and of its dry run.
func (s *site) refuse(method, path, body string, code int, texts ...string) {
	s.t.Helper()
	s.expect(method, path+"?dryRun=All", body, code, texts...)
	s.expect(method, path, body, code, texts...)
}

func TestAHeldHostStays(t *testing.T) {
	s := newSite(t)
	s.hold()
	s.refuse("DELETE", hostsPath+"/h1", "", 403, "team/held", "muster host forget h1")
	s.refuse("DELETE", hostsPath, "", 403, "team/held")
	s.refuse("PATCH", hostsPath+"/h1", `{"spec": {"address": "10.0.0.2"}}`, 422, "spec.address", "team/held")
	s.expect("PATCH", hostsPath+"/h1", `{"spec": {"address": "10.0.0.1"}, "metadata": {"finalizers": ["example.com/mine"]}}`, 200)
	s.refuse("DELETE", hostsPath+"/h1", "", 403, "team/held")
	s.expect("PATCH", hostsPath+"/h1", `{"metadata": {"finalizers": null}}`, 200)

	s.control(func(tx *store.Tx) error { return record.ConfirmWipe(tx, record.Allocations.Get(tx, "uid"), "h1") })
	s.expect("DELETE", hostsPath+"/h1?dryRun=All", "", 200)
	if record.Identities.Get(s.store.Snapshot(), "h1") == nil {
		t.Error("a dry run deleted the identity")
	}
	s.expect("DELETE", hostsPath+"/h1", "", 200)
	if record.Identities.Get(s.store.Snapshot(), "h1") != nil {
		t.Error("the identity outlived its Host")
	}
}

func TestClaimLabelsAreMusters(t *testing.T) {
	s := newSite(t)
	s.hold()
	s.refuse("POST", hostsPath, `{metadata: {name: h2, labels: {muster.dev/group: ""}}}`, 422, api.LabelGroup)
	s.refuse("PATCH", hostsPath+"/h1", `{"metadata": {"labels": {"muster.dev/cluster": "mine"}}}`, 422, api.LabelCluster)
	s.expect("PUT", hostsPath+"/h1", `{metadata: {name: h1, labels: {rack: r1}}}`, 200, `"muster.dev/cluster":"held"`, `"rack":"r1"`)
}

func TestHostsShareNoAddressAndNoBMC(t *testing.T) {
	s := newSite(t)
	host := `{metadata: {name: %s}, spec: {address: "%s", bmc: {address: "%s"}}}`
	s.expect("POST", hostsPath, fmt.Sprintf(host, "h1", "fd00::1", "redfish://10.9.0.1/redfish/v1/Systems/1"), 201)
	s.expect("POST", hostsPath, fmt.Sprintf(host, "h2", "fd00::2", "redfish://10.9.0.1/redfish/v1/Systems/10"), 201)
	s.refuse("POST", hostsPath, fmt.Sprintf(host, "h3", "FD00:0::1", "ipmi://10.9.0.1"), 422, "spec.address", "spec.bmc.address", "h1")
	s.refuse("PUT", hostsPath+"/h2", fmt.Sprintf(host, "h2", "fd00::2", "https://10.9.0.1:443/redfish/v1/Systems/1"), 422, "spec.bmc.address")

	var racers sync.WaitGroup
	var created atomic.Int32
	for i := range 20 {
		racers.Go(func() {
			racer := &api.Host{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("racer", i)}, Spec: api.HostSpec{Address: "10.0.0.9"}}
			if _, err := s.Hosts().Create(t.Context(), racer, metav1.CreateOptions{}); err == nil {
				created.Add(1)
			}
		})
	}
	racers.Wait()
	if created.Load() != 1 {
		t.Errorf("%d hosts got one address", created.Load())
	}
}

func TestAReleaseNeedsItsFilesAndStaysWhileUsed(t *testing.T) {
	s := newSite(t)
	s.refuse("POST", releasesPath, release("sha256:"+strings.Repeat("b", 64)), 422, "muster release add")
	s.expect("POST", releasesPath, release(heldDigest), 201)
	s.expect("DELETE", releasesPath+"/v1.34.3?dryRun=All", "", 200)
	s.hold()
	s.expect("POST", clustersPath, `{metadata: {name: queued}, spec: {version: v1.34.3, controlPlane: {count: 1}}}`, 201)
	s.refuse("DELETE", releasesPath+"/v1.34.3", "", 403, "default/queued, team/held")
}
