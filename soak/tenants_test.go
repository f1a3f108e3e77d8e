//go:build linux

package soak

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/gentype"
)

// Each tenant has one cluster at a time, always under the same name.
var tenants = []string{"red", "green", "blue"}

const (
	clusterName = "shop"
	// mostHosts is what one cluster may need, with a host to replace another.
	mostHosts = 12
)

// visit is a tenant's call on a manager.
type visit struct {
	*managerServer
	ctx    context.Context
	tenant string
}

type object interface {
	runtime.Object
	metav1.Object
}

// apply is a server-side apply, whose answer the checker holds the store to.
func apply[T object, L runtime.Object](v visit, resource *gentype.ClientWithList[T, L], kind, plural, name, spec string) error {
	manifest := fmt.Appendf(nil, "{apiVersion: muster.dev/v1, kind: %s, metadata: {name: %s}, spec: {%s}}", kind, name, spec)
	object, err := resource.Patch(v.ctx, name, types.ApplyPatchType, manifest, metav1.PatchOptions{FieldManager: "soak", Force: new(true)})
	if err == nil {
		revision, _ := strconv.ParseUint(object.GetResourceVersion(), 10, 64)
		v.site.judge.Acknowledged(plural+"/"+v.tenant+"/"+name, revision)
	}
	return err
}

// shape is what a tenant chooses about its cluster.
type shape struct {
	controlPlanes, standby, workers, workerStandby, gateways int
	minor, reboots                                           int
	// image is every group's, and mode is how they repair.
	image, mode string
	// patient clusters wait for their hosts as long as by default, and the others for seconds.
	patient bool
}

func (v visit) applyCluster(name string, s shape) error {
	repair, timeout := "1s", "8s"
	if s.patient {
		repair, timeout = "5m", "10m"
	}
	var image string
	if s.image != "" {
		image = ", image: " + s.image
	}
	if s.mode != "" {
		repair += ", mode: " + s.mode
	}
	return apply(v, v.Clusters(v.tenant), "Cluster", "clusters", name, fmt.Sprintf(
		`version: %s, controlPlane: {count: %d, standby: %d, repair: {after: %s}%s}, workers: [{name: general, count: %d, standby: %d, repair: {after: %s}%s}],
		gateways: {count: %d%s}, rollout: {timeout: %s, reboot: "%.*d"}`,
		release(s.minor), s.controlPlanes, s.standby, repair, image, s.workers, s.workerStandby, repair, image, s.gateways, image, timeout, min(s.reboots, 1), s.reboots))
}

func (v visit) applyApp(name string, replicas, port int) error {
	return apply(v, v.Apps(v.tenant), "App", "apps", name, fmt.Sprintf(
		"cluster: %s, replicas: %d, containers: [{name: web, image: web, ports: [{port: %d, scope: public}]}]", clusterName, replicas, port))
}

// replace has one of the cluster's hosts replaced.
func (v visit) replace(choice int) error {
	hosts, err := v.Hosts().List(v.ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	v.site.judge.Listed(v.Name, len(hosts.Items), len(v.site.machines))
	var own []string
	for _, host := range hosts.Items {
		if claim := host.Status.Claim; claim != nil && claim.Cluster == v.tenant+"/"+clusterName {
			own = append(own, host.Name)
		}
	}
	if len(own) == 0 {
		return apierrors.NewBadRequest("the cluster has no hosts")
	}
	return v.ReplaceHost(v.ctx, own[choice%len(own)])
}

// tenantLane goes by what the tenant has asked for so far, whether or not it was granted.
func tenantLane(tenant string, patching bool) lane {
	var wanted shape
	return func(random *rand.Rand) step {
		resize := func() {
			wanted.controlPlanes, wanted.standby = pick(random, 1, 3, 3, 5), random.IntN(2)
			wanted.workers, wanted.workerStandby, wanted.gateways = random.IntN(3), random.IntN(2), pick(random, 0, 0, 2)
		}
		app, replicas, port, choice := pick(random, "a", "b", "c"), 1+random.IntN(3), pick(random, 80, 8080), random.IntN(1000)
		kind, detail := "cluster created", ""
		if wanted != (shape{}) {
			kind = pick(random, "cluster scaled", "cluster scaled", "cluster scaled", "cluster upgraded", "cluster upgraded", "cluster rebooted",
				"cluster deleted", "host replaced", "app applied", "app applied", "app applied", "app deleted",
				"volume bound", "volume bound", "volume bound", "volume bound", "volumes deleted", "host's volumes erased")
		}
		if patching && wanted != (shape{}) && random.IntN(4) == 0 {
			kind = "image changed"
		}
		var call func(visit) error
		switch kind {
		case "image changed":
			wanted.image, wanted.mode = pick(random, images...), pick(random, "", "reinstall")
		case "cluster created":
			wanted.minor = firstMinor
			resize()
		case "cluster scaled":
			resize()
		case "cluster upgraded":
			wanted.minor = min(wanted.minor+1, lastMinor)
		case "cluster rebooted":
			wanted.reboots++
		case "cluster deleted":
			wanted, call = shape{}, visit.deleteCluster
		case "host replaced":
			detail, call = fmt.Sprint(choice), func(v visit) error { return v.replace(choice) }
		case "volume bound":
			detail, call = fmt.Sprint(choice), func(v visit) error { return v.bind(choice) }
		case "volumes deleted":
			call = func(v visit) error {
				v.site.deleteVolumes(tenant + "/")
				return nil
			}
		case "host's volumes erased":
			call = visit.eraseHost
		case "app applied":
			detail, call = fmt.Sprint(app, replicas, port), func(v visit) error { return v.applyApp(app, replicas, port) }
		case "app deleted":
			detail, call = app, func(v visit) error { return v.Apps(tenant).Delete(v.ctx, app, metav1.DeleteOptions{}) }
		}
		if now := wanted; call == nil {
			detail, call = fmt.Sprintf("%+v", now), func(v visit) error { return v.applyCluster(clusterName, now) }
		}
		return request(between(random, 0, 2*time.Second), kind, detail, tenant, random.IntN(3), call)
	}
}

// request tries one manager after another until one gives a verdict.
func request(after time.Duration, kind, detail, tenant string, first int, call func(visit) error) step {
	return step{after, kind, tenant + " " + detail, func(ctx context.Context, s *site, began func()) {
		for attempt := first; sleep(ctx, 50*time.Millisecond); attempt++ {
			one, cancel := context.WithTimeout(ctx, min(time.Duration(attempt-first+1)*time.Second, 10*time.Second))
			err := call(visit{s.managers[attempt%len(s.managers)], one, tenant})
			cancel()
			if refusal, ok := errors.AsType[*apierrors.StatusError](err); ok && refusal.ErrStatus.Code < 429 {
				s.judge.Note("refused: %s %s: %v", kind, tenant, err)
				return
			} else if err == nil {
				began()
				return
			}
		}
	}}
}
