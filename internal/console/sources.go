package console

import (
	"context"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/api"
)

// surveyEvery is how soon the console notices a manager that hangs, which to a watch looks like a quiet site.
const surveyEvery = 10 * time.Second

// followSite keeps the site current until ctx ends.
func followSite(ctx context.Context, config Config, site *site) {
	var running sync.WaitGroup
	defer running.Wait()
	start := func(followers ...*follower) {
		for _, f := range followers {
			running.Go(func() { f.run(ctx) })
		}
	}
	survey := source{kind: "namespaces"}
	site.setState(survey, sourceState{})

	manager := config.Manager
	var all, hosts metav1.ListOptions
	if config.Namespace != "" {
		hosts.LabelSelector = api.LabelNamespace + "=" + config.Namespace
	}
	start(
		newFollower(site, source{kind: "hosts"}, manager.Hosts(), hosts, viewHost),
		newFollower(site, source{kind: "pools"}, manager.Pools(), all, viewPool),
		newFollower(site, source{kind: "members"}, manager.Members(), all, viewMember),
	)
	followed, surveyed := map[string]bool{}, false
	find := manager.VisibleNamespaces
	var pause time.Duration
	_ = wait.DelayFunc(func() time.Duration { return pause }).Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, surveyEvery)
		defer cancel()
		namespaces, err := find(ctx)
		if err != nil {
			site.setState(survey, sourceState{loaded: surveyed, trouble: troubleOf(err)})
			pause = pauseAfter(err)
			return false, nil
		}
		if !slices.Contains(namespaces, metav1.NamespaceAll) {
			// Asking for all again would put a refusal in the audit log each time.
			find = manager.NamespaceNames
		}
		if config.Namespace != "" {
			namespaces = []string{config.Namespace}
		}
		for _, namespace := range namespaces {
			if followed[namespace] {
				continue
			}
			followed[namespace] = true
			start(
				newFollower(site, source{"clusters", namespace}, manager.Clusters(namespace), all, viewCluster),
				newFollower(site, source{"apps", namespace}, manager.Apps(namespace), all, viewApp),
				// A large site has too many events about its hosts to hold in a page.
				newFollower(site, source{"events", namespace}, manager.Events(namespace), metav1.ListOptions{FieldSelector: "involvedObject.kind!=Host"}, viewEvent),
			)
		}
		surveyed, pause = true, surveyEvery
		site.setState(survey, sourceState{loaded: true})
		return false, nil
	})
}
