package admission

import (
	"cmp"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/text"
)

func checkImage(view store.View, before, after *api.Image) error {
	if after != nil {
		return nil
	}
	resource := api.GroupVersion.WithResource("images").GroupResource()
	if users := usersOfImage(view, before.Name); len(users) > 0 {
		return forbidden(resource, before.Name, "it is used by %s. First name another Image in their specs (a host's spec.os.image overrides an earlier --image), and install that on the hosts that run this one", text.List(users))
	}
	var borrowers []string
	for other := range record.Images.All(view) {
		switch {
		case other.Name == before.Name || other.Spec.Architecture != before.Spec.Architecture:
		case len(other.Spec.Installer) > 0 || len(before.Spec.Installer) == 0:
			return nil
		case len(usersOfImage(view, other.Name)) > 0:
			borrowers = append(borrowers, other.Name)
		}
	}
	if len(borrowers) > 0 {
		return forbidden(resource, before.Name, "it has the only installer for %s. First add another Image that `muster image build` has made", text.List(borrowers))
	}
	return nil
}

// usersOfImage includes the hosts that run it, since they are installed with it again as they leave a cluster.
func usersOfImage(view store.View, image string) (users []string) {
	if config := record.SiteConfigs.Get(view, api.SiteConfigName); config != nil && config.Spec.Provisioning.Image == image {
		users = append(users, "the SiteConfig")
	}
	for cluster := range record.Clusters.All(view) {
		if slices.ContainsFunc(cluster.InEffect().Groups(), func(group api.WorkerGroup) bool { return group.Image == image }) {
			users = append(users, "cluster "+store.KeyOf(cluster))
		}
	}
	for host := range record.Hosts.All(view) {
		install := record.EditInstall(view, host.Name)
		if slices.Contains([]string{cmp.Or(host.Spec.OS.Image, install.Chosen), record.InstalledImage(view, host.Name)}, image) || install.Order != nil && install.Order.Image == image {
			users = append(users, "host "+host.Name)
		}
	}
	return users
}
