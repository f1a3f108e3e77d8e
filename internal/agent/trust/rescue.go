package trust

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	core "k8s.io/client-go/applyconfigurations/core/v1"
	rbac "k8s.io/client-go/applyconfigurations/rbac/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/muster/muster/internal/kubeconf"
)

// RescueAccount is the ServiceAccount, in kube-system, of every rescue kubeconfig. Deleting it ends them all.
const RescueAccount = "muster-rescue"

// Rescue returns an administrator's kubeconfig for this host's API server, and needs no manager. No host can sign
// a certificate, and the steward's could not be revoked, so it holds a token.
func Rescue(ctx context.Context, config kubeconf.Config, ttl time.Duration) ([]byte, error) {
	node := config.Node
	switch {
	case node == nil:
		return nil, errors.New("this host is in no cluster; run the command on one of the cluster's control-plane hosts")
	case node.ControlPlane == nil:
		return nil, fmt.Errorf("this host runs no API server of cluster %s; run the command on one of its active control-plane hosts", node.Cluster)
	}
	var token string
	err := withClient(config, func(client kubernetes.Interface) (err error) {
		token, err = rescueToken(ctx, client, ttl)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("asking this host's API server for a token: %w. Try another control-plane host of cluster %s", err, node.Cluster)
	}
	name, server := path.Base(node.Cluster), netip.AddrPortFrom(node.Self.Address(), node.Network.APIPort)
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: "https://" + server.String(), CertificateAuthorityData: []byte(node.Authority)}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name + "-rescue": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name + "-rescue"}},
		CurrentContext: name,
	})
}

func rescueToken(ctx context.Context, client kubernetes.Interface, ttl time.Duration) (string, error) {
	options := metav1.ApplyOptions{FieldManager: "muster", Force: true}
	accounts := client.CoreV1().ServiceAccounts(metav1.NamespaceSystem)
	if _, err := accounts.Apply(ctx, core.ServiceAccount(RescueAccount, metav1.NamespaceSystem).WithAutomountServiceAccountToken(false), options); err != nil {
		return "", err
	}
	binding := rbac.ClusterRoleBinding("muster:rescue").
		WithRoleRef(rbac.RoleRef().WithAPIGroup(rbacv1.GroupName).WithKind("ClusterRole").WithName("cluster-admin")).
		WithSubjects(rbac.Subject().WithKind(rbacv1.ServiceAccountKind).WithNamespace(metav1.NamespaceSystem).WithName(RescueAccount))
	if _, err := client.RbacV1().ClusterRoleBindings().Apply(ctx, binding, options); err != nil {
		return "", err
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(ttl.Seconds()))}}
	issued, err := accounts.CreateToken(ctx, RescueAccount, request, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return issued.Status.Token, nil
}
