package steward

import (
	"context"
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/writes"
	"github.com/muster/muster/internal/kubewatch"
	"github.com/muster/muster/internal/protocol"
)

// leaderless is twice the time after which another scheduler or controller manager takes over from one that has died.
const leaderless = 30 * time.Second

// leader is what is known of a program that works only while it holds a Lease. Its own health check passes without one.
type leader struct {
	name    string
	program api.Program
	without string

	// lease is nil while there is none. The times are by this host's clock, which the Lease's may not be.
	lease         *coordinationv1.Lease
	read, renewed time.Time
	// isRenewed is set once it has been seen to change.
	isRenewed bool
}

func newLeaders() (controllers, scheduler *leader) {
	return &leader{name: "kube-controller-manager", program: api.ProgramControllerManager, without: "no controller runs", renewed: time.Now()},
		&leader{name: "kube-scheduler", program: api.ProgramScheduler, without: "no pod is scheduled", renewed: time.Now()}
}

// checkHealth finds what keeps the cluster from working though each of its programs runs.
func (s *steward) checkHealth(ctx context.Context, found *findings) {
	for _, l := range []*leader{s.controllers, s.scheduler} {
		found.breakage(s.checkLeader(ctx, l))
	}
	if s.withoutAPIService.hasLasted(kubewatch.Get[corev1.Service](s.services, "default/kubernetes") == nil, s.scaled(20*time.Second)) {
		found.breakage(s.explainAPIService())
	}
}

func (s *steward) checkLeader(ctx context.Context, l *leader) error {
	for flag := range s.node.Options[protocol.TierControllers].Args[l.program] {
		if strings.HasPrefix(flag, "leader-elect") {
			// The tenant may have any Lease, at any pace, or none.
			return nil
		}
	}
	leases := s.client.CoordinationV1().Leases(metav1.NamespaceSystem)
	if time.Since(l.read) >= s.scaled(steadyInterval-time.Second) {
		lease, err := leases.Get(ctx, l.name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			l.lease, l.read = nil, time.Now()
		case err != nil:
		case l.read.IsZero() || l.lease != nil && lease.Spec.RenewTime.Equal(l.lease.Spec.RenewTime):
			l.lease, l.read = lease, time.Now()
		default:
			l.lease, l.read, l.renewed, l.isRenewed = lease, time.Now(), time.Now(), true
		}
	}
	if l.read.Sub(l.renewed) < s.scaled(leaderless) {
		return nil
	}
	lease := l.lease.DeepCopy()
	return s.findCause(fmt.Sprintf("no %s leads, so %s", l.name, l.without), "renewing Lease kube-system/"+l.name, func(ctx context.Context) (err error) {
		if lease == nil {
			_, err = leases.Create(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: l.name}}, metav1.CreateOptions{DryRun: dryRun})
		} else {
			_, err = leases.Update(ctx, lease, metav1.UpdateOptions{DryRun: dryRun})
		}
		return err
	}, fmt.Sprintf("See `muster host logs %s %s`. If another holds its Lease, run `kubectl delete lease %[2]s -n kube-system`", s.node.Self.Name, l.name))
}

// explainAPIService is for a Service that the API servers would have made again within ten seconds.
func (s *steward) explainAPIService() error {
	return s.findCause("the Service default/kubernetes is missing, so pods cannot find the API", "making it", func(ctx context.Context) error {
		service := &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: "kubernetes", Labels: map[string]string{"component": "apiserver", "provider": "kubernetes"}},
			Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Name: "https", Port: 443}}},
		}
		_, err := s.client.CoreV1().Services(metav1.NamespaceDefault).Create(ctx, service, metav1.CreateOptions{DryRun: dryRun})
		return err
	}, fmt.Sprintf("See `muster host logs %s kube-apiserver`, and whether another Service has its address", s.node.Self.Name))
}

var dryRun = []string{metav1.DryRunAll}

// findCause rehearses the write that one of Kubernetes' programs fails to make. Whatever refuses that is the likely cause.
func (s *steward) findCause(symptom, what string, rehearse func(context.Context) error, otherwise string) error {
	if err := writes.Failure(s.writes.Do(writes.Write{Kind: what, What: what, Repeats: true, Do: rehearse})); err != nil {
		return fmt.Errorf("%s: %w", symptom, err)
	}
	return fmt.Errorf("%s. %s", symptom, otherwise)
}

// checkUsable waits for the account without which the API refuses every pod in the default namespace. If a controller manager
// has led for long without making it, the tenant has seen to that, and it is no fault of the cluster.
func (s *steward) checkUsable(ctx context.Context) (bool, error) {
	if s.usable {
		return true, nil
	}
	_, err := s.client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return s.withoutAccount.hasLasted(s.controllers.isRenewed, s.scaled(leaderless)), nil
	}
	return err == nil, err
}
