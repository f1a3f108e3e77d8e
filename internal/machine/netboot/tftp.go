package netboot

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"time"

	"github.com/pin/tftp/v3"
	"golang.org/x/sync/semaphore"
)

// maxTFTPSessions is far more than machines that boot need: firmware gives up if it is refused.
const maxTFTPSessions = 512

func (s *Server) serveTFTP(ctx context.Context) error {
	sessions := semaphore.NewWeighted(maxTFTPSessions)
	server := tftp.NewServer(func(name string, to io.ReaderFrom) error {
		if !sessions.TryAcquire(1) {
			s.log.write(slog.LevelWarn, "TFTP requests are refused, because too many are open; boot fewer machines at once", "", slog.Int("limit", maxTFTPSessions))
			return errors.New("too many transfers")
		}
		defer sessions.Release(1)
		return s.guarded(func() error { return s.sendTFTP(ctx, cleanName(name), to) })
	}, nil)
	// A block fits a packet even in a tunnel. Firmware does not put fragments together.
	server.SetBlockSize(1400)
	server.SetTimeout(2 * time.Second)
	server.SetRetries(10)
	// Shutdown ends Serve at once, and then waits for clients that may be gone.
	context.AfterFunc(ctx, server.Shutdown)
	return server.Serve(s.tftp)
}

func (s *Server) sendTFTP(ctx context.Context, name string, to io.ReaderFrom) error {
	transfer := to.(tftp.OutgoingTransfer)
	file, err := s.openSmall(ctx, name, transfer.RemoteAddr().IP)
	if err != nil {
		// The client is sent the error's text.
		return errNoFile
	}
	defer file.close()
	transfer.SetSize(file.size)
	_, err = to.ReadFrom(file.reader())
	return err
}
