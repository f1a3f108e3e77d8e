package kubeconf

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/protocol"
)

var programsByName = map[string]api.Program{
	"etcd": api.ProgramEtcd, "kube-apiserver": api.ProgramAPIServer, "kube-controller-manager": api.ProgramControllerManager,
	"kube-scheduler": api.ProgramScheduler, "kubelet": api.ProgramKubelet, "kube-proxy": api.ProgramKubeProxy,
}

// WithOptions returns a program with the tenant's flags, files and proxy. Without any, it is unchanged.
func (c Config) WithOptions(program Program) Program {
	options, which := c.Node.Options[protocol.TierOf(program.Name)], programsByName[program.Name]
	if which == api.ProgramAPIServer && len(options.Issuers) > 0 {
		const flag = "--service-account-issuer="
		program.Args = slices.DeleteFunc(slices.Clone(program.Args), func(arg string) bool { return strings.HasPrefix(arg, flag) })
		for _, issuer := range options.Issuers {
			program.Args = append(program.Args, flag+issuer)
		}
	}
	program.Args = withFlags(program.Args, options.Args[which])
	if files := options.Files[which]; len(files) > 0 {
		own := program.Files
		program.Files = map[string][]byte{}
		for name, content := range files {
			program.Files[filepath.Join(api.FilesDir, filepath.Base("/"+name))] = content
		}
		maps.Copy(program.Files, own)
	}
	program.Env = c.proxyVariables(program.Name, options.Proxy)
	return program
}

// OptionDirs returns the directories in which a file that no program has is left over from earlier options.
func (h Host) OptionDirs() []string { return []string{api.FilesDir, h.registriesDir()} }

// withFlags replaces Muster's values with the tenant's, but for the lists in which Muster's must stay.
func withFlags(args []string, extra map[string]string) []string {
	if len(extra) == 0 {
		return args
	}
	added := flags{}
	if path := extra["audit-log-path"]; path != "" && path != "-" {
		// By default the log grows until the disk is full.
		added["audit-log-maxsize"], added["audit-log-maxbackup"] = "100", "10"
	}
	maps.Copy(added, extra)
	var kept []string
	for _, arg := range args {
		name, own, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
		value, set := added[name]
		switch {
		case !set:
			kept = append(kept, arg)
		case name == "enable-admission-plugins":
			added[name] = strings.TrimSuffix(own+","+value, ",")
		case name == "service-account-issuer" && value != own:
			// The first issues tokens and all are accepted, so those that pods hold stay valid.
			kept = append(kept, arg)
		}
	}
	return append(added.args(), kept...)
}

// proxyVariables is empty but for the two programs that call out of the cluster. Nothing in it depends on other hosts,
// or each one that joins would restart them all.
func (c Config) proxyVariables(program string, proxy protocol.Proxy) []string {
	if proxy.HTTP == "" && proxy.HTTPS == "" {
		return nil
	}
	direct := []string{"localhost", "127.0.0.0/8", "::1", ".svc", ".cluster.local"}
	switch program {
	case "kube-apiserver":
		// It calls kubelets and pods by address, in whichever subnet they are, and the outside world by name.
		direct = append(direct, "0.0.0.0/0", "::/0")
	case "containerd":
		for _, prefix := range slices.Concat(c.Node.Network.PodCIDRs, c.Node.Network.ServiceCIDRs, c.Node.Self.Addresses) {
			direct = append(direct, prefix.Masked().String())
		}
	default:
		return nil
	}
	return []string{"HTTP_PROXY=" + proxy.HTTP, "HTTPS_PROXY=" + proxy.HTTPS, "NO_PROXY=" + strings.Join(append(direct, proxy.NoProxy...), ",")}
}
