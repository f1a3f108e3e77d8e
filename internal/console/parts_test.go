package console

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/muster/muster/api"
)

func newSnapshot(cluster string, age time.Duration) *api.Snapshot {
	return &api.Snapshot{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: cluster + "-scheduled", CreationTimestamp: metav1.NewTime(time.Now().Add(-age))},
		Status:     api.SnapshotStatus{Cluster: cluster, ClusterUID: cluster, Cause: api.SnapshotScheduled, Size: 3 << 20},
	}
}

func newTemplate(reason, message string) *api.ClusterTemplate {
	return &api.ClusterTemplate{
		ObjectMeta: metav1.ObjectMeta{Name: "standard"},
		Spec: api.ClusterTemplateSpec{Rollout: api.FleetRollout{Waves: []api.Wave{
			{Name: "canary", Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"stage": "canary"}}},
			{Name: "early", Selector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "stage", Operator: metav1.LabelSelectorOpExists}}}},
		}}},
		Status: api.ClusterTemplateStatus{
			Revision: 7, Clusters: 5, Updated: 2, Wave: "early", Conditions: []metav1.Condition{condition(api.ClusterRolledOut, metav1.ConditionFalse, reason, message)},
		},
	}
}

func newSiteConfig(copied metav1.Condition) *api.SiteConfig {
	return &api.SiteConfig{
		ObjectMeta: metav1.ObjectMeta{Name: api.SiteConfigName},
		Spec:       api.SiteConfigSpec{Backup: api.SiteBackup{To: "s3://backups/site"}},
		Status: api.SiteConfigStatus{
			LastCopy:   &api.BackupCopy{To: "s3://backups/site", Taken: earlier},
			Conditions: []metav1.Condition{condition(api.SiteBackedUp, metav1.ConditionTrue, api.ReasonReady, ""), copied},
		},
	}
}

func newTenant(name string, hosts, maxHosts, objects int32) *api.Tenant {
	return &api.Tenant{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: api.TenantSpec{MaxHosts: &maxHosts},
		Status: api.TenantStatus{
			Hosts: hosts, Addresses: 2, TenantShare: api.TenantShare{Objects: objects},
			Defaults: &api.TenantShare{Objects: 2000, Bytes: resource.MustParse("16Mi"), SnapshotBytes: resource.MustParse("50Gi")},
		},
	}
}

// withEveryPart adds a rack of hosts b1 to b7, a rollout, tenants, addresses and backups to a site of five clusters.
func withEveryPart(site map[string][]runtime.Object) map[string][]runtime.Object {
	before := len(site["hosts"])
	add := func(cluster string, phase api.HostPhase, installing string) *api.Host {
		host := newHost(fmt.Sprint("b", len(site["hosts"])-before+1), "r9", cluster, "general")
		host.Status.Phase = phase
		facts := &host.Status.Facts
		facts.Vendor, facts.Model = "Acme", "R650"
		facts.Disks = []api.Disk{{Name: "nvme0n1", Serial: "S4EV", Size: resource.MustParse("960Gi")}}
		facts.NICs = []api.NIC{{Name: "eno1", MAC: "52:54:00:00:00:01", SpeedMbps: 25_000, Neighbor: &api.Neighbor{System: "tor-r9", Port: "swp7"}}}
		if installing != "" {
			host.Status.Conditions = append(host.Status.Conditions, condition(api.HostInstalled, metav1.ConditionFalse, api.ReasonProgressing, installing))
		}
		site["hosts"] = append(site["hosts"], host)
		return host
	}
	add("", api.HostDiscovered, "").Status.Conditions[0] = condition(api.HostConnected, metav1.ConditionFalse, "NotEnrolled",
		"the machine booted from the network unasked; if it is the site's, have an administrator run `muster host accept b1`")
	add("", api.HostInstalling, "writing the image, 62%")
	add("", api.HostErasing, "erasing the disks, 18%")
	kept, covered := add("c2", api.HostClaimed, ""), silenced(add("c2", api.HostClaimed, ""))
	kept.Status.Claim.Departure, kept.Status.Volumes = api.DepartureSurplus, api.HostVolumes{Count: 1, Names: []string{"shop/db-0"}}
	covered.Status.Claim.Departure, covered.Status.Volumes = api.DepartureCovered, api.HostVolumes{Count: 1, Names: []string{"shop/db-1"}}
	reserved := add("", api.HostAvailable, "")
	reserved.Spec.Tenant, reserved.Status.LastServed = "bank", &api.LastServed{Namespace: "bank"}
	add("c2", api.HostClaimed, "").Status.BGP = []api.BGPSession{{Peer: "10.0.9.1", Established: true}, {Peer: "10.0.9.2", Cause: "the router refuses the connection"}}
	kept.Status.BGP = []api.BGPSession{{Peer: "10.0.9.1", Established: true}, {Peer: "10.0.9.2", Established: true}}

	for i, stage := range []string{"", "canary", "staging", "staging", ""} {
		cluster := site["clusters"][i].(*api.Cluster)
		cluster.Status.Template = &api.TemplatePin{Name: "standard", Revision: 6}
		if stage != "" {
			cluster.Labels, cluster.Status.Template.Revision = map[string]string{"stage": stage}, 7
		}
		site["snapshots"] = append(site["snapshots"], newSnapshot(cluster.Name, time.Duration(i+1)*50*time.Minute))
	}
	site["clusters"][0].(*api.Cluster).Status.Groups[1].Ready--
	site["clusters"][3].(*api.Cluster).Status.Template.Move = api.MoveUnderWay
	site["clusters"][3].(*api.Cluster).Status.Conditions = append(site["clusters"][3].(*api.Cluster).Status.Conditions,
		condition(api.ClusterRolledOut, metav1.ConditionFalse, api.ReasonProgressing, "upgrading the workers"))
	site["clusters"][1].(*api.Cluster).Status.ServiceAddresses = []api.ServiceAddress{
		{Address: "203.0.113.7", Service: "shop/storefront", Announce: api.AnnounceBGP}, {Address: "10.0.0.210", Service: "shop/old", Announce: api.AnnounceL2, Released: true},
	}
	site["clustertemplates"] = []runtime.Object{newTemplate(api.ReasonProgressing, "wave early is taking up revision 7")}
	site["siteconfigs"] = []runtime.Object{newSiteConfig(condition(api.SiteCopiedOffSite, metav1.ConditionTrue, api.ReasonReady, ""))}
	site["tenants"] = []runtime.Object{newTenant("bank", 11, 12, 40), newTenant("shop", 7, 20, 40)}
	return site
}

func testEveryPart(b browser) {
	b.resize(1440, 1440)
	manager, _, _ := b.open(withEveryPart(newSiteOf(4, 7, 5)))
	b.shows(`[aria-label="Installs"]`, "discovered", "muster host accept b1", "Acme · R650", "writing the image", "erasing the disks")
	b.becomes(`document.querySelector('[aria-label="Installs"] [data-key="b2"] .meter').ariaValueNow`, "62")
	b.shows(`[aria-label="Data and reservations"]`, "kept", "holds the data of shop/db-0", "covered", "reserved for bank; last served bank")
	b.becomes(`[...document.querySelectorAll(".waves > li > :first-child")].map((wave) => wave.textContent)`, "canary1 of 1,early1 of 2,(rest)0 of 2")
	b.shows(".waves [aria-current]", "early", "c4", "Progressing")
	b.shows(`[aria-label="Tenants"] [data-key="bank"]`, "11 of 12", "2 of 16")
	b.shows(`[aria-label="Service addresses"]`, "203.0.113.7", "shop/storefront", "Released")
	b.shows(`[aria-label="BGP sessions"] li`, "10.0.9.2", "1 of 2 up", "b7: the router refuses")
	b.shows(`[aria-label="Backups"] [data-key="CopiedOffSite"]`, "min ago")
	b.shows(`[aria-label="Backups"] [data-key="default/c5"]`, "4 h ago")
	b.screenshot("parts")

	b.click(`[data-host="b2"]`)
	b.shows(`dialog [aria-label="Hardware"]`, "nvme0n1 · 960 GiB · S4EV", "25 Gbit/s · to tor-r9 swp7")
	b.screenshot("parts-host")
	b.goTo("filter=has:data")
	b.counts("[data-host]", 2)
	b.goTo("cluster=default/c2")
	b.shows("main", "template standard, revision 7", "203.0.113.7", "10.0.9.1", "c2-scheduled", "3 MiB")
	b.screenshot("parts-cluster")

	b.goTo("/")
	manager.send("clustertemplates", watch.Modified, newTemplate(api.ReasonHalted, "cluster default/c4 has failed"))
	manager.send("tenants", watch.Modified, newTenant("shop", 7, 20, 2000))
	manager.send("snapshots", watch.Modified, newSnapshot("c3", 30*time.Hour))
	manager.send("siteconfigs", watch.Modified, newSiteConfig(condition(api.SiteCopiedOffSite, metav1.ConditionFalse, api.ReasonCopyFailed, "the bucket refuses")))
	b.click(`[data-fold="attention"]`)
	b.shows(attention, "Halted", "c4 has failed", "muster rollout status template/standard", "limit on objects", "no snapshot for 30 h", "the bucket refuses")
	manager.send("clustertemplates", watch.Modified, newTemplate(api.ReasonPaused, "the rollout is paused"))
	b.shows(attention, "Paused", "the rollout is paused")
	b.click("#theme")
	b.resize(390, 4200)
	b.becomes("document.documentElement.scrollWidth <= innerWidth", "true")
	b.screenshot("parts-phone")
}

func testOldBackup(b browser) {
	site := calmSite()
	site["siteconfigs"] = []runtime.Object{newSiteConfig(condition(api.SiteCopiedOffSite, metav1.ConditionTrue, api.ReasonReady, ""))}
	manager := newMockManager(b.t, site)
	manager.backedUp = time.Now().Add(-5 * time.Hour)
	b.see(Config{Manager: manager.client(b.t)})
	b.shows(attention, "BackupOverdue", "5 h old")
}
