package console

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/diagnosis"
)

// surveyor decides what to follow, and finds out whether the manager is still there. To a watch, one that hangs or has lost
// its store looks like a quiet site; a list is answered only once the store has been.
type surveyor struct {
	Config
	site  *site
	views viewer
	// running has a function that stops each source's work, and waits for that.
	running map[source]func()
	// answered is when the last survey that succeeded began, or zero after one that failed.
	answered time.Time
}

var survey = source{kind: "namespaces"}

// followSite keeps the site current until ctx ends.
func followSite(ctx context.Context, config Config, site *site) {
	s := &surveyor{Config: config, site: site, running: map[source]func(){}}
	defer s.stopAll()
	var pause time.Duration
	_ = wait.DelayFunc(func() time.Duration { return pause }).Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		pause = s.Patience / 3
		if err := s.survey(ctx); err != nil {
			s.answered, pause = time.Time{}, pauseAfter(err)
			site.fail(survey, err)
		}
		return false, nil
	})
}

func (s *surveyor) survey(ctx context.Context) error {
	began := wallClock()
	asking, cancel := context.WithTimeout(ctx, s.Patience/2)
	defer cancel()
	namespaces, err := s.Manager.NamespaceNames(asking)
	if err != nil {
		return err
	}
	if wallClock().Sub(s.answered) > s.Patience {
		// After an outage, or this machine's sleep, a watch may hang on a connection that is gone.
		user, err := s.Manager.Identity(asking)
		if err != nil {
			return err
		}
		s.stopAll()
		s.views = viewer{diagnosis.ReaderOf(user)}
	}
	scope := scope{Admin: s.views.Admin, ViewsSite: s.views.ViewsSite, Acts: s.views.Admin || len(s.views.Owns) > 0, Namespaces: namespaces}
	switch {
	case s.Namespace != "" && !slices.Contains(namespaces, s.Namespace):
		scope.Namespaces = []string{}
		scope.Missing = fmt.Sprintf("there is no namespace %q that you may read. `muster get namespaces` lists those that there are", s.Namespace)
	case s.Namespace != "":
		scope.Namespaces = []string{s.Namespace}
	case scope.ViewsSite:
		scope.Whole, scope.Namespaces = true, []string{metav1.NamespaceAll}
	}
	s.follow(ctx, s.followers(scope))
	s.answered = began
	s.site.setScope(scope)
	s.site.setState(survey, sourceState{loaded: true, asOf: began})
	return nil
}

func (s *surveyor) followers(scope scope) []*follower {
	manager, v := s.Manager, s.views
	var all, hosts, tenants metav1.ListOptions
	if s.Namespace != "" {
		hosts.LabelSelector, tenants.FieldSelector = api.LabelNamespace+"="+s.Namespace, "metadata.name="+s.Namespace
	}
	followers := []*follower{
		newFollower(source{kind: "hosts"}, manager.Hosts(), hosts, v.host),
		newFollower(source{kind: "tenants"}, manager.Tenants(), tenants, v.tenant),
	}
	if scope.ViewsSite {
		backups := newFollower(source{kind: "backups"}, manager.SiteConfigs(), all, v.backups)
		// Until a SiteConfig is written its status is worked out for each request, and no watch hears of a change.
		backups.relistAfter = s.Patience
		followers = append(followers, backups,
			newFollower(source{kind: "pools"}, manager.Pools(), all, v.pool),
			newFollower(source{kind: "members"}, manager.Members(), all, s.rememberMember))
	}
	if scope.Admin {
		followers = append(followers, s.storeMembers(), s.newestBackup())
	}
	if scope.Whole {
		followers = append(followers, newFollower(source{kind: "templates"}, manager.ClusterTemplates(), all, v.template))
	}
	for _, namespace := range scope.Namespaces {
		followers = append(followers,
			newFollower(source{"clusters", namespace}, manager.Clusters(namespace), all, v.cluster),
			newFollower(source{"apps", namespace}, manager.Apps(namespace), all, v.app),
			newFollower(source{"snapshots", namespace}, manager.Snapshots(namespace), all, viewSnapshot),
			// A large site has too many events about its hosts to hold in a page.
			newFollower(source{"events", namespace}, manager.Events(namespace), metav1.ListOptions{FieldSelector: "involvedObject.kind!=Host"}, v.event))
	}
	return followers
}

// newestBackup asks for what the store does not have, since each manager keeps its own backups.
func (s *surveyor) newestBackup() *follower {
	list := func(ctx context.Context) (map[string]json.RawMessage, string, error) {
		taken, err := s.Manager.NewestBackup(ctx)
		// A manager that cannot read its backups says so in the condition BackedUp.
		if apierrors.IsInternalError(err) || err == nil && taken.IsZero() {
			return nil, "", nil
		} else if err != nil {
			return nil, "", err
		}
		view, err := taken.MarshalJSON()
		return map[string]json.RawMessage{"site": view}, "", err
	}
	return &follower{source: source{kind: "newestBackup"}, list: list, relistAfter: s.Patience}
}

// follow starts those that do not run yet, and drops every other source.
func (s *surveyor) follow(ctx context.Context, followers []*follower) {
	wanted := map[source]bool{survey: true}
	for _, f := range followers {
		if wanted[f.source] = true; s.running[f.source] != nil {
			continue
		}
		s.site.expect(f.source)
		ctx, cancel := context.WithCancel(ctx)
		var work wait.Group
		work.Start(func() { f.run(ctx, s.site) })
		s.running[f.source] = func() {
			cancel()
			work.Wait()
		}
	}
	for from, stop := range s.running {
		if !wanted[from] {
			stop()
			delete(s.running, from)
		}
	}
	s.site.keepOnly(wanted)
}

func (s *surveyor) stopAll() {
	for _, stop := range s.running {
		stop()
	}
	clear(s.running)
}

// wallClock has no monotonic reading, which would stand still while the machine sleeps.
func wallClock() time.Time { return time.Now().Round(0) }
