package cli

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/internal/manager"
	"github.com/muster/muster/internal/manager/membership"
	"github.com/muster/muster/internal/manager/store"
)

type serverOptions struct {
	dataDir, listen, advertise, name string
	replicaPattern                   string
	names, siteRanges                []string
	store                            storeOptions
	access                           accessOptions
	boot                             bootOptions
	log                              logOptions
	heartbeat                        time.Duration
	format                           int
}

func newServer(env *environment) *cobra.Command {
	var o serverOptions
	cmd := &cobra.Command{
		Use:   "server",
		Short: "Run a manager",
		Long: "Run a manager: the API, the controllers and an embedded etcd. It writes an administrator's Muster config, admin.kubeconfig, into its data directory.\n" +
			"Every flag can be set by a variable, such as MUSTER_DATA_DIR.",
		Example: "  muster server --data-dir /var/lib/muster/server --listen :7443",
		Args:    cobra.NoArgs,
		PreRunE: flagsFromVariables,
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.run(cmd, env) },
	}
	hostname, _ := os.Hostname()
	flags := cmd.Flags()
	flags.StringVar(&o.dataDir, "data-dir", "/var/lib/muster/server", "where the store, its encryption key and the release files are kept")
	flags.StringVar(&o.listen, "listen", ":7443", "the address to serve on")
	flags.StringVar(&o.advertise, "advertise", "", "the HOST:PORT that clients reach this manager at (default: from --listen, or --boot-listen)")
	flags.StringSliceVar(&o.names, "tls-san", nil, "further names or addresses for the manager's certificate")
	flags.StringVar(&o.name, "name", hostname, "this manager's name; it displaces a running manager of the same name")
	flags.StringVar(&o.replicaPattern, "replica-pattern", membership.DefaultPattern,
		"a regular expression whose groups pick the replica out of a name; a manager displaces an earlier one of its replica")
	flags.DurationVar(&o.heartbeat, "heartbeat", 5*time.Second, "how often agents ping (half as often once a manager has 256); a host is silent after five times this")
	flags.StringSliceVar(&o.siteRanges, "site-ranges", nil, "set the SiteConfig's siteRanges, the clients that ports of scope site admit; left out, they stay as they are")
	flags.IntVar(&o.format, "max-format", store.Format, "keep the store from moving past this format, so that an older Muster can still run on it")
	o.store.addFlags(flags)
	o.access.addFlags(flags)
	o.boot.addFlags(flags)
	o.log.addFlags(flags)
	cmd.AddCommand(newServerKubeconfig(env))
	return cmd
}

func (o *serverOptions) run(cmd *cobra.Command, env *environment) error {
	if o.heartbeat < 100*time.Millisecond {
		return usagef("--heartbeat %s is too short; give at least 100ms", o.heartbeat)
	}
	if o.format < 1 || o.format > store.Format {
		return usagef("--max-format %d is not a format that this Muster knows; give 1 to %d", o.format, store.Format)
	}
	if _, _, err := net.SplitHostPort(o.advertise); o.advertise != "" && err != nil {
		return usagef("--advertise %q is not HOST:PORT", o.advertise)
	}
	if err := membership.CheckName(o.name); err != nil {
		return usagef("--name %v", err)
	}
	pattern, err := membership.ParsePattern(o.replicaPattern)
	if err != nil {
		return usagef("--replica-pattern %v", err)
	}
	boot, err := o.boot.parse()
	if err != nil {
		return err
	}
	var siteRanges []netip.Prefix
	for _, text := range o.siteRanges {
		prefix, err := netip.ParsePrefix(strings.TrimSpace(text))
		if err != nil {
			return usagef("--site-ranges has %q, which is not a range; write it like 10.0.0.0/8", text)
		}
		siteRanges = append(siteRanges, prefix.Masked())
	}
	dir, err := manager.OpenDataDir(o.dataDir)
	if err != nil {
		return err
	}
	defer dir.Close()
	go tuneCollector(cmd.Context())
	listener, err := net.Listen("tcp", o.listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer listener.Close()

	own := ownAddresses()
	if o.advertise == "" {
		o.advertise = advertised(listener.Addr().(*net.TCPAddr).AddrPort(), append([]netip.Addr{boot.Listen.Addr()}, own...))
	}
	names := append([]string{"localhost"}, o.names...)
	if hostname, err := os.Hostname(); err == nil {
		names = append(names, hostname)
	}
	for _, address := range own {
		names = append(names, address.String())
	}
	config := manager.Config{
		Name: o.name, ReplicaPattern: pattern, Dir: dir, Listener: listener, Advertise: o.advertise, Names: names, Heartbeat: o.heartbeat,
		Log: o.log.logger(env.ErrOut).With("manager", o.name), SiteRanges: siteRanges, Access: o.access.Options, Format: o.format, Boot: boot,
	}
	if err = o.store.open(cmd.Context(), &config); err == nil {
		err = manager.Run(cmd.Context(), config)
		_ = config.Backend.Close()
	}
	return o.store.withWayBack(cmd.Context(), dir, err)
}

func ownAddresses() []netip.Addr {
	var own []netip.Addr
	addresses, _ := net.InterfaceAddrs()
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil && !prefix.Addr().IsLinkLocalUnicast() {
			own = append(own, prefix.Addr())
		}
	}
	return own
}

// advertised names a listener on all addresses by the first one that other machines could reach.
func advertised(listening netip.AddrPort, own []netip.Addr) string {
	address := listening.Addr().Unmap()
	if address.IsUnspecified() {
		address = netip.MustParseAddr("127.0.0.1")
		for _, candidate := range own {
			if candidate.IsGlobalUnicast() {
				address = candidate
				break
			}
		}
	}
	return netip.AddrPortFrom(address, listening.Port()).String()
}
