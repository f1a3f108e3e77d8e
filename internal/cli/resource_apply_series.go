package cli

import (
	"crypto/rand"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/rest"
	"k8s.io/kubectl/pkg/cmd/apply"

	"github.com/muster/muster/api"
)

// appliedAtOnce is how many objects may await their answers.
const appliedAtOnce = 64

// applyInSeries is options.Run, but does not wait for one object's answer before it sends the next of the same kind.
// The writes take effect in the input's order all the same, which decides what clusters get when hosts run short.
func applyInSeries(options *apply.ApplyOptions, heedsOrder func() bool) error {
	objects, err := options.GetObjects()
	if err != nil {
		return err
	} else if len(objects) == 0 {
		return options.Run()
	}
	var running errgroup.Group
	running.SetLimit(appliedAtOnce)
	failures, last := make([]error, len(objects)), &seriesClient{series: rand.Text(), sent: make(chan struct{}), ended: make(chan struct{})}
	close(last.sent)
	close(last.ended)
	for i, object := range objects {
		if i > 0 && (!heedsOrder() || object.Mapping.Resource != objects[i-1].Mapping.Resource) {
			<-last.ended
		}
		client := &seriesClient{RESTClient: object.Client, series: last.series, before: last, sent: make(chan struct{}), ended: make(chan struct{})}
		object.Client, last = client, client
		own := *options
		own.SetObjects([]*resource.Info{object})
		own.VisitedUids, own.VisitedNamespaces, own.PostProcessorFn = sets.New[types.UID](), sets.New[string](), nil
		own.ToPrinter = func(operation string) (printers.ResourcePrinter, error) {
			client.skip()
			<-client.before.ended
			return options.ToPrinter(operation)
		}
		running.Go(func() error {
			failures[i] = own.Run()
			client.skip()
			<-client.before.ended
			close(client.ended)
			return nil
		})
	}
	_ = running.Wait()
	if err := utilerrors.Reduce(utilerrors.NewAggregate(failures)); err != nil {
		return err
	}
	return options.PostProcessorFn()
}

// seriesClient is one object's client. It numbers the object's first write once all objects before it have numbered theirs, or need none.
type seriesClient struct {
	resource.RESTClient
	series string
	before *seriesClient

	once sync.Once
	// next is the number of the next object's write. It is set when sent is closed.
	next int
	// ended is closed when this object and all before it have been applied and printed.
	sent, ended chan struct{}
}

func (c *seriesClient) Post() *rest.Request { return c.number(c.RESTClient.Post()) }

func (c *seriesClient) Patch(kind types.PatchType) *rest.Request {
	return c.number(c.RESTClient.Patch(kind))
}

func (c *seriesClient) skip() { c.number(nil) }

func (c *seriesClient) number(write *rest.Request) *rest.Request {
	c.once.Do(func() {
		defer close(c.sent)
		<-c.before.sent
		if c.next = c.before.next; write != nil {
			write.SetHeader(api.OrderHeader, fmt.Sprint(c.series, "/", c.next))
			c.next++
		}
	})
	return write
}
