package offsite

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/manager/backup"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// Sender sends one manager's backups, and the files that they name, to spec.backup.to.
type Sender struct {
	Store   *store.Store
	Backups backup.Dir
	Files   blob.Dir
	// Obtain fetches a file that only other managers have.
	Obtain func(ctx context.Context, digest string) error

	// keyOf has the ID of the key that a file is known to be under, by its place and name.
	keyOf sync.Map
}

// Outcome is how a round ended.
type Outcome struct {
	To     string
	Newest backup.Entry
	// Missing are the owners of the files that no manager has whole.
	Missing []string
	Err     error
}

// Send brings the destination up to date once.
func (c *Sender) Send(ctx context.Context, view store.View) *Outcome {
	r := &round{Sender: c, spec: record.SiteBackup(view), series: backup.SeriesOf(view)}
	login, err := loginOf(view, r.spec.Credentials)
	dataDir, _ := filepath.Abs(filepath.Dir(string(c.Backups)))
	if within, apart := filepath.Rel(dataDir, r.spec.Directory()); apart == nil && filepath.IsLocal(within) {
		err = errors.New("that is inside the manager's data directory, and would be lost with it; name another place")
	}
	if err == nil {
		r.to, err = Open(r.spec, login, c.Store.Keys())
	}
	if err == nil {
		defer r.to.Close()
		err = r.run(ctx)
	}
	return &Outcome{To: r.spec.To, Newest: r.backups.Of(r.series, time.Now()).Newest(), Missing: r.missing, Err: err}
}

func loginOf(view store.View, ref *api.SecretRef) (Login, error) {
	if ref == nil {
		return Login{}, nil
	}
	secret := record.Secrets.Get(view, store.Key(ref.Namespace, ref.Name))
	if secret == nil {
		return Login{}, fmt.Errorf("spec.backup.credentials names Secret %q, which is not in namespace %q; create it", ref.Name, ref.Namespace)
	}
	login, err := LoginFrom(func(name string) string { return string(secret.Data[name]) })
	if err != nil {
		return Login{}, fmt.Errorf("%w as keys of Secret %q in namespace %q; add them", err, ref.Name, ref.Namespace)
	}
	login.Authority = secret.Data["ca.crt"]
	return login, nil
}
