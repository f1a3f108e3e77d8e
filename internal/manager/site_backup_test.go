package manager_test

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/managertest"
)

func TestOnlyALowerKeepPrunesTheSitesBackups(t *testing.T) {
	t.Parallel()
	s := managertest.NewSite(t)
	write := func(backup string) int {
		config, err := s.SiteConfigs().Patch(t.Context(), api.SiteConfigName, types.MergePatchType, []byte(`{"spec": {"backup": `+backup+`}}`), metav1.PatchOptions{})
		s.Must(err)
		return config.Spec.Backup.Kept()
	}
	write(`{"keep": 500}`)
	if kept := write("null"); kept != 500 {
		t.Errorf("a write without spec.backup leaves %d backups", kept)
	}
	refusedWith(t, s.SiteConfigs().Delete(t.Context(), api.SiteConfigName, metav1.DeleteOptions{}), "spec.backup.keep to 48")
	write(`{"keep": 48}`)
	s.Must(s.SiteConfigs().Delete(t.Context(), api.SiteConfigName, metav1.DeleteOptions{}))
}
