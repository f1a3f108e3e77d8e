package admission

import (
	"errors"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/kv/memkv"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

func TestAnImageInUseCannotBeDeleted(t *testing.T) {
	records, err := store.Open(t.Context(), memkv.New(), store.Options{Kinds: record.Kinds(), Key: make([]byte, store.KeySize)})
	if err != nil {
		t.Fatal(err)
	}
	defer records.Close()
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }
	refusals := map[string]string{
		"idle": "", "default": "the SiteConfig", "workers": "cluster shop/web", "named": "host h1", "running": "host h2", "ordered": "host h3", "chosen": "host h3", "overridden": "",
		"lender": "the only installer for chosen, default,",
	}
	change := func(edit func(*store.Tx) error) {
		t.Helper()
		if err := records.Update(t.Context(), edit); err != nil {
			t.Fatal(err)
		}
	}
	image := func(name, architecture string, installer ...api.InstallerFile) *api.Image {
		return &api.Image{ObjectMeta: named(name), Spec: api.ImageSpec{Architecture: architecture, Installer: installer}}
	}
	change(func(tx *store.Tx) (err error) {
		for name := range refusals {
			err = errors.Join(err, record.Images.Put(tx, image(name, "amd64")))
		}
		return errors.Join(err,
			record.Images.Put(tx, image("lender", "amd64", api.InstallerFile{})), record.Images.Put(tx, image("arm", "arm64", api.InstallerFile{})),
			record.SiteConfigs.Put(tx, &api.SiteConfig{ObjectMeta: named(api.SiteConfigName), Spec: api.SiteConfigSpec{Provisioning: api.Provisioning{Image: "default"}}}),
			record.Clusters.Put(tx, &api.Cluster{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"},
				Spec: api.ClusterSpec{Workers: []api.WorkerGroup{{Name: "general", HostGroup: api.HostGroup{Image: "workers"}}}}}),
			record.Hosts.Put(tx, &api.Host{ObjectMeta: named("h1"), Spec: api.HostSpec{OS: api.HostOS{Image: "named"}}}),
			record.Hosts.Put(tx, &api.Host{ObjectMeta: named("h2")}), record.Hosts.Put(tx, &api.Host{ObjectMeta: named("h3")}),
			record.Installs.Put(tx, &record.Install{ObjectMeta: named("h1"), Chosen: "overridden"}),
			record.Installs.Put(tx, &record.Install{ObjectMeta: named("h2"), OS: &api.InstalledOS{Image: "running"}}),
			record.Installs.Put(tx, &record.Install{ObjectMeta: named("h3"), Chosen: "chosen", Order: &record.InstallOrder{Image: "ordered"}}))
	})
	remove := func(name, refusal string) {
		t.Helper()
		view := records.Snapshot()
		err := Rules().Check(view, record.Images.Kind, record.Images.Get(view, name), nil)
		if (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
			t.Errorf("deleting %s gave %v, want %q", name, err, refusal)
		}
	}
	for name, refusal := range refusals {
		remove(name, refusal)
	}
	change(func(tx *store.Tx) error { return record.Images.Put(tx, image("newer", "amd64", api.InstallerFile{})) })
	remove("lender", "")
}
