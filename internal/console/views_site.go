package console

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/diagnosis"
	"github.com/muster/muster/internal/waves"
)

type poolView struct {
	diagnosis.Diagnosis
	Name   string          `json:"name"`
	Use    api.PoolUse     `json:"use"`
	Ranges []string        `json:"ranges,omitempty"`
	Usage  []api.PoolUsage `json:"usage,omitempty"`
}

type templateView struct {
	diagnosis.Diagnosis
	Name     string     `json:"name"`
	Revision int64      `json:"revision"`
	Clusters int32      `json:"clusters"`
	Updated  int32      `json:"updated"`
	Wave     string     `json:"wave"`
	Waves    []waveView `json:"waves"`
}

type waveView struct {
	Name string `json:"name"`
	// Picks must all hold for a cluster.
	Picks []metav1.LabelSelectorRequirement `json:"picks,omitempty"`
}

type tenantView struct {
	diagnosis.Diagnosis
	Name string          `json:"name"`
	Uses []diagnosis.Use `json:"uses"`
}

type backupsView struct {
	diagnosis.Diagnosis
	EverySeconds float64         `json:"everySeconds"`
	Copied       metav1.Time     `json:"copied"`
	Conditions   []conditionView `json:"conditions"`
}

func (v viewer) pool(pool *api.Pool) poolView {
	return poolView{Diagnosis: v.Fit(diagnosis.OfPool(pool), ""), Name: pool.Name, Use: pool.Spec.Use, Ranges: pool.Spec.Ranges, Usage: pool.Status.Usage}
}

func (v viewer) template(template *api.ClusterTemplate) templateView {
	status := template.Status
	view := templateView{
		Diagnosis: v.Fit(diagnosis.OfTemplate(template), ""), Name: template.Name,
		Revision: status.Revision, Clusters: status.Clusters, Updated: status.Updated, Wave: status.Wave,
	}
	for _, wave := range waves.Complete(template.Spec.Rollout.Waves) {
		shown := waveView{Name: wave.Name}
		if selector := wave.Selector; selector != nil {
			shown.Picks = slices.Clone(selector.MatchExpressions)
			for _, key := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
				shown.Picks = append(shown.Picks, metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{selector.MatchLabels[key]}})
			}
		}
		view.Waves = append(view.Waves, shown)
	}
	return view
}

func (v viewer) tenant(tenant *api.Tenant) tenantView {
	return tenantView{Diagnosis: v.Fit(diagnosis.OfTenant(tenant), tenant.Name), Name: tenant.Name, Uses: diagnosis.UsesOf(tenant)}
}

func (v viewer) backups(config *api.SiteConfig) backupsView {
	view := backupsView{
		Diagnosis: v.Fit(diagnosis.OfBackups(config), ""), EverySeconds: config.Spec.Backup.Interval().Seconds(), Conditions: v.conditions(config.Status.Conditions, ""),
	}
	if last := config.Status.LastCopy; last != nil && last.To == config.Spec.Backup.To {
		view.Copied = last.Taken
	}
	return view
}
