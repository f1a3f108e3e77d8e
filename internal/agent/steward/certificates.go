package steward

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/muster/muster/internal/agent/writes"
	"github.com/muster/muster/internal/kubewatch"
	"github.com/muster/muster/internal/protocol"
)

// Signer is the manager, which alone has the CA's key and decides what is signed.
type Signer interface {
	SignRequest(context.Context, protocol.ApprovedRequest) (protocol.SignedRequest, error)
}

// unserved is how long a request for another of Kubernetes' signers is left to one that the tenant may run.
const unserved = 5 * time.Minute

// answerRequests gives each approved CertificateSigningRequest its certificate, or the reason that it gets none.
// One that waits its turn does not keep the cluster from being settled.
func (s *steward) answerRequests(found *findings) {
	requests := kubewatch.List[certificatesv1.CertificateSigningRequest](s.requests)
	slices.SortFunc(requests, func(a, b *certificatesv1.CertificateSigningRequest) int {
		return strings.Compare(a.CreationTimestamp.UTC().Format(time.RFC3339)+a.Name, b.CreationTimestamp.UTC().Format(time.RFC3339)+b.Name)
	})
	for _, request := range requests {
		approved, open := approvalOf(request)
		signer := request.Spec.SignerName
		if !open || signer != certificatesv1.KubeAPIServerClientSignerName && (!strings.HasPrefix(signer, "kubernetes.io/") || time.Since(approved) < s.scaled(unserved)) {
			continue
		}
		found.failed(writes.Failure(s.writes.Do(writes.Write{
			Kind: "CertificateSigningRequest", What: fmt.Sprintf("answering CertificateSigningRequest %.100q", request.Name), Version: string(request.UID), Object: request,
			Timeout: 2 * writes.Timeout, Do: func(ctx context.Context) error { return s.answer(ctx, request.DeepCopy()) },
		})))
	}
}

func approvalOf(request *certificatesv1.CertificateSigningRequest) (at time.Time, open bool) {
	for _, condition := range request.Status.Conditions {
		switch condition.Type {
		case certificatesv1.CertificateDenied, certificatesv1.CertificateFailed:
			return at, false
		case certificatesv1.CertificateApproved:
			at, open = condition.LastUpdateTime.Time, condition.Status == corev1.ConditionTrue
		}
	}
	return at, open && len(request.Status.Certificate) == 0 && request.DeletionTimestamp == nil
}

func (s *steward) answer(ctx context.Context, request *certificatesv1.CertificateSigningRequest) error {
	signed, err := s.askSigner(ctx, request)
	if err != nil {
		return err
	}
	if request.Status.Certificate = []byte(signed.Certificate); signed.Refusal != "" {
		request.Status.Conditions = append(request.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{
			Type: certificatesv1.CertificateFailed, Status: corev1.ConditionTrue, Reason: "SignerValidationFailure", Message: signed.Refusal, LastUpdateTime: metav1.Now(),
		})
	}
	_, err = s.client.CertificatesV1().CertificateSigningRequests().UpdateStatus(ctx, request, metav1.UpdateOptions{FieldManager: fieldManager})
	return err
}

func (s *steward) askSigner(ctx context.Context, request *certificatesv1.CertificateSigningRequest) (protocol.SignedRequest, error) {
	if signer := request.Spec.SignerName; signer != certificatesv1.KubeAPIServerClientSignerName {
		return protocol.SignedRequest{Refusal: fmt.Sprintf("nothing signs for %s in this cluster: nodes get their certificates from Muster, which signs only for %s. "+
			"For a server's certificate, run a signer of your own, such as cert-manager", signer, certificatesv1.KubeAPIServerClientSignerName)}, nil
	}
	approved := protocol.ApprovedRequest{
		Claim: s.node.Claim, UID: string(request.UID), Name: request.Name, Seconds: ptr.Deref(request.Spec.ExpirationSeconds, 0),
		// One byte too many is enough for the manager to refuse it.
		Request: request.Spec.Request[:min(len(request.Spec.Request), protocol.MaxRequestBytes+1)],
	}
	for _, usage := range request.Spec.Usages {
		approved.Usages = append(approved.Usages, string(usage))
	}
	if err := s.signing.Wait(ctx); err != nil {
		return protocol.SignedRequest{}, err
	}
	signed, err := s.signer.SignRequest(ctx, approved)
	if err != nil {
		return signed, writes.Advised(fmt.Sprintf("CertificateSigningRequest %.100q waits for a manager to sign it: %v", request.Name, err))
	}
	return signed, nil
}
