package podnet

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/network/nft"
)

// WatchTables tells of removed tables until ctx ends.
func WatchTables(ctx context.Context, tell func(Disturbance)) {
	nft.Watch(ctx, func(removal nft.Removal) {
		// Each table's writer deletes it in order to replace it, but never another's.
		lost := removal.Gone
		if len(removal.Deleted) > 1 {
			lost = removal.Deleted
		}
		lost = slices.DeleteFunc(slices.Clone(lost), func(name string) bool {
			return !slices.Contains([]string{tableName, proxyTable, hostPortTable, "nat"}, name)
		})
		switch {
		case len(lost) > 0:
			tell(Disturbance{
				Cause: fmt.Sprintf("%s removed the nftables tables %s", removal.By, strings.Join(lost, ", ")), ProxyFlushed: slices.Contains(lost, proxyTable),
			})
		case len(removal.Deleted) == 0:
			tell(Disturbance{})
		}
	})
}

// WatchRoutes tells of removed routes, routing rules and addresses, and of links that come up, until ctx ends.
// own are the host's addresses.
func WatchRoutes(ctx context.Context, own []netip.Prefix, tell func(Disturbance)) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		events, err := nl.Subscribe(unix.NETLINK_ROUTE, unix.RTNLGRP_LINK, unix.RTNLGRP_IPV4_IFADDR, unix.RTNLGRP_IPV6_IFADDR,
			unix.RTNLGRP_IPV4_ROUTE, unix.RTNLGRP_IPV6_ROUTE, unix.RTNLGRP_IPV4_RULE, unix.RTNLGRP_IPV6_RULE)
		if err != nil {
			return
		}
		defer events.Close()
		defer context.AfterFunc(ctx, events.Close)()
		for err == nil {
			var messages []syscall.NetlinkMessage
			messages, _, err = events.Receive()
			for _, message := range messages {
				if cause, matters := describe(message, own); matters {
					tell(Disturbance{Cause: cause})
				}
			}
		}
		// The kernel has dropped events.
		if ctx.Err() == nil {
			tell(Disturbance{})
		}
	}, 100*time.Millisecond)
}

func describe(message syscall.NetlinkMessage, own []netip.Prefix) (cause string, matters bool) {
	attribute := func(header int, kind uint16) []byte {
		all, _ := nl.ParseRouteAttrAsMap(message.Data[header:])
		return all[kind].Value
	}
	switch kind := message.Header.Type; kind {
	case unix.RTM_DELROUTE:
		if header := nl.DeserializeRtMsg(message.Data); header.Protocol == routeProtocol {
			return fmt.Sprintf("the route to %s/%d was removed", toAddr(attribute(unix.SizeofRtMsg, unix.RTA_DST)), header.Dst_len), true
		}
	case unix.RTM_DELRULE:
		if table := attribute(unix.SizeofRtMsg, unix.FRA_TABLE); len(table) == 4 && nl.NativeEndian().Uint32(table) == podTable {
			return "the pods' routing rule was removed", true
		}
	case unix.RTM_DELADDR, unix.RTM_NEWADDR:
		address := toAddr(attribute(unix.SizeofIfAddrmsg, unix.IFA_ADDRESS))
		if !slices.ContainsFunc(slices.Concat(own, dnsAddresses()), func(p netip.Prefix) bool { return p.Addr() == address }) {
			return "", false
		}
		if kind == unix.RTM_DELADDR {
			cause = fmt.Sprintf("the address %s was removed", address)
		}
		return cause, true
	case unix.RTM_DELLINK, unix.RTM_NEWLINK:
		// IPv4 routes go without an event when their link does.
		header, name := nl.DeserializeIfInfomsg(message.Data), unix.ByteSliceToString(attribute(unix.SizeofIfInfomsg, unix.IFLA_IFNAME))
		switched, up := header.Change&unix.IFF_UP != 0, header.Flags&unix.IFF_UP != 0
		if (name == Bridge || name == Tunnel) && switched && !up {
			return fmt.Sprintf("the link %s was taken down", name), true
		}
		return "", switched && up && !strings.HasPrefix(name, "veth")
	}
	return "", false
}
