package kv

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// ErrDenied is the kind of error for credentials that a store has turned down.
var ErrDenied = errors.New("the store refuses this manager's credentials")

// The schemes of a store's URL.
const (
	Etcd   = "etcd"
	Consul = "consul"
)

// Remote is a store that runs elsewhere.
type Remote struct {
	Scheme string
	// Servers are HOST:PORT, and all belong to one store.
	Servers []string
	// Prefix has no slash at either end.
	Prefix string
	// TLS is nil for plain text.
	TLS *tls.Config
	// Credentials are USER:PASSWORD for etcd, and a token for Consul.
	Credentials string
	// Quota is in bytes. If it is 0, the store's own is taken, or else DefaultQuota.
	Quota int64
}

var (
	prefixForm = regexp.MustCompile(`^\w[\w.-]*(/\w[\w.-]*)*$`)
	hostForm   = regexp.MustCompile(`^[\w.:-]+$`)
)

// ParseRemote reads SCHEME://HOST[:PORT][,...][/PREFIX], and the files of access.
// Its errors repeat nothing that could be a password.
func ParseRemote(text string, access Access) (Remote, error) {
	const forms = "write etcd://HOST:PORT,HOST:PORT/PREFIX or consul://HOST:PORT/PREFIX"
	if strings.ContainsAny(text, "@?") {
		return Remote{}, errors.New("the URL may hold no credentials or query, since any user can read a process's arguments; use --store-credentials-file")
	}
	scheme, rest, found := strings.Cut(text, "://")
	if !found || scheme != Etcd && scheme != Consul {
		return Remote{}, fmt.Errorf("%.40q is no kind of store that Muster knows; %s", scheme, forms)
	}
	hosts, prefix, _ := strings.Cut(strings.TrimSuffix(rest, "/"), "/")
	remote := Remote{Scheme: scheme, Prefix: "muster"}
	faults := make([]error, 2)
	remote.Credentials, faults[0] = access.credentials()
	if access.secure() {
		remote.TLS, faults[1] = access.tlsConfig()
	}
	if prefix != "" {
		remote.Prefix = prefix
	}
	if !prefixForm.MatchString(remote.Prefix) || len(remote.Prefix) > 200 {
		faults = append(faults, fmt.Errorf("the prefix %.40q is not a path of letters, digits, '.', '_' and '-' of at most 200 characters", prefix))
	}
	for server := range strings.SplitSeq(hosts, ",") {
		host, port, err := net.SplitHostPort(server)
		if err != nil {
			host, port, _ = net.SplitHostPort(server + ":" + remote.defaultPort())
		}
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || !hostForm.MatchString(host) {
			faults = append(faults, fmt.Errorf("%.80q is not HOST or HOST:PORT; %s", server, forms))
		}
		remote.Servers = append(remote.Servers, net.JoinHostPort(host, port))
	}
	return remote, errors.Join(faults...)
}

func (r Remote) defaultPort() string {
	switch {
	case r.Scheme == Etcd:
		return "2379"
	case r.TLS != nil:
		return "8501"
	}
	return "8500"
}

// String returns the URL, which has no credentials.
func (r Remote) String() string {
	return r.Scheme + "://" + strings.Join(r.Servers, ",") + "/" + r.Prefix
}

// Await returns once the store answers. It waits out everything but ErrDenied, and says so.
func Await(ctx context.Context, backend Backend, log *slog.Logger) error {
	pauses := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Cap: 3 * time.Second, Steps: math.MaxInt}
	return pauses.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		attempt, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		_, err := backend.Get(attempt, "site/probe")
		if err == nil || errors.Is(err, ErrDenied) {
			return true, err
		}
		if ctx.Err() == nil {
			log.Warn("the store is not up yet; trying again", "error", err)
		}
		return false, nil
	})
}
