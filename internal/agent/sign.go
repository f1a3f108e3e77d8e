package agent

import (
	"context"
	"errors"
	"net/http"

	"github.com/muster/muster/internal/protocol"
)

// signer asks for certificates on one stream, which spares both sides a TLS handshake.
type signer struct {
	stream *stream
	ended  <-chan struct{}
	// waiting takes the answer to the one request that is out, even if its asker has given up.
	waiting chan chan *protocol.Signed
}

// ask returns nil if no answer comes in time.
func (s *signer) ask(ctx context.Context, request protocol.CertificateRequest) *protocol.Signed {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	answer := make(chan *protocol.Signed, 1)
	select {
	case s.waiting <- answer:
		s.stream.Send(protocol.Up{Sign: &request})
	case <-ctx.Done():
	case <-s.ended:
	}
	select {
	case signed := <-answer:
		return signed
	case <-ctx.Done():
	case <-s.ended:
	}
	return nil
}

func (s *signer) deliver(signed *protocol.Signed) {
	select {
	case answer := <-s.waiting:
		answer <- signed
	default:
	}
}

// Sign makes a request of its own only if there is no stream, or the manager does not sign on it.
func (m *managerLink) Sign(ctx context.Context, request protocol.CertificateRequest) (protocol.Certificates, error) {
	if s := m.signer.Load(); s != nil {
		if answer := s.ask(ctx, request); answer != nil && answer.Error != "" {
			return nil, errors.New(answer.Error)
		} else if answer != nil {
			return answer.Certificates, nil
		}
	}
	return exchange[protocol.Certificates](ctx, m, http.MethodPost, protocol.CertificatesPath, request)
}
