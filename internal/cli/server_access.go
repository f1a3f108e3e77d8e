package cli

import (
	"github.com/spf13/pflag"

	"github.com/muster/muster/internal/manager/auth"
)

type accessOptions struct{ auth.Options }

func (o *accessOptions) addFlags(*pflag.FlagSet) {}
