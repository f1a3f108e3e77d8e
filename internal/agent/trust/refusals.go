package trust

import (
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

const refusal = `{"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
	"status": {"allowed": false, "denied": true, "reason": "this kubeconfig was revoked; muster kubeconfig issues another"}}`

// explainRefusals is the webhook that the API server calls for revoked kubeconfigs. It only supplies the words:
// without it their requests fail too. Its certificate keeps any other process on the port from answering yes.
func (k *Keeper) explainRefusals(ctx context.Context) error {
	if k.node.Trust.Denials().IsZero() {
		return nil
	}
	files := k.filesOf(protocol.APIServer)
	server := &http.Server{
		Addr: kubeconf.Refusals.String(), ReadTimeout: 10 * time.Second, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug),
		TLSConfig: &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			certificate, err := tls.LoadX509KeyPair(files.certificate, files.key)
			return &certificate, err
		}},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, refusal)
		}),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	wait.UntilWithContext(ctx, func(context.Context) { _ = server.ListenAndServeTLS("", "") }, time.Second)
	return nil
}
