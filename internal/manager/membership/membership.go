// Package membership says which managers there are, which one leads, and whose each cluster is.
//
// A lease on the backend shows that a manager is alive, and nothing more. Who is a Member and what it holds are records,
// changed in one transaction, so that any other transaction can check at the head that its writer is still entitled.
// No clocks are compared: of two managers of one replica, the one that joined later in the store's order stays.
package membership

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/store"
)

// LeasePrefix, followed by a manager's instance, is the key that it holds on the backend.
const LeasePrefix = "members/"

// A Member's annotations. The instance differs for each run of a manager.
const (
	instanceAnnotation = "muster.dev/instance"
	replicaAnnotation  = "muster.dev/replica"
)

// ErrDisplaced means that another manager has joined as this one's replica.
var ErrDisplaced = errors.New("this manager has been displaced")

// Config is what a manager joins with.
type Config struct {
	Store   *store.Store
	Backend kv.Backend
	// Name is the Member's, and Address where it serves.
	Name, Address string
	// Boot is where it answers network boots, if it does.
	Boot string
	// Pattern comes from ParsePattern; nil means DefaultPattern.
	Pattern *regexp.Regexp
	// Version is this build's, and Format the newest format of the store that the manager agrees to.
	Version string
	Format  int
	// CutOff is told when the store stops answering, and when it answers again.
	CutOff func(bool)
	// CheckClock, if set, fails after a jump of the clock, until SettleClock has returned true. The manager holds no lease meanwhile.
	CheckClock  func() error
	SettleClock func(context.Context) bool
	Log         *slog.Logger
}

// Registration is one manager's place among the Members.
type Registration struct {
	Config
	instance, replica string

	// These belong to Join and then to Keep. lease is nil while none is held.
	lease  kv.Lease
	cutOff bool
	// jumped is set from a jump of the clock until the term in which it happened has ended.
	jumped bool
}

// Join makes this manager a Member, in place of any other of its name or replica. It waits for a store that does not answer.
// The caller must go on to Keep.
func Join(ctx context.Context, config Config) (*Registration, error) {
	if err := CheckName(config.Name); err != nil {
		return nil, err
	}
	config.Format = cmp.Or(config.Format, store.Format)
	s := &Registration{Config: config, instance: rand.Text(), replica: replicaOf(cmp.Or(config.Pattern, defaultPattern), config.Name)}
	if err := wait.PollUntilContextCancel(ctx, retryAfter, true, func(ctx context.Context) (bool, error) {
		_, err := s.living(ctx)
		if err == nil {
			err = s.register(ctx, true)
		}
		if err != nil && ctx.Err() == nil {
			s.Log.Warn("cannot join the managers yet; trying again", "error", err)
		}
		return err == nil, nil
	}); err != nil {
		s.leave(ctx)
		return nil, err
	}
	return s, nil
}

func (s *Registration) is(member *api.Member) bool {
	return member.Annotations[instanceAnnotation] == s.instance
}

func (s *Registration) isSameReplica(member *api.Member) bool {
	return member.Name == s.Name || (s.replica != "" && member.Annotations[replicaAnnotation] == s.replica)
}

// register adds this manager's Member. Only a manager that has just started may displace: one that comes back
// from a pause and finds its place taken is the old self.
func (s *Registration) register(ctx context.Context, displace bool) error {
	self := api.Member{ObjectMeta: metav1.ObjectMeta{
		Name: s.Name, UID: uuid.NewUUID(), CreationTimestamp: metav1.Now(), Annotations: map[string]string{
			instanceAnnotation: s.instance, api.AnnotationVersion: s.Version, api.AnnotationFormat: strconv.Itoa(s.Format),
		},
	}}
	if s.Boot != "" {
		self.Annotations[api.AnnotationBoot] = s.Boot
	}
	if s.replica != "" {
		self.Annotations[replicaAnnotation] = s.replica
	}
	return s.Store.Update(ctx, func(tx *store.Tx) error {
		members, self := readRoster(tx), self.DeepCopy()
		switch old := slices.IndexFunc(members, s.isSameReplica); {
		case slices.ContainsFunc(members, s.is):
			return nil
		case old >= 0 && !displace:
			return fmt.Errorf("%w by %s at %s, which joined later as the same replica. If both are meant to run, give each a --name of its own",
				ErrDisplaced, members[old].Name, members[old].Status.Address)
		case old >= 0:
			self.Status = members[old].Status
		}
		self.Status.Address, self.Annotations[api.AnnotationStore] = s.Address, describeFormat(tx)
		return append(slices.DeleteFunc(members, s.isSameReplica), self).store(tx, s.Name)
	})
}

// remove takes Members out, and hands their work to the others in the same transaction. It reports whether there were any.
func (s *Registration) remove(ctx context.Context, match func(*api.Member) bool) (bool, error) {
	errNone := errors.New("no such member")
	err := s.Store.Update(ctx, func(tx *store.Tx) error {
		if members := readRoster(tx); slices.ContainsFunc(members, match) {
			return slices.DeleteFunc(members, match).store(tx, s.Name)
		}
		return errNone
	})
	if errors.Is(err, errNone) {
		return false, nil
	}
	return err == nil, err
}
