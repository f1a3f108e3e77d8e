package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/text"
)

// checkConfigIsPersonal keeps a login out of a manager's admin.kubeconfig, which scripts use and the manager rewrites.
func checkConfigIsPersonal(env *environment) error {
	path := env.configPath()
	if real, err := filepath.EvalSymlinks(path); err == nil {
		path = real
	}
	if filepath.Base(path) == "admin.kubeconfig" {
		return usagef("%s is a manager's own file, and a login would change whom its other users act as. "+
			"Run `muster login --invite`, and then the command that it prints with another --config", path)
	}
	return nil
}

// addContext leaves the kubeconfig's other contexts and their credentials as they are.
func addContext(env *environment, site *rest.Config, who authenticationv1.UserInfo) error {
	path := env.configPath()
	if real, err := filepath.EvalSymlinks(path); err == nil {
		path = real
	}
	config, err := clientcmd.LoadFromFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		config, err = clientcmdapi.NewConfig(), os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return err
	}
	name, former := "login@"+strings.TrimPrefix(site.Host, "https://"), config.CurrentContext
	own := slices.DeleteFunc(slices.Concat(who.Extra[api.ExtraOwns], who.Extra[api.ExtraViews]), func(namespace string) bool { return namespace == "*" })
	namespace := cmp.Or(*env.kube.Namespace, cmp.Or(config.Contexts[name], &clientcmdapi.Context{}).Namespace)
	if *env.kube.Namespace == "" && len(own) > 0 && !slices.Contains(own, namespace) {
		namespace = own[0]
	}
	config.Clusters[name] = &clientcmdapi.Cluster{Server: site.Host, CertificateAuthorityData: site.CAData, TLSServerName: site.ServerName}
	config.AuthInfos[name] = &clientcmdapi.AuthInfo{Exec: runMuster("login", site.Host, "--credential")}
	config.Contexts[name], config.CurrentContext = &clientcmdapi.Context{Cluster: name, AuthInfo: name, Namespace: namespace}, name
	content, err := clientcmd.Write(*config)
	if err == nil {
		err = durable.Rewrite(path, content, 0o600)
	}
	if err != nil {
		return err
	}
	role := strings.Join(who.Extra[api.ExtraRole], "")
	if len(own) > 0 {
		role += " of " + text.List(own)
	}
	fmt.Fprintf(env.Out, "Signed in as %s, %s. That is the current context of %s.\n", who.Username, role, path)
	if former != "" && former != name {
		fmt.Fprintf(env.Out, "The one before it is still there, for --context %s.\n", former)
	}
	return nil
}
