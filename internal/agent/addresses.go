package agent

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/protocol"
)

// inspectAt comes before the report of a plan with another address, which would otherwise say that the host lacks that.
func (a *agent) inspectAt(ctx context.Context, address netip.Addr) {
	a.status.edit(func(*protocol.Report) { a.status.address = address })
	a.inspect(ctx)
}

// presentAddresses answers an AddressesCall. An address that the host has gained beside those of its claim is no reason to move.
func presentAddresses(os hostos.Inspector, call protocol.AddressesCall) ([]netip.Prefix, error) {
	lacks := func(known netip.Prefix) bool {
		found, err := os.Addresses(known.Addr())
		return err != nil || found[0] != known
	}
	want := call.Want
	if len(call.Known) > 0 && (!want.IsValid() || want == call.Known[0].Addr()) {
		if !slices.ContainsFunc(call.Known, lacks) {
			return call.Known, nil
		}
		if _, err := os.Addresses(call.Known[0].Addr()); err == nil {
			want = call.Known[0].Addr()
		}
	}
	found, err := os.Addresses(want)
	if err != nil {
		return nil, fmt.Errorf("%w. Give --address with one that it has", err)
	}
	return found, nil
}
