package bundle

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/node"
	"github.com/muster/muster/internal/diagnosis"
	"github.com/muster/muster/internal/text"
)

const parallelHosts = 8

func (b *Bundle) addHosts(ctx context.Context, options Options, progress io.Writer) error {
	if b.Asked = options.Hosts; len(b.Asked) == 0 {
		list, err := b.manager.Hosts().List(ctx, metav1.ListOptions{LabelSelector: hostsOf(options.Namespace)})
		if err != nil {
			return err
		}
		b.Asked = pick(list.Items, options.MaxHosts)
	}
	if len(b.Asked) > 0 {
		fmt.Fprintf(progress, "Asking for the checks and logs of %s\n", text.List(b.Asked))
	}
	var asking errgroup.Group
	asking.SetLimit(parallelHosts)
	for _, host := range b.Asked {
		asking.Go(func() error {
			b.addHost(ctx, host, options.Lines)
			return ctx.Err()
		})
	}
	return asking.Wait()
}

// pick returns connected hosts: those in trouble, then control planes, then the rest of those that clusters hold.
func pick(hosts []api.Host, most int) []string {
	const uninteresting = 3
	rank := func(host api.Host) int {
		switch {
		case !meta.IsStatusConditionTrue(host.Status.Conditions, api.HostConnected):
			return uninteresting
		case diagnosis.OfHost(&host).Level != diagnosis.Fine:
			return 0
		case host.Status.Claim == nil:
			return uninteresting
		case host.Status.Claim.Group == api.ControlPlaneGroup:
			return 1
		}
		return 2
	}
	hosts = slices.DeleteFunc(hosts, func(host api.Host) bool { return rank(host) == uninteresting })
	slices.SortStableFunc(hosts, func(a, b api.Host) int { return cmp.Compare(rank(a), rank(b)) })
	var names []string
	for _, host := range hosts[:min(len(hosts), most)] {
		names = append(names, host.Name)
	}
	return names
}

func (b *Bundle) addHost(ctx context.Context, host string, lines int) {
	checks, err := b.manager.CheckHost(ctx, host)
	if b.miss("host "+host, err) {
		return
	}
	for i := range checks {
		checks[i].Found = b.redactor.text(checks[i].Found)
	}
	b.addYAML("hosts/"+host+"/checks.yaml", checks)
	for _, program := range node.ProgramNames() {
		log, err := b.manager.HostLogs(ctx, host, program, lines)
		if apierrors.IsBadRequest(err) {
			continue // The program does not run there.
		} else if b.miss("host "+host+", "+program, err) {
			return
		}
		b.add("hosts/"+host+"/"+program+".log", b.redactor.text(log))
	}
}
