package agent

import (
	"context"
	"errors"
	"net/http"
	"sync"

	"github.com/muster/muster/internal/protocol"
)

// signer asks for certificates on one stream, which spares both sides a TLS handshake.
type signer struct {
	stream *stream
	ended  <-chan struct{}
	// asking is held from a request until its answer, even if nobody waits for that any more.
	asking  sync.Mutex
	answers chan *protocol.Signed
}

// ask returns nil if the stream ends first.
func (s *signer) ask(ctx context.Context, request protocol.CertificateRequest) *protocol.Signed {
	s.asking.Lock()
	defer s.asking.Unlock()
	if ctx.Err() != nil {
		return nil
	}
	s.stream.Send(protocol.Up{Sign: &request})
	select {
	case answer := <-s.answers:
		return answer
	case <-s.ended:
		return nil
	}
}

func (s *signer) deliver(answer *protocol.Signed) {
	select {
	case s.answers <- answer:
	default:
	}
}

// Sign makes a request of its own only if there is no stream, or the manager is too old to sign on one.
func (m *managerLink) Sign(ctx context.Context, request protocol.CertificateRequest) (protocol.Certificates, error) {
	if s := m.signer.Load(); s != nil {
		answered := make(chan *protocol.Signed, 1)
		go func() { answered <- s.ask(ctx, request) }()
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case answer := <-answered:
			if answer != nil && answer.Error != "" {
				return nil, errors.New(answer.Error)
			} else if answer != nil {
				return answer.Certificates, nil
			}
		}
	}
	return exchange[protocol.Certificates](ctx, m, http.MethodPost, protocol.CertificatesPath, request)
}
