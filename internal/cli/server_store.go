package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/durable/etcddata"
	"github.com/muster/muster/internal/manager"
	"github.com/muster/muster/internal/manager/kv"
	"github.com/muster/muster/internal/manager/kv/consulkv"
	"github.com/muster/muster/internal/manager/kv/etcdkv"
	"github.com/muster/muster/internal/manager/membership/joining"
)

type storeOptions struct {
	url, keyFile, token, quota string
	join                       []string
	access                     kv.Access
	history                    time.Duration
}

func (o *storeOptions) addFlags(flags *pflag.FlagSet) {
	o.addStoreFlags(flags)
	flags.DurationVar(&o.history, "store-history", 5*time.Minute, "compact the whole of an external etcd's history once it is this old; 0 leaves that to etcd")
	flags.StringVar(&o.quota, "store-quota", "", "the size that the store may reach, such as 16Gi; records may fill a third (default: 8Gi for the embedded etcd, else etcd's own or 2Gi)")
	flags.StringSliceVar(&o.join, "join", nil, "the https:// URLs of managers to join, on the first start")
	flags.StringVar(&o.token, "token", "", "for --join, from \"muster member token\"; $MUSTER_TOKEN keeps it out of the process list")
}

func (o *storeOptions) addStoreFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.url, "store", "", "etcd://HOST:PORT,.../PREFIX or consul://HOST:PORT,.../PREFIX (default: an embedded etcd)")
	flags.BoolVar(&o.access.TLS, "store-tls", false, "reach --store over TLS; implied by --store-ca and --store-cert")
	flags.StringVar(&o.access.AuthorityFile, "store-ca", "", "a PEM file of the CAs to trust for --store (default: the system's)")
	flags.StringVar(&o.access.CertificateFile, "store-cert", "", "a PEM file with the client certificate for --store")
	flags.StringVar(&o.access.KeyFile, "store-key", "", "a PEM file with the key of --store-cert")
	flags.StringVar(&o.access.CredentialsFile, "store-credentials-file", "", "a file with etcd's USER:PASSWORD, or Consul's token")
	flags.StringVar(&o.keyFile, "encryption-key-file", "", "the site's encryption key (default: encryption.key in --data-dir)")
}

func (o *storeOptions) check() (remote kv.Remote, err error) {
	var faults []error
	if o.url != "" {
		if remote, err = kv.ParseRemote(o.url, o.access); err != nil {
			faults = append(faults, fmt.Errorf("--store: %w", err))
		}
	} else if o.access != (kv.Access{}) {
		faults = append(faults, errors.New("the --store-... flags need --store"))
	}
	if o.quota != "" {
		if quota, err := api.ParseQuantity(o.quota); err != nil || quota.Value() < 32<<20 {
			faults = append(faults, fmt.Errorf("--store-quota %.40q must be a size of at least 32Mi", o.quota))
		} else {
			remote.Quota = quota.Value()
		}
	}
	if o.history != 0 && o.history < time.Minute {
		faults = append(faults, fmt.Errorf("--store-history %s is too short; give at least 1m, or 0", o.history))
	}
	for _, server := range o.join {
		if parsed, err := url.Parse(server); err != nil || parsed.Scheme != "https" || parsed.Host == "" || parsed.User != nil {
			faults = append(faults, errors.New("--join takes URLs like https://m1.example:7443"))
		}
	}
	return remote, errors.Join(faults...)
}

// open sets config.Backend, and for the embedded store leaves config.Listener only the API's share of the port.
func (o *storeOptions) open(ctx context.Context, config *manager.Config) error {
	remote, err := o.check()
	if err != nil {
		return usageError{err}
	}
	if o.keyFile != "" {
		config.Dir.KeyFile = o.keyFile
	}
	if o.url == "" {
		return o.embed(ctx, config, remote.Quota)
	}
	if etcdkv.HasData(config.Dir.Etcd()) {
		return fmt.Errorf("%s holds an embedded store, which --store would leave behind; leave out --store, or give another --data-dir", config.Dir.Etcd())
	}
	if len(o.join) > 0 && !config.Dir.HasKey() {
		if _, err := o.askToJoin(ctx, config, ""); err != nil {
			return err
		}
	}
	config.KeepsHistory = o.history == 0
	config.Backend, err = dialStore(ctx, remote, config.Log)
	if etcd, ok := config.Backend.(*etcdkv.Backend); ok && o.history > 0 {
		go etcd.KeepCompacted(o.history, config.Log)
	}
	return err
}

// dialStore returns once the store answers.
func dialStore(ctx context.Context, remote kv.Remote, log *slog.Logger) (backend kv.Backend, err error) {
	if remote.Scheme == kv.Consul {
		backend, err = consulkv.Dial(remote)
	} else {
		backend, err = etcdkv.Dial(remote)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", remote, err)
	}
	if err = kv.Await(ctx, backend, log.With("store", remote.String())); errors.Is(err, kv.ErrDenied) {
		err = fmt.Errorf("%w; check --store-credentials-file", err)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", remote, err), backend.Close())
	}
	return backend, nil
}

func (o *storeOptions) embed(ctx context.Context, config *manager.Config, quota int64) error {
	if err := etcdkv.Check(config.Dir.Etcd()); err != nil {
		return err
	}
	if err := etcddata.DiscardUnfinished(config.Dir.Etcd()); err != nil {
		return err
	}
	// An empty store that was made here would stand in the way of the restore.
	if len(o.join) == 0 && !etcdkv.HasData(config.Dir.Etcd()) {
		if err := config.Dir.MayFound(); err != nil {
			return err
		}
	}
	port := joining.Share(config.Listener, etcdkv.PeerName)
	settings := etcdkv.Config{Dir: config.Dir.Etcd(), Name: config.Name, Address: config.Advertise, Peers: port.Peers, Quota: quota, Log: config.Log}
	retries := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 1.3, Jitter: 5, Steps: 9}
	for {
		if len(o.join) > 0 && !etcdkv.HasData(settings.Dir) {
			welcome, err := o.askToJoin(ctx, config, config.Advertise)
			if err != nil {
				return err
			}
			settings.Invitation = welcome.Invitation
		}
		member, err := etcdkv.Start(ctx, settings)
		if err == nil {
			config.Backend, config.Listener = member, port.API
			go func() {
				if removed := member.Wait(); removed != nil {
					time.Sleep(time.Second) // for the answer to `member remove`, if this manager was the one asked
					port.API.Fail(removed)
				}
			}()
			return kv.Await(ctx, member, config.Log)
		}
		// An invitation goes stale when another manager joins in the same moment.
		if settings.Invitation == nil || etcdkv.HasData(settings.Dir) || retries.Steps == 0 {
			return err
		}
		config.Log.Warn("cannot join yet; trying again", "error", err)
		time.Sleep(retries.Step())
	}
}

func (o *storeOptions) askToJoin(ctx context.Context, config *manager.Config, address string) (joining.Welcome, error) {
	if o.token == "" {
		return joining.Welcome{}, usagef("--join needs a token from `muster member token`, in $MUSTER_TOKEN or --token")
	}
	welcome, err := joining.Ask(ctx, o.join, joining.Request{Token: o.token, Name: config.Name, Address: address}, config.Log)
	if err != nil {
		return welcome, err
	}
	return welcome, config.Dir.KeepKey(welcome.EncryptionKey)
}
