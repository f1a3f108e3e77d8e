package netboot

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"golang.org/x/net/netutil"
)

const maxConnections = 4096

func (s *Server) serveHTTP(ctx context.Context) error {
	server := &http.Server{
		Handler:        http.HandlerFunc(s.answerHTTP),
		BaseContext:    func(net.Listener) context.Context { return ctx },
		ErrorLog:       slog.NewLogLogger(s.config.Log.Handler(), slog.LevelWarn),
		MaxHeaderBytes: 8 << 10,
		ReadTimeout:    time.Minute,
		WriteTimeout:   time.Minute,
		// A BMC keeps its connection while the server tests its memory.
		IdleTimeout: 15 * time.Minute,
	}
	defer server.Close()
	return server.Serve(netutil.LimitListener(s.http, maxConnections))
}

// answerHTTP never logs a path, which may have a token.
func (s *Server) answerHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		refuse(w, http.StatusMethodNotAllowed)
		return
	}
	name := cleanName(r.URL.Path)
	file, err := s.openLarge(r.Context(), name)
	if errors.Is(err, errNoFile) {
		client, _, _ := net.SplitHostPort(r.RemoteAddr)
		file, err = s.openSmall(r.Context(), name, net.ParseIP(client))
	}
	switch {
	case errors.Is(err, errNoFile):
		refuse(w, http.StatusNotFound)
		return
	case err != nil:
		refuse(w, http.StatusServiceUnavailable)
		return
	}
	defer file.close()

	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Type", "application/octet-stream")
	if strings.HasSuffix(name, ".efi") {
		w.Header().Set("Content-Type", "application/efi")
	}
	transfer := &transfer{ResponseWriter: w, request: r, all: s.transfers}
	defer transfer.end()
	http.ServeContent(transfer, r, "", time.Time{}, file.reader())
}

// refuse sends a comment. Without a body shim waits for ever, and GRUB may take the body for the script that it asked for.
func refuse(w http.ResponseWriter, status int) { http.Error(w, "# "+http.StatusText(status), status) }
