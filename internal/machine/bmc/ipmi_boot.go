package bmc

import (
	"context"

	"github.com/bougou/go-ipmi/pkg/types"

	"github.com/muster/muster/api"
)

func (ipmiSession) abilities() (Abilities, error) { return Abilities{}, nil }

// override must be followed by the power command within 60 seconds, or the BMC forgets it.
func (s ipmiSession) override(ctx context.Context, mediaURL string) error {
	if mediaURL != "" {
		return failure(api.ReasonBMCFailed, "speaks IPMI, which has no virtual media; set spec.boot.method to network, or use Redfish")
	}
	flags, err := s.bootFlags(ctx)
	if err != nil {
		return err
	}
	if err := s.client.SetBootDevice(ctx, types.BootDeviceSelectorForcePXE, bootMode(flags), false); err != nil {
		return commandError(err)
	}
	// The valid bit is not checked, since some BMCs never report it.
	if flags, err = s.bootFlags(ctx); err == nil && flags.BootDeviceSelector != types.BootDeviceSelectorForcePXE {
		return errOverrideDropped
	}
	return err
}

// bootMode is for new flags, which must name one. Cleared flags read as legacy on any machine, and a BIOS has no use for the bit.
func bootMode(old types.BootOptionParam_BootFlags) types.BIOSBootType {
	if old.BootFlagsValid {
		return old.BIOSBootType
	}
	return types.BIOSBootTypeEFI
}

func (s ipmiSession) endOverride(ctx context.Context) error {
	flags, err := s.bootFlags(ctx)
	if err != nil || flags.BootDeviceSelector == types.BootDeviceSelectorNoOverride {
		return err
	}
	if err := s.client.SetSystemBootOptionsParamFor(ctx, &types.BootOptionParam_BootFlags{BIOSBootType: flags.BIOSBootType}); err != nil {
		return commandError(err)
	}
	return nil
}

func (s ipmiSession) bootFlags(ctx context.Context) (flags types.BootOptionParam_BootFlags, err error) {
	if err := s.client.GetSystemBootOptionsParamFor(ctx, &flags); err != nil {
		return flags, commandError(err)
	}
	return flags, nil
}
