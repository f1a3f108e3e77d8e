package console

import (
	"context"
	"encoding/json"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestAKindThatTheManagerGainsIsShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		upgrade, site := time.Now().Add(time.Hour), newSite("site", time.Minute)
		f := &follower{source: source{kind: "templates"}, relistAfter: watchLife}
		f.list = func(context.Context) (map[string]json.RawMessage, string, error) {
			if time.Now().Before(upgrade) {
				return nil, "", apierrors.NewNotFound(schema.GroupResource{}, "")
			}
			return map[string]json.RawMessage{"default/web": json.RawMessage("{}")}, "1", nil
		}
		site.expect(f.source)
		ctx, cancel := context.WithDeadline(t.Context(), upgrade.Add(2*time.Minute))
		defer cancel()
		if f.run(ctx, site); len(site.views) != 1 || site.states[f.source].forbidden {
			t.Errorf("after the upgrade the site has %v, and the source is %+v", site.views, site.states[f.source])
		}
	})
}
