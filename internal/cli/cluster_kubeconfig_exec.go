package cli

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientauthenticationv1 "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/login"
	"github.com/muster/muster/internal/pki"
)

func (at clusterAt) personalCredential(ctx context.Context, ttl time.Duration) (api.Credential, pki.Key, error) {
	key := pki.NewKey()
	credential, err := at.manager.PersonalCredential(ctx, at.namespace, at.name, api.PersonalRequest{PublicKey: key.PublicPEM(), TTL: metav1.Duration{Duration: ttl}})
	return credential, key, err
}

// printExecKubeconfig names the manager's kubeconfig and its context, so that a later change of either does not change whom the cluster sees.
func printExecKubeconfig(ctx context.Context, env *environment, at clusterAt, ttl time.Duration) error {
	// This shows that the caller will get certificates, and brings the cluster's address and CA.
	credential, _, err := at.personalCredential(ctx, ttl)
	if err != nil {
		return err
	}
	own, err := env.kube.ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		return err
	}
	path, err := filepath.Abs(env.configPath())
	if err != nil {
		return err
	}
	// The CA's fingerprint keeps a certificate for an earlier cluster of this name from being taken for one.
	args := []string{
		"kubeconfig", at.name, "--namespace", at.namespace, "--context", cmp.Or(*env.kube.Context, own.CurrentContext),
		"--credential", fmt.Sprintf("%.23s", pki.Fingerprint(pki.ParseBundle(credential.Authority)[0])),
	}
	if ttl != 0 {
		args = append(args, "--ttl", ttl.String())
	}
	plugin := runMuster(args...)
	if path != defaultConfigPath() {
		plugin.Args = append(plugin.Args, "--config", path)
	} else {
		plugin.Env = []clientcmdapi.ExecEnvVar{{Name: "MUSTER_CONFIG"}}
	}
	user := at.name + "-login"
	config, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{at.name: {Server: credential.Server, CertificateAuthorityData: []byte(credential.Authority)}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{user: {Exec: plugin}},
		Contexts:       map[string]*clientcmdapi.Context{at.name: {Cluster: at.name, AuthInfo: user}},
		CurrentContext: at.name,
	})
	if err == nil {
		_, err = env.Out.Write(config)
	}
	return err
}

// printCertificate is what such a kubeconfig runs. While a certificate lasts it needs no manager.
func printCertificate(ctx context.Context, env *environment, at clusterAt, authority string, ttl time.Duration) error {
	config, err := env.restConfig()
	if err == nil {
		err = rest.LoadTLSFiles(config)
	}
	if err != nil {
		return err
	}
	keep, err := login.KeepFor(config.Host)
	if err != nil {
		return err
	}
	whose := []string{at.namespace, at.name, authority, ttl.String(), config.BearerToken, string(config.CertData), fmt.Sprint(cmp.Or(config.ExecProvider, &clientcmdapi.ExecConfig{}).Args)}
	certificate, err := keep.Certificate(ctx, whose, func() (*login.Certificate, error) {
		credential, key, err := at.personalCredential(ctx, ttl)
		return &login.Certificate{Certificate: credential.Certificate, Key: key.PEM(), Expires: credential.Expires.Time}, err
	})
	if err != nil {
		return err
	}
	return printCredential(env, clientauthenticationv1.ExecCredentialStatus{ClientCertificateData: certificate.Certificate, ClientKeyData: certificate.Key}, certificate.Expires)
}
