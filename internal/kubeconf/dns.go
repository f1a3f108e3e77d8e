package kubeconf

// OwnBinary is a link to Muster's binary that has the same path on every node, so that a DaemonSet can mount it.
const OwnBinary = RunDir + "/muster"

// clusterDNS returns the pods' name servers. Under another CNI the Service comes first, since only that passes the usual policy,
// and the node's resolver answers while the Service has no pod there.
func (c Config) clusterDNS() []string {
	network := c.Node.Network
	if service := network.KubeDNSAddress(); network.OwnCNI && c.Defaults.Settings && service.IsValid() {
		return []string{service.String(), network.DNSAddress().String()}
	}
	return []string{network.DNSAddress().String()}
}

// AddOnDir is likewise a link to the directory of the add-ons' files. In that, LoaderDir has the host's dynamic loader if a program asks for it.
const (
	AddOnDir  = RunDir + "/add-ons"
	LoaderDir = "loader"
)
