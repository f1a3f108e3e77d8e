// Package speaker announces single addresses to a host's routers, through GoBGP. It dials, never listens, and takes no routes.
package speaker

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"

	gobgp "github.com/osrg/gobgp/v4/api"
	"github.com/osrg/gobgp/v4/pkg/apiutil"
	"github.com/osrg/gobgp/v4/pkg/packet/bgp"
	"github.com/osrg/gobgp/v4/pkg/server"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

const (
	// The times of a session, in seconds.
	holdTime, keepalive, retry, restartTime, deferral = 9, 3, 3, 30, 1

	bfdInterval   = 200 * time.Millisecond
	bfdMultiplier = 3
)

// Speaker is one host's. Only Sessions may be called beside its other methods.
type Speaker struct {
	self   protocol.Peer
	server *server.BgpServer
	causes *causes

	// routers are those that have been added, and communities what the policy was last made from.
	routers     map[netip.Addr]protocol.Router
	communities map[netip.Addr][]string
	announced   []netip.Addr
	// outdated has, for each session that is up with settings which have changed, when they did.
	outdated map[netip.Addr]time.Time
}

// Start returns a Speaker without routers.
func Start(ctx context.Context, self protocol.Peer, asn uint32, log *slog.Logger) (*Speaker, error) {
	s := &Speaker{self: self, causes: newCauses(log), routers: map[netip.Addr]protocol.Router{}, outdated: map[netip.Addr]time.Time{}}
	level := new(slog.LevelVar)
	level.Set(slog.LevelDebug)
	s.server = server.NewBgpServer(server.LoggerOption(slog.New(causeHandler{causes: s.causes}), level))
	go s.server.Serve()
	id := self.AddressLike(netip.IPv4Unspecified()).Addr()
	if !id.IsValid() {
		sum := sha256.Sum256(self.Address().AsSlice())
		id = netip.AddrFrom4([4]byte{10, sum[0], sum[1], sum[2]})
	}
	err := s.server.StartBgp(ctx, &gobgp.StartBgpRequest{Global: &gobgp.Global{Asn: asn, RouterId: id.String(), ListenPort: -1}})
	if err == nil {
		err = s.setPolicies(ctx, nil)
	}
	for direction, name := range map[gobgp.PolicyDirection]string{gobgp.PolicyDirection_POLICY_DIRECTION_IMPORT: "import", gobgp.PolicyDirection_POLICY_DIRECTION_EXPORT: "export"} {
		if err == nil {
			err = s.server.SetPolicyAssignment(ctx, &gobgp.SetPolicyAssignmentRequest{Assignment: &gobgp.PolicyAssignment{
				Name: "global", Direction: direction, Policies: []*gobgp.Policy{{Name: name}}, DefaultAction: gobgp.RouteAction_ROUTE_ACTION_REJECT,
			}})
		}
	}
	if err != nil {
		s.Stop()
		return nil, fmt.Errorf("starting BGP: %w", err)
	}
	return s, nil
}

// Stop ends every session with a notification, upon which routers drop the routes at once.
func (s *Speaker) Stop() {
	// GoBGP's Stop deletes all peers in one step, which can deadlock with a BFD session that goes down.
	for address := range s.routers {
		_ = s.server.DeletePeer(context.Background(), &gobgp.DeletePeerRequest{Address: address.String()})
	}
	s.server.Stop()
}

// setPolicies lets only the host's own routes in and out, and gives them each router's communities.
func (s *Speaker) setPolicies(ctx context.Context, communities map[netip.Addr][]string) error {
	own := func(name string) *gobgp.Statement {
		return &gobgp.Statement{
			Name: name, Conditions: &gobgp.Conditions{RouteType: gobgp.Conditions_ROUTE_TYPE_LOCAL}, Actions: &gobgp.Actions{RouteAction: gobgp.RouteAction_ROUTE_ACTION_ACCEPT},
		}
	}
	request, export := &gobgp.SetPoliciesRequest{}, &gobgp.Policy{Name: "export"}
	for address, all := range communities {
		name := address.String()
		request.DefinedSets = append(request.DefinedSets, &gobgp.DefinedSet{
			DefinedType: gobgp.DefinedType_DEFINED_TYPE_NEIGHBOR, Name: name, List: []string{netip.PrefixFrom(address, address.BitLen()).String()},
		})
		adding := func(colons int) *gobgp.CommunityAction {
			if those := slices.DeleteFunc(slices.Clone(all), func(c string) bool { return strings.Count(c, ":") != colons }); len(those) > 0 {
				return &gobgp.CommunityAction{Type: gobgp.CommunityAction_TYPE_ADD, Communities: those}
			}
			return nil
		}
		statement := own(name)
		statement.Conditions.NeighborSet = &gobgp.MatchSet{Type: gobgp.MatchSet_TYPE_ANY, Name: name}
		statement.Actions.Community, statement.Actions.LargeCommunity = adding(1), adding(2)
		export.Statements = append(export.Statements, statement)
	}
	export.Statements = append(export.Statements, own("others"))
	request.Policies = []*gobgp.Policy{{Name: "import", Statements: []*gobgp.Statement{own("own")}}, export}
	return s.server.SetPolicies(ctx, request)
}

// Follow replaces the routers. The session with one stays up unless more than its communities has changed, and then for as long as turn:
// hosts have different turns, so that a change to them all takes no address off the network.
func (s *Speaker) Follow(ctx context.Context, routers []protocol.Router, turn time.Duration) error {
	wanted, communities := map[netip.Addr]protocol.Router{}, map[netip.Addr][]string{}
	for _, router := range routers {
		if len(router.Communities) > 0 {
			communities[router.Address] = router.Communities
		}
		if router.Communities = nil; router.Obstacle == "" {
			wanted[router.Address] = router
		} else if old, added := s.routers[router.Address]; added {
			// A slip in a Secret ends no session.
			wanted[router.Address] = old
		}
	}
	var errs []error
	for address, old := range s.routers {
		if reflect.DeepEqual(old, wanted[address]) {
			delete(s.outdated, address)
			continue
		}
		if s.outdated[address].IsZero() {
			s.outdated[address] = time.Now()
		}
		if time.Since(s.outdated[address]) >= turn || !s.established(ctx)[address.String()] {
			errs = append(errs, s.server.DeletePeer(ctx, &gobgp.DeletePeerRequest{Address: address.String()}))
			delete(s.routers, address)
			delete(s.outdated, address)
		}
	}
	if len(communities)+len(s.communities) > 0 && !reflect.DeepEqual(communities, s.communities) {
		if err := s.setPolicies(ctx, communities); err != nil {
			return fmt.Errorf("setting the communities: %w", err)
		}
		for address := range s.routers {
			errs = append(errs, s.server.ResetPeer(ctx, &gobgp.ResetPeerRequest{Address: address.String(), Soft: true, Direction: gobgp.ResetPeerRequest_DIRECTION_OUT}))
		}
		s.communities = communities
	}
	for address, router := range wanted {
		if _, added := s.routers[address]; added {
			continue
		}
		s.causes.forget(address.String())
		if err := s.server.AddPeer(ctx, &gobgp.AddPeerRequest{Peer: s.peerFor(router)}); err != nil {
			errs = append(errs, fmt.Errorf("adding the router %s: %w", address, err))
		} else {
			s.routers[address] = router
		}
	}
	return errors.Join(errs...)
}

// peerFor names one family only, since a router keeps stale routes for each family that graceful restart is offered for.
func (s *Speaker) peerFor(router protocol.Router) *gobgp.Peer {
	family := &gobgp.Family{Afi: gobgp.Family_AFI_IP, Safi: gobgp.Family_SAFI_UNICAST}
	if router.Address.Is6() {
		family.Afi = gobgp.Family_AFI_IP6
	}
	interval := uint32(bfdInterval.Microseconds())
	// Only with LocalRestarting does GoBGP say that the host has gone on forwarding. Otherwise the router drops the routes before it has the new ones.
	restart := &gobgp.GracefulRestart{Enabled: router.GracefulRestart, LocalRestarting: router.GracefulRestart, RestartTime: restartTime, DeferralTime: deferral}
	return &gobgp.Peer{
		Conf:            &gobgp.PeerConf{NeighborAddress: router.Address.String(), PeerAsn: router.ASN, LocalAsn: router.LocalASN, AuthPassword: router.Password},
		Transport:       &gobgp.Transport{LocalAddress: s.self.AddressLike(router.Address).Addr().String()},
		Timers:          &gobgp.Timers{Config: &gobgp.TimersConfig{HoldTime: holdTime, KeepaliveInterval: keepalive, ConnectRetry: retry, IdleHoldTimeAfterReset: retry}},
		GracefulRestart: restart,
		Bfd:             &gobgp.BfdPeerConfig{Enabled: router.BFD, DesiredMinimumTxInterval: interval, RequiredMinimumReceive: interval, DetectionMultiplier: bfdMultiplier},
		AfiSafis: []*gobgp.AfiSafi{{
			Config:            &gobgp.AfiSafiConfig{Family: family, Enabled: true},
			MpGracefulRestart: &gobgp.MpGracefulRestart{Config: &gobgp.MpGracefulRestartConfig{Enabled: router.GracefulRestart}},
		}},
	}
}

// Announce withdraws every address but these, and announces them.
func (s *Speaker) Announce(addresses []netip.Addr) error {
	for _, address := range slices.Clone(s.announced) {
		if slices.Contains(addresses, address) {
			continue
		}
		if err := s.withPath(address, func(paths []*apiutil.Path) error { return s.server.DeletePath(apiutil.DeletePathRequest{Paths: paths}) }); err != nil {
			return fmt.Errorf("withdrawing %s: %w", address, err)
		}
		s.announced = slices.DeleteFunc(s.announced, func(other netip.Addr) bool { return other == address })
		s.causes.log.Info("withdrawn", "address", address)
	}
	for _, address := range addresses {
		if slices.Contains(s.announced, address) {
			continue
		}
		if err := s.withPath(address, func(paths []*apiutil.Path) error {
			_, err := s.server.AddPath(apiutil.AddPathRequest{Paths: paths})
			return err
		}); err != nil {
			return fmt.Errorf("announcing %s: %w", address, err)
		}
		s.announced = append(s.announced, address)
		s.causes.log.Info("announced", "address", address)
	}
	return nil
}

func (s *Speaker) withPath(address netip.Addr, use func([]*apiutil.Path) error) error {
	prefix, err := bgp.NewIPAddrPrefix(netip.PrefixFrom(address, address.BitLen()))
	if err != nil {
		return err
	}
	path, own := &apiutil.Path{Family: bgp.RF_IPv4_UC, Nlri: prefix}, s.self.AddressLike(address).Addr()
	var nextHop bgp.PathAttributeInterface
	if address.Is4() {
		nextHop, err = bgp.NewPathAttributeNextHop(own)
	} else {
		path.Family = bgp.RF_IPv6_UC
		nextHop, err = bgp.NewPathAttributeMpReachNLRI(path.Family, []bgp.PathNLRI{{NLRI: prefix}}, own)
	}
	if err != nil {
		return err
	}
	path.Attrs = []bgp.PathAttributeInterface{bgp.NewPathAttributeOrigin(bgp.BGP_ORIGIN_ATTR_TYPE_IGP), nextHop}
	return use([]*apiutil.Path{path})
}

func (s *Speaker) established(ctx context.Context) map[string]bool {
	established := map[string]bool{}
	_ = s.server.ListPeer(ctx, &gobgp.ListPeerRequest{}, func(peer *gobgp.Peer) {
		established[peer.GetConf().GetNeighborAddress()] = peer.GetState().GetSessionState() == gobgp.PeerState_SESSION_STATE_ESTABLISHED
	})
	return established
}

// Sessions says how it stands with each of the routers.
func (s *Speaker) Sessions(ctx context.Context, routers []protocol.Router) (sessions []api.BGPSession) {
	established, bfd := s.established(ctx), map[string]bool{}
	s.server.ListBfdPeer(ctx, func(address string, state *gobgp.BfdPeerState) {
		bfd[address] = state.GetSessionState() == gobgp.BfdSessionState_BFD_SESSION_STATE_UP
	})
	for _, router := range routers {
		session := api.BGPSession{Peer: router.Address.String(), Established: established[router.Address.String()]}
		if router.BFD {
			session.BFD = map[bool]string{true: "Up", false: "Down"}[bfd[session.Peer]]
		}
		switch {
		case session.Established:
			s.causes.forget(session.Peer)
		case router.Obstacle != "":
			session.Cause = router.Obstacle
		case !s.self.AddressLike(router.Address).Contains(router.Address) && router.ASN != router.LocalASN:
			session.Cause = "the router is not on the host's subnet. Have an administrator correct the peer's hostSelector"
		default:
			session.Cause = s.causes.of(router)
		}
		sessions = append(sessions, session)
	}
	return sessions
}
