package host

import (
	"fmt"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// mostOverrides keeps a transaction within what every store takes.
const mostOverrides = 8

// observe stores what a steward has said. What was last known of the volumes stands while the API is away.
func observe(tx *store.Tx, allocation *record.Allocation, report protocol.ClusterReport) error {
	if tx.Format() < record.TrafficFormat {
		report.Wishes = nil
	}
	var told []protocol.Override
	hasRun := record.EtcdHasRun(tx, allocation) || report.Serving ||
		report.Etcd != nil && slices.ContainsFunc(report.Etcd.Members, func(m protocol.EtcdMember) bool { return m.Healthy })
	if last := record.Observations.Get(tx, allocation.Name); last != nil {
		if told = last.Report.Overrides; report.Volumes != nil && !report.Volumes.Current {
			if report.Volumes = nil; last.Report.Volumes != nil {
				report.Volumes = &protocol.VolumesReport{Hosts: last.Report.Volumes.Hosts}
			}
		}
		if last.Steward == allocation.Steward && last.HasRun == hasRun && reflect.DeepEqual(&last.Report, &report) {
			return nil
		}
	}
	fresh := slices.DeleteFunc(slices.Clone(report.Overrides), func(o protocol.Override) bool {
		return slices.ContainsFunc(told, func(old protocol.Override) bool { return old.Node == o.Node })
	})
	for _, override := range fresh[:min(len(fresh), mostOverrides)] {
		if cluster := record.ClusterOf(tx, allocation); cluster != nil {
			if err := record.AddEvent(tx, "Cluster", cluster, record.Event{Warning: true, Reason: "DrainTimedOut", Message: fmt.Sprintf(
				"spec.rollout.drainTimeout has ended the drain of %s, although %s", override.Node, override.Why)}); err != nil {
				return err
			}
		}
	}
	return record.Observations.Put(tx, &record.Observation{
		ObjectMeta: metav1.ObjectMeta{Name: allocation.Name}, Steward: allocation.Steward, Report: report, HasRun: hasRun,
	})
}
