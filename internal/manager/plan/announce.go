package plan

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// maxBGPPassword is the longest key of a TCP MD5 signature.
const maxBGPPassword = 80

func (c *Cluster) announceFor(claim record.Claim) (announce protocol.Announce) {
	if claim.IsNode() {
		announce.Serial = c.allocation.Addresses.Serial
		for _, held := range c.allocation.Addresses.Live() {
			announce.Addresses = append(announce.Addresses, protocol.Announced{Address: held.Address, BGP: held.BGP})
		}
	}
	if slices.ContainsFunc(announce.Addresses, func(a protocol.Announced) bool { return !a.BGP }) {
		announce.Key, announce.OtherKey = keyForNodes(c.authorities.ElectionKey), keyForNodes(c.authorities.Keyring.ElectionKey)
	}
	if c.Speaks(claim) {
		announce.Routers = c.RoutersOf(claim)
	}
	return announce
}

// Speaks reports whether a host has any address to announce by BGP.
func (c *Cluster) Speaks(claim record.Claim) bool {
	return c.allocation.Routed && c.Front().IsCandidate(claim.Host) ||
		claim.IsNode() && slices.ContainsFunc(c.allocation.Addresses.Held, func(held record.ServiceAddress) bool { return held.BGP && !held.Released })
}

// keyForNodes keeps workers from speaking in the election of the floating address.
func keyForNodes(key []byte) []byte {
	if len(key) == 0 {
		return nil
	}
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte("the addresses of Services"))
	return mac.Sum(nil)
}

// RoutersOf returns a host's BGP peers.
func (c *Cluster) RoutersOf(claim record.Claim) (routers []protocol.Router) {
	if c.routers == nil {
		c.routers = record.RoutersOf(c.view)
	}
	for _, peer := range c.routers.Of(c.view, claim) {
		router := protocol.Router{
			Address: netip.MustParseAddr(peer.Address), ASN: uint32(peer.ASN), LocalASN: uint32(cmp.Or(peer.LocalASN, c.routers.ASN)),
			Communities: peer.Communities, BFD: peer.BFD, GracefulRestart: peer.GracefulRestart,
		}
		if ref := peer.PasswordRef; ref != nil {
			password, err := secretUse{namespace: ref.Namespace, name: ref.Name}.read(c.view, "password")
			// A file that echo has made ends in a newline.
			if router.Password = strings.TrimRight(string(password), "\r\n"); err != nil || router.Password == "" || len(router.Password) > maxBGPPassword {
				router.Password, router.Obstacle = "", fmt.Sprintf(
					"its passwordRef must name a Secret that is no BMC's, with 1 to %d bytes under the key password. Have an administrator correct that", maxBGPPassword)
			}
		}
		routers = append(routers, router)
	}
	return routers
}

// isBGPPassword reports whether a peer of the SiteConfig names a Secret.
func isBGPPassword(view store.View, secret store.Object) bool {
	return slices.ContainsFunc(record.BGPOf(view).Peers, func(peer api.BGPPeer) bool {
		return peer.PasswordRef != nil && *peer.PasswordRef == api.SecretRef{Namespace: secret.GetNamespace(), Name: secret.GetName()}
	})
}

// addSitePorts comes after the plan's digest is made, which managers of the first release must arrive at too. Node.Version covers them.
func (c *Cluster) addSitePorts(node *protocol.Node) {
	for _, ports := range c.Front().Ranges {
		if ports.Scope == api.ScopeSite && !node.Self.IsGateway() {
			node.Announce.SitePorts = append(node.Announce.SitePorts, ports)
		}
	}
}

func (c *Cluster) answers() (answers []protocol.Answer) {
	of := func(uid string) *protocol.Answer {
		i := slices.IndexFunc(answers, func(a protocol.Answer) bool { return a.UID == uid })
		if i < 0 {
			i, answers = len(answers), append(answers, protocol.Answer{UID: uid})
		}
		return &answers[i]
	}
	for _, held := range c.allocation.Addresses.Live() {
		answer := of(held.UID)
		answer.Addresses = append(answer.Addresses, protocol.Announced{Address: held.Address, BGP: held.BGP})
	}
	for _, refused := range c.allocation.Addresses.Refused {
		answer := of(refused.UID)
		answer.Refusal, answer.Refused = refused.Why, refused.Wish
	}
	return answers
}

// Unconfirmed returns the hosts that may still announce an address which their present plan lacks: every node that has not
// said that it has done all of that plan with an agent that understands it, and every host whose wipe is not confirmed.
func (c *Cluster) Unconfirmed() (hosts []string) {
	for _, claim := range c.allocation.Claims {
		if claim.Group == api.GatewaysGroup || claim.IsStandby() {
			continue
		}
		host, node := record.Hosts.Get(c.view, claim.Host), c.Plan(claim).Node
		if host == nil || node == nil || host.Status.Progress == nil || !host.Status.Progress.Done || host.Status.Progress.Plan != node.Digest || record.HasOutdatedAgent(c.view, claim) {
			hosts = append(hosts, claim.Host)
		}
	}
	return hosts
}
