package agent

import (
	"crypto/tls"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// IdentityFile is in the data directory of every host that has joined.
const IdentityFile = "identity.json"

// identity is who the host is to its managers.
type identity struct {
	Format  int      `json:"format"`
	Name    string   `json:"name"`
	Servers []string `json:"servers"`
	Key     string   `json:"key"`
	// Hardware is that of the machine that made the key.
	Hardware protocol.Hardware `json:"hardware"`
	// Certificate and CA are empty until the host has joined.
	Certificate string `json:"certificate,omitempty"`
	CA          string `json:"authority,omitempty"`
	// Previous is what the last renewal replaced. It is still the host's key to the managers until they have seen the new one.
	Previous *pki.Pair `json:"previous,omitempty"`
	// NextKey is for joining again, once the managers have turned Key away.
	NextKey string `json:"nextKey,omitempty"`
	// FormerPins are the fingerprints of the site's earlier CAs. They are not trusted, and only tell its tokens from another site's.
	FormerPins []string `json:"formerPins,omitempty"`
}

// loadIdentity reads the host's identity, or starts a new one. It refuses one that was copied from another machine,
// before that machine's etcd member or kubelet can start a second time.
func loadIdentity(config Config) (*identity, error) {
	id := &identity{Format: format}
	if err := readStamped(filepath.Join(config.DataDir, IdentityFile), id); err != nil {
		return nil, err
	}
	hardware := config.OS.Hardware()
	if id.Key == "" {
		id.Key, id.Hardware = pki.NewKey().PEM(), hardware
	}
	if why := id.Hardware.Differs(hardware); why != "" {
		return nil, fmt.Errorf("this disk holds the identity of host %q, but this is another machine: %s. "+
			"If the disk is a copy, run `muster agent uninstall` here and enrol this machine under its own name", id.Name, why)
	}
	name := strings.ToLower(config.Name)
	switch {
	case id.Certificate != "" && name != "" && name != id.Name:
		return nil, fmt.Errorf("this machine is enrolled as host %q, not %q; leave out --name, or run `muster agent uninstall` and enrol it afresh", id.Name, name)
	case id.Certificate != "":
	case name != "":
		id.Name = name
	default:
		hostname, err := os.Hostname()
		if err != nil {
			return nil, err
		}
		id.Name = strings.ToLower(hostname)
	}
	if len(config.Servers) > 0 {
		id.Servers = slices.Clone(config.Servers)
	}
	for i, server := range id.Servers {
		if !strings.Contains(server, "://") {
			server = "https://" + server
		}
		parsed, err := url.Parse(server)
		if err != nil || parsed.Scheme != "https" || parsed.Hostname() == "" || strings.Trim(parsed.Path, "/") != "" {
			return nil, fmt.Errorf("--server %q is not a manager's address; write it as https://HOST:PORT", id.Servers[i])
		}
		id.Servers[i] = "https://" + parsed.Host
	}
	if len(id.Servers) == 0 {
		return nil, fmt.Errorf("this host has not joined a site; give --server and --token")
	}
	return id, nil
}

func (id *identity) save(dir string) error { return writeJSON(filepath.Join(dir, IdentityFile), id) }

// adopt makes a key and its certificate the host's, and their CA the only one that it trusts.
func (id *identity) adopt(key string, issued protocol.Joined) error {
	if _, err := tls.X509KeyPair([]byte(issued.Certificate), []byte(key)); err != nil {
		return fmt.Errorf("the manager's certificate for this host: %w", err)
	}
	if _, err := pki.ParseCertificate(issued.Authority); err != nil {
		return fmt.Errorf("the manager's CA: %w", err)
	}
	if pin := id.pin(); pin != "" && id.CA != issued.Authority && !slices.Contains(id.FormerPins, pin) {
		id.FormerPins = append(id.FormerPins, pin)
	}
	id.FormerPins = slices.Compact(slices.Sorted(slices.Values(slices.Concat(id.FormerPins, issued.FormerPins))))
	id.Key, id.Certificate, id.CA, id.NextKey = key, issued.Certificate, issued.Authority, ""
	return nil
}

// pin is empty until the host has joined.
func (id *identity) pin() string {
	ca, err := pki.ParseCertificate(id.CA)
	if err != nil {
		return ""
	}
	return pki.Fingerprint(ca)
}

// Servers returns the managers that the agent with this data directory joined, or nothing.
func Servers(dataDir string) []string {
	var id identity
	_ = readStamped(filepath.Join(dataDir, IdentityFile), &id)
	return id.Servers
}
