// Package bundle gathers what somebody needs to find a fault from afar. It never reads a Secret, and all that it writes passes
// through a redactor.
package bundle

import (
	"context"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/buildinfo"
	"github.com/muster/muster/internal/export"
)

const (
	format = 1
	// top is the archive's one directory.
	top = "muster-support"
)

// Options say what to gather besides the resources.
type Options struct {
	// Namespace, if set, leaves out the other tenants' resources and hosts.
	Namespace string
	// Hosts are asked for their checks and logs. Without any, MaxHosts are picked.
	Hosts    []string
	MaxHosts int
	// Lines is how much of each program's log is taken.
	Lines int
	// Logs are further texts, such as a manager's journal.
	Logs []Log
}

// Log is a text from this machine.
type Log struct{ Name, Text string }

// Bundle is what was gathered.
type Bundle struct {
	// Missing says what could not be gathered, and why. What the caller may not read is not listed.
	Missing []string
	// Asked are the hosts whose agents were asked.
	Asked []string

	manager  *client.Client
	objects  dynamic.Interface
	kinds    *discovery.DiscoveryClient
	redactor redactor

	mutex sync.Mutex
	files map[string]string
}

// Gather takes what it can get. If the manager cannot be read, it returns the error along with a bundle of the rest.
func Gather(ctx context.Context, config *rest.Config, options Options, progress io.Writer) (*Bundle, error) {
	b := &Bundle{files: map[string]string{}}
	config = rest.CopyConfig(config)
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	if config.Timeout == 0 {
		config.Timeout = time.Minute
	}
	err := b.connect(config)
	if err == nil {
		err = b.addSite(ctx, options, progress)
	}
	b.miss("the site", err)
	for i, log := range options.Logs {
		b.add(fmt.Sprintf("logs/%d-%s", i+1, filepath.Base(log.Name)), b.redactor.text(log.Text))
	}
	slices.Sort(b.Missing)
	b.addYAML("bundle.yaml", struct {
		Format  int       `json:"format"`
		Muster  string    `json:"muster"`
		Time    time.Time `json:"time"`
		Missing []string  `json:"missing,omitempty"`
	}{format, buildinfo.Version(), time.Now().UTC().Truncate(time.Second), b.Missing})
	return b, err
}

func (b *Bundle) connect(config *rest.Config) (err error) {
	if b.manager, err = client.New(config); err != nil {
		return err
	}
	if b.objects, err = dynamic.NewForConfig(config); err != nil {
		return err
	}
	b.kinds, err = discovery.NewDiscoveryClientForConfig(config)
	return err
}

func (b *Bundle) addSite(ctx context.Context, options Options, progress io.Writer) error {
	fmt.Fprintln(progress, "Reading the resources")
	if err := b.addResources(ctx, options.Namespace); err != nil {
		return err
	}
	if options.Namespace == "" {
		if result, err := b.manager.Check(ctx); !b.miss("the check", err) {
			b.addYAML("check.yaml", result)
		}
		if metrics, err := b.kinds.RESTClient().Get().AbsPath("/metrics").DoRaw(ctx); !b.miss("the metrics", err) {
			b.add("metrics.txt", string(metrics))
		}
	}
	return b.addHosts(ctx, options, progress)
}

// add takes content that has been redacted.
func (b *Bundle) add(name, content string) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.files[name] = content
}

func (b *Bundle) addYAML(name string, value any) {
	if encoded, err := yaml.Marshal(value); !b.miss(name, err) {
		b.add(name, string(encoded))
	}
}

// miss reports whether err is not nil, and notes it.
func (b *Bundle) miss(what string, err error) bool {
	if err != nil && !apierrors.IsForbidden(err) {
		b.mutex.Lock()
		defer b.mutex.Unlock()
		b.Missing = append(b.Missing, what+": "+b.redactor.text(err.Error()))
	}
	return err != nil
}

// WriteArchive writes a .tar.gz.
func (b *Bundle) WriteArchive(out io.Writer) error {
	var files []export.File
	for _, name := range slices.Sorted(maps.Keys(b.files)) {
		files = append(files, export.File{Name: top + "/" + name, Content: []byte(b.files[name])})
	}
	return export.WriteFiles(out, files, time.Now().Truncate(time.Second))
}
