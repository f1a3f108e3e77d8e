package cli

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/muster/muster/internal/manager"
	"github.com/muster/muster/internal/manager/kv/etcdkv"
)

type storeOptions struct{}

func (o *storeOptions) addFlags(*pflag.FlagSet) {}

// open sets config.Backend. The rest of config is already filled in.
func (o *storeOptions) open(ctx context.Context, config *manager.Config) (err error) {
	config.Backend, err = etcdkv.Embed(ctx, config.Dir.Etcd())
	return err
}
