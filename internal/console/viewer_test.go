package console

import (
	"path/filepath"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/manager/managertest"
)

func TestAViewerHasTheConsole(t *testing.T) {
	s := managertest.NewSite(t)
	s.AddHosts(1)
	s.CreateCluster("shop", 1, 0)
	_, err := s.Tenants().Create(t.Context(), &api.Tenant{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, metav1.CreateOptions{})
	s.Must(err)
	admin, err := clientcmd.BuildConfigFromFlags("", filepath.Join(s.First.Dir, "admin.kubeconfig"))
	s.Must(err)
	for namespace, seesSite := range map[string]bool{"": true, "default": false} {
		token, err := s.CreateToken(t.Context(), api.TokenRequest{Role: api.RoleViewer, Namespace: namespace})
		s.Must(err)
		config := rest.AnonymousClientConfig(admin)
		config.BearerToken = token.Token
		viewer, err := client.New(config)
		s.Must(err)
		page := listenTo(t, Config{Manager: viewer})
		page.untilItHas("hosts h1", "clusters default/shop")
		if len(page.last.Forbidden) > 0 || page.keys["members m1"] != seesSite || page.keys["backups default"] != seesSite || page.last.Trouble != "" {
			t.Errorf("the page of a viewer of %q was told %+v", namespace, page.last)
		}
	}
}
