package trust

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/supervisor"
	"github.com/muster/muster/internal/agent/writes"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

// patience is how long a change may take to come into effect before that is a problem.
const patience = 90 * time.Second

var errSilentAPI = errors.New("its API server does not answer")

// Run reports how the certificates stand, and explains refusals to the API server, until ctx ends.
// A step or a revocation is reported only once the API server is seen to heed it.
func (k *Keeper) Run(ctx context.Context, report func(api.HostCertificates)) error {
	return supervisor.Together(ctx, k.explainRefusals, func(ctx context.Context) error { return k.keepConfirming(ctx, report) })
}

func (k *Keeper) keepConfirming(ctx context.Context, report func(api.HostCertificates)) error {
	standing, began := api.HostCertificates{RotatesKeys: true}, time.Now()
	for {
		standing.Expires, standing.Renews = k.earliest()
		var again <-chan time.Time
		standing.Problem = ""
		if err := k.confirm(ctx, &standing); err != nil {
			again = time.After(min(time.Second+time.Since(began)/60, writes.LongestPause))
			if time.Since(began) > patience {
				standing.Problem = err.Error()
			}
		}
		if ctx.Err() != nil {
			return nil
		}
		report(standing)
		select {
		case <-again:
		case <-k.renewed:
		case <-ctx.Done():
		}
	}
}

func (k *Keeper) earliest() (expires, renews metav1.Time) {
	for _, identity := range protocol.Identities(k.node.Self.Group) {
		certificate := k.filesOf(identity).read()
		if certificate == nil {
			continue
		}
		if expires.IsZero() || certificate.NotAfter.Before(expires.Time) {
			expires.Time = certificate.NotAfter
		}
		if due := pki.RenewalTime(certificate); renews.IsZero() || due.Before(renews.Time) {
			renews.Time = due
		}
	}
	return expires, renews
}

func (k *Keeper) confirm(ctx context.Context, standing *api.HostCertificates) error {
	ctx, cancel := context.WithTimeout(ctx, writes.Timeout)
	defer cancel()
	wanted := k.node.Trust
	if standing.Revocations != wanted.Revocations {
		if err := k.confirmRevocations(ctx); err != nil {
			return err
		}
		standing.Revocations = wanted.Revocations
	}
	if standing.Stage != wanted.Stage {
		if err := k.confirmStage(ctx); err != nil {
			return err
		}
		standing.Stage = wanted.Stage
	}
	return nil
}

// confirmRevocations asks only about the latest ID and the latest cutoff, since an API server takes up its file whole.
func (k *Keeper) confirmRevocations(ctx context.Context) error {
	trust := k.node.Trust
	if trust.Denials().IsZero() || !k.servesAPI() {
		return nil
	}
	var asked []authorizationv1.SubjectAccessReviewSpec
	ask := func(user, id string, issued int64) {
		asked = append(asked, authorizationv1.SubjectAccessReviewSpec{
			User: user, Groups: []string{protocol.KubeconfigGroupPrefix + id, protocol.IssuedGroup(issued)},
			NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: "/version"},
		})
	}
	user, latest := "", int64(0)
	for name, cutoff := range trust.Cutoffs {
		if cutoff > latest {
			user, latest = name, cutoff
		}
	}
	if latest > 0 {
		ask(user, "unlisted", latest-1)
	}
	if len(trust.Revoked) > 0 {
		ask("", trust.Revoked[len(trust.Revoked)-1], latest)
	}
	return withClient(k.config, func(client kubernetes.Interface) error {
		for _, spec := range asked {
			review, err := client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
			switch {
			case err != nil && writes.Obstacle(ctx, client, err) != "":
				return writes.Explain(ctx, client, "making a SubjectAccessReview", err)
			case err != nil:
				return errSilentAPI
			case !review.Status.Denied:
				return errors.New("its API server has not taken up the revoked kubeconfigs")
			}
		}
		return nil
	})
}

func (k *Keeper) confirmStage(ctx context.Context) error {
	for _, identity := range protocol.Identities(k.node.Self.Group) {
		if k.signerOf(k.filesOf(identity).read()) == nil {
			return fmt.Errorf("its certificate for %s is not yet from the new CA", identity)
		}
	}
	if !k.node.Self.IsGateway() && k.signerOf(k.greetKubelet(ctx)) == nil {
		return errors.New("its kubelet does not show its new certificate yet; kubelets restart one at a time")
	}
	if !k.servesAPI() {
		return nil
	}
	serving, admitted, err := k.greetAPIServer(ctx)
	if err != nil {
		return errSilentAPI
	}
	if k.signerOf(serving) == nil {
		return errors.New("its API server has not taken up its new certificate")
	}
	retired := pki.ParseBundle(k.node.Trust.Retired)
	for _, ca := range retired {
		if slices.ContainsFunc(admitted, func(subject []byte) bool { return bytes.Equal(subject, ca.RawSubject) }) {
			return errors.New("its API server still admits the old CA's clients")
		}
	}
	if len(retired) == 0 {
		return nil
	}
	return withClient(k.config, func(client kubernetes.Interface) error { return unpublish(ctx, client, retired) })
}

// servesAPI is false on a host that is yet to join etcd. Its API server will start with the files as they are by then.
func (k *Keeper) servesAPI() bool { return k.node.ControlPlane != nil && k.node.Self.ServesAPI() }

// greetAPIServer returns the certificate that this host's API server shows, and the subjects of the CAs whose clients it asks for.
func (k *Keeper) greetAPIServer(ctx context.Context) (serving *x509.Certificate, admitted [][]byte, err error) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(k.node.Authority))
	dialer := tls.Dialer{Config: &tls.Config{RootCAs: roots, GetClientCertificate: func(request *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		admitted = request.AcceptableCAs
		return &tls.Certificate{}, nil
	}}}
	conn, err := dialer.DialContext(ctx, "tcp", ownAPIServer(k.node).String())
	if err != nil {
		return nil, nil, err
	}
	defer conn.Close()
	return conn.(*tls.Conn).ConnectionState().PeerCertificates[0], admitted, nil
}

func ownAPIServer(node *protocol.Node) netip.AddrPort {
	return netip.AddrPortFrom(kubeconf.LocalAPI.Addr(), node.Network.APIPort)
}
