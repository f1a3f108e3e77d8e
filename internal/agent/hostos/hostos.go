// Package hostos is the boundary between an agent and its host. It lies below all that decides what to do and when,
// which is in package node. Package linux is the real host, and package simulated stands in for it in fleet-size runs and fault tests.
package hostos

import (
	"context"
	"io"
	"net/netip"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// OS is all that an agent does to its host. Any of its methods may be called at once.
type OS interface {
	Inspector
	Processes
	Files
	Networking
	Cluster
	Runtime

	// Begin is told of each plan before the host acts on it, and returns what the programs' configuration depends on besides.
	Begin(node *protocol.Node) kubeconf.Host
	// Reboot returns nil only if the host has booted since, which on a real one ends the caller first.
	Reboot(ctx context.Context) error
	// BeginWipe comes before any other step of a wipe.
	BeginWipe(node *protocol.Node)
	// Wipe is the last step of a wipe. It erases all of the claim that belongs to no one program.
	Wipe(ctx context.Context, node *protocol.Node) error
}

// Inspector finds out what a host is.
type Inspector interface {
	Hardware() protocol.Hardware
	Facts() api.HostFacts
	// InstallOrder returns the ID of the order by which Muster installed this system, or "".
	InstallOrder() string
	// Addresses returns the host's addresses as in protocol.Peer. A valid want must be the main one.
	Addresses(want netip.Addr) ([]netip.Prefix, error)
	Network(ctx context.Context) protocol.HostNetwork
	// Checks looks for what would break a node. On a claimed host, Muster's own programs are no finding.
	Checks(ctx context.Context, claimed bool) []api.HostCheck
}

// Files are a host's disk.
type Files interface {
	// Dir holds all of a claim's own files, and goes with the wipe.
	Dir() string
	Exists(path string) bool
	// Read returns nil for a file that cannot be read.
	Read(path string) []byte
	Write(path string, content []byte) error
	// Erase removes a file, or a directory with all in it. One that is missing is no error.
	Erase(path string) error

	// Render writes files that only programs read, and removes all others from the directories in prune.
	// A host that runs no real programs does not call files.
	Render(files func() map[string][]byte, prune ...string) error
	// Configure writes the file that one of Muster's own programs follows.
	Configure(path string, config Configuration) error

	// HasFile reports whether a Release's file is there and whole. A damaged one is removed.
	HasFile(digest string) bool
	PutFile(digest string, content io.Reader) error
	// KeepFiles removes all Releases' files but these.
	KeepFiles(files []api.ReleaseFile) error
	// Install gives a plan's fetched files their programs' names. own are the names that Muster's binary gets.
	Install(node *protocol.Node, own []string) error
	// Installed returns the digests of the Release's files that have names, by those names.
	Installed() map[string]string
	// KeepAddOns puts these files into kubeconf.AddOnDir. It calls fetch for those that are not there.
	KeepAddOns(files []protocol.AddOnFile, fetch func(digest string, to io.Writer) error) error
	// CountVolumes returns the number of local volumes that the tenant has not given up.
	CountVolumes() (int32, error)
}

// Configuration is the content of a file that one of Muster's own programs follows.
type Configuration interface{ Write(path string) error }

// Networking is a host's links, routes and rules.
type Networking interface {
	SetUpNetwork(node *protocol.Node) error
	RemoveNetwork() error
	// ProxyRulesMissing reports whether kube-proxy's rules have been flushed, or were never written.
	ProxyRulesMissing(node *protocol.Node) bool
	DropEmptiedProxyChains() error
	// RemoveGateway takes away the address and the rules of a gateway that has stopped.
	RemoveGateway(configPath string) error
	// RemoveAnnouncer does the same for an announcer, and Sessions asks one that runs.
	RemoveAnnouncer(configPath string) error
	Sessions(ctx context.Context, routers []protocol.Router) ([]api.BGPSession, error)
}

// Manager is what a host may ask of a manager. Any call may fail for as long as the managers are down.
type Manager interface {
	Fetch(ctx context.Context, digest string) (io.ReadCloser, error)
	Sign(ctx context.Context, request protocol.CertificateRequest) (protocol.Certificates, error)
	// SignRequest is for a steward.
	SignRequest(ctx context.Context, request protocol.ApprovedRequest) (protocol.SignedRequest, error)
	// SendSnapshot has what write writes taken to a manager, unless that is under way or done. It returns at once, with the failure
	// that persists, if any. The upload goes on for as long as the plans name the snapshot, and each attempt uses the latest write.
	SendSnapshot(name string, write func(context.Context, io.Writer) error) (problem string)
}
