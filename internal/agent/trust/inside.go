package trust

import (
	"context"
	"crypto/x509"
	"os"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/muster/muster/internal/agent/writes"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// withClient calls this host's own API server, not whichever the balancer picks, as the steward would.
func withClient(config kubeconf.Config, use func(kubernetes.Interface) error) error {
	access := &rest.Config{Host: "https://" + ownAPIServer(config.Node).String(), WarningHandler: rest.NoWarnings{}}
	access.CAData = []byte(config.Node.Authority)
	var err error
	if access.CertData, err = os.ReadFile(config.Certificate(protocol.StewardClient)); err != nil {
		return err
	}
	if access.KeyData, err = os.ReadFile(config.Key(protocol.StewardClient)); err != nil {
		return err
	}
	transport, err := rest.HTTPClientFor(access)
	if err != nil {
		return err
	}
	defer utilnet.CloseIdleConnectionsFor(transport.Transport)
	client, err := kubernetes.NewForConfigAndClient(access, transport)
	if err != nil {
		return err
	}
	return use(client)
}

// unpublish takes CAs out of the ConfigMap by which aggregated API servers admit clients. API servers only ever add
// to it. One that still trusts them puts them back, and its own host then takes them out again.
func unpublish(ctx context.Context, client kubernetes.Interface, retired []*x509.Certificate) error {
	const name = "extension-apiserver-authentication"
	maps := client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	published, err := maps.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return errSilentAPI
	}
	changed := false
	for _, key := range []string{"client-ca-file", "requestheader-client-ca-file"} {
		kept := ""
		for _, ca := range pki.ParseBundle(published.Data[key]) {
			if !slices.ContainsFunc(retired, ca.Equal) {
				kept += pki.CertificatePEM(ca)
			}
		}
		if kept != published.Data[key] {
			published.Data[key], changed = kept, true
		}
	}
	if !changed {
		return nil
	}
	if _, err := maps.Update(ctx, published, metav1.UpdateOptions{}); err != nil {
		return writes.Explain(ctx, client, "taking the old CAs out of ConfigMap kube-system/"+name, err)
	}
	return nil
}
