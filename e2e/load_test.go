package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

// load calls again and again, and counts.
type load struct {
	calls    int
	failures []string
}

func (c *longLived) underLoad(work func(), calls map[string]func(context.Context, int) error) map[string]*load {
	ctx, stop := context.WithTimeout(c.t.Context(), 2*time.Hour)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	loads := map[string]*load{}
	for name, call := range calls {
		l := &load{}
		loads[name] = l
		running.Go(func() {
			wait.Until(func() {
				one, cancel := context.WithTimeout(context.Background(), 30*time.Second)
				l.calls++
				if err := call(one, l.calls); err != nil {
					l.failures = append(l.failures, time.Now().Format(time.TimeOnly)+" "+err.Error())
				}
				cancel()
			}, 100*time.Millisecond, ctx.Done())
		})
	}
	work()
	return loads
}

func (c *longLived) apiWriter() func(context.Context, int) error {
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(c.muster("kubeconfig", "shop")))
	c.ok(err)
	config.QPS = -1
	configMaps := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps(metav1.NamespaceDefault)
	return func(ctx context.Context, n int) error {
		_, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("written-", n)}}, metav1.CreateOptions{})
		return err
	}
}

func (c *longLived) appReader() func(context.Context, int) error {
	c.apply(`{apiVersion: muster.dev/v1, kind: App, metadata: {name: web}, spec: {cluster: shop, replicas: 2, terminationGracePeriodSeconds: 3, containers: [
		{name: web, image: "localhost/busybox:lab", command: [httpd, -f, -p, "8080", -h, /etc], ports: [{port: 8080, scope: public}], readiness: {port: 8080}}]}}`, "--wait")
	url := "http://" + c.muster("get", "cluster", "shop", "-o", "jsonpath={.status.addresses[0]}") + ":8080/hostname"
	web := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	return func(ctx context.Context, _ int) error {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		response, err := web.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if body, err := io.ReadAll(response.Body); err != nil || !strings.HasPrefix(string(body), "web-") {
			return errors.Join(fmt.Errorf("it answers %q", body), err)
		}
		return nil
	}
}
