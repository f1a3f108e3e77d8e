package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/cli/progress"
)

// deletions stands between kubectl's delete and the manager. kubectl's requests have no context that could carry the order to
// erase volumes, and its code does not say which Clusters it has deleted.
type deletions struct {
	env          *environment
	eraseVolumes bool

	mu       sync.Mutex
	clusters []*api.Cluster
}

// watchDeletions must come before the command makes a client.
func watchDeletions(env *environment, eraseVolumes bool) *deletions {
	d := &deletions{env: env, eraseVolumes: eraseVolumes}
	env.kube.WrapConfigFn = func(config *rest.Config) *rest.Config {
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return deletionSpy{next, d} })
		return config
	}
	return d
}

type deletionSpy struct {
	next    http.RoundTripper
	deleted *deletions
}

func (s deletionSpy) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodDelete && s.deleted.eraseVolumes {
		request = request.Clone(request.Context())
		query := request.URL.Query()
		query.Set(api.EraseVolumesParameter, api.EraseAllGroups)
		request.URL.RawQuery = query.Encode()
	}
	response, err := s.next.RoundTrip(request)
	if err != nil || request.Method != http.MethodDelete || path.Base(path.Dir(request.URL.Path)) != "clusters" {
		return response, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	response.Body = io.NopCloser(bytes.NewReader(body))
	if cluster := new(api.Cluster); json.Unmarshal(body, cluster) == nil && cluster.UID != "" {
		s.deleted.mu.Lock()
		defer s.deleted.mu.Unlock()
		s.deleted.clusters = append(s.deleted.clusters, cluster)
	}
	return response, nil
}

// report says what remains of each deleted Cluster, and how to bring it back. The deletion stands whether or not that can be found out.
func (d *deletions) report(ctx context.Context) {
	for _, cluster := range d.clusters {
		var remains string
		manager, err := d.env.client()
		if err == nil {
			remains, err = remainsOf(ctx, manager, cluster)
		}
		if err != nil {
			remains = fmt.Sprintf("the snapshots of cluster %s cannot be listed: %v. See `muster get snapshots -n %s`", cluster.Name, err, cluster.Namespace)
		}
		if remains != "" {
			fmt.Fprintln(d.env.ErrOut, progress.Clean(remains))
		}
	}
}

func remainsOf(ctx context.Context, manager *client.Client, cluster *api.Cluster) (string, error) {
	undo := "muster restore --cluster " + cluster.Name + " -n " + cluster.Namespace
	switch now, err := manager.Clusters(cluster.Namespace).Get(ctx, cluster.Name, metav1.GetOptions{}); {
	case apierrors.IsNotFound(err) || err == nil && now.UID != cluster.UID:
	case err != nil:
		return "", err
	case now.DeletionTimestamp == nil:
		// It was a dry run.
		return "", nil
	default:
		return fmt.Sprintf("once cluster %s is gone, `%s` brings it back from the newest of `muster get snapshots -n %s`", cluster.Name, undo, cluster.Namespace), nil
	}
	snapshots, err := snapshotsNamed(ctx, manager, cluster.Namespace, cluster.Name)
	if err != nil {
		return "", err
	}
	snapshots = slices.DeleteFunc(snapshots, func(s api.Snapshot) bool {
		return s.Status.ClusterUID != string(cluster.UID) && s.Name != cluster.Annotations[api.AnnotationRestoredFrom]
	})
	if len(snapshots) == 0 {
		return fmt.Sprintf("no snapshot of cluster %s remains%s", cluster.Name, whyNoLastSnapshot(ctx, manager, cluster)), nil
	}
	newest := snapshots[len(snapshots)-1]
	if newest.Status.Cause == api.SnapshotLast && newest.Status.ClusterUID == string(cluster.UID) {
		return fmt.Sprintf("the last snapshot of cluster %s is %s. `%s` brings the cluster back, without the data of its volumes", cluster.Name, newest.Name, undo), nil
	}
	return fmt.Sprintf("cluster %s has no last snapshot%s. The newest that remains is %s, of %s, which `%s --snapshot %[3]s` goes back to", cluster.Name,
		whyNoLastSnapshot(ctx, manager, cluster), newest.Name, newest.CreationTimestamp.UTC().Format(time.RFC3339), undo), nil
}

// whyNoLastSnapshot returns the cause that the cluster's event gives, in brackets, or "".
func whyNoLastSnapshot(ctx context.Context, manager *client.Client, cluster *api.Cluster) string {
	events, err := manager.Events(cluster.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(cluster.UID)})
	if err != nil {
		return ""
	}
	for _, event := range events.Items {
		_, cause, _ := strings.Cut(event.Message, ": ")
		if end := strings.LastIndex(cause, ". "); event.Reason == api.ReasonNoLastSnapshot && end > 0 {
			return " (" + cause[:end] + ")"
		}
	}
	return ""
}
