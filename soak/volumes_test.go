//go:build linux

package soak

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

// volumes are the tenants' data. The lock keeps the checker's word of a volume ahead of its wipe.
type volumes struct {
	sync.Mutex
	// names are the claims that exist, and made counts all that ever did.
	names []string
	made  int
	// erasing has the hosts and tenants under an order that may still be carried out, which covers a volume that binds later too.
	erasing map[string]bool
}

func (v visit) ownMachines() []*machine {
	return slices.DeleteFunc(slices.Clone(v.site.machines), func(m *machine) bool { return m.Running() != v.tenant+"/"+clusterName })
}

// bind puts a volume on each node that a bit of choice picks. It needs no manager, and minds no change that is under way.
func (v visit) bind(choice int) (err error) {
	all, own := &v.site.volumes, v.ownMachines()
	all.Lock()
	defer all.Unlock()
	if err = apierrors.NewBadRequest("no node takes a volume"); !v.site.judge.IsMigrated() {
		return err
	}
	for i, m := range own {
		name := fmt.Sprintf("%s/volume-%d", v.tenant, all.made)
		if choice>>i&1 == 1 && !all.erasing[m.config.Name] && !all.erasing[m.ClusterUID()] && m.AddVolume(name) {
			all.names, all.made, err = append(all.names, name), all.made+1, nil
			v.site.judge.Bound(name, v.tenant, m.config.Name)
		}
	}
	return err
}

// deleteVolumes deletes the claims whose names start so.
func (s *site) deleteVolumes(prefix string) {
	s.volumes.Lock()
	defer s.volumes.Unlock()
	s.volumes.names = slices.DeleteFunc(s.volumes.names, func(name string) bool {
		if !strings.HasPrefix(name, prefix) {
			return false
		}
		s.judge.GivenUp(name)
		s.world.DeleteVolume(name)
		return true
	})
}

// giveUp tells the checker of an order, before it is sent, for the machines that fit. key is a host's name or a cluster's UID.
func (s *site) giveUp(key string, fits func(*machine) bool) {
	s.volumes.Lock()
	defer s.volumes.Unlock()
	s.volumes.erasing[key] = true
	for _, m := range s.machines {
		if fits(m) {
			s.judge.GivenUp(m.Volumes()...)
		}
	}
}

// eraseHost gives up the data of a host that the tenant's cluster is waiting for.
func (v visit) eraseHost() error {
	hosts, err := v.Hosts().List(v.ctx, metav1.ListOptions{LabelSelector: api.LabelNamespace + "=" + v.tenant})
	if err != nil {
		return err
	}
	for _, host := range hosts.Items {
		if claim := host.Status.Claim; claim != nil && claim.Departure != "" && host.Status.Volumes.Any() {
			v.site.giveUp(host.Name, func(m *machine) bool { return m.config.Name == host.Name })
			return v.EraseHostVolumes(v.ctx, host.Name)
		}
	}
	return apierrors.NewBadRequest("no host is waited for")
}

// deleteCluster gives the order only after a refusal.
func (v visit) deleteCluster() error {
	clusters := v.Clusters(v.tenant)
	if err := clusters.Delete(v.ctx, clusterName, metav1.DeleteOptions{}); !apierrors.IsForbidden(err) {
		return err
	}
	cluster, err := clusters.Get(v.ctx, clusterName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	v.site.giveUp(string(cluster.UID), func(m *machine) bool { return m.ClusterUID() == string(cluster.UID) })
	return clusters.Delete(client.ErasingVolumes(v.ctx, api.EraseAllGroups), clusterName, *metav1.NewPreconditionDeleteOptions(string(cluster.UID)))
}

// giveUpAllData lets every change finish: it deletes each claim, and has the hosts erased whose cluster is past looking after them.
func (s *site) giveUpAllData() {
	s.deleteVolumes("")
	for _, m := range s.machines {
		if len(m.Volumes()) > 0 && m.Running() == "" {
			ctx, cancel := context.WithTimeout(s.t.Context(), patience/100)
			_ = s.managers[0].EraseHostVolumes(ctx, m.config.Name)
			cancel()
		}
	}
}
