package speaker

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"github.com/muster/muster/internal/protocol"
)

// steadyFor keeps a session that fails in two ways by turns from rewriting its Host at each attempt.
const steadyFor = 20 * time.Second

const (
	unanswered = "the router does not answer at TCP port 179"
	dialling   = "it is being dialled"
)

// causes are why sessions are down, by the router's address. GoBGP tells of most only in its log.
type causes struct {
	log *slog.Logger

	mu   sync.Mutex
	last map[string]cause
}

type cause struct {
	text  string
	since time.Time
}

func newCauses(log *slog.Logger) *causes { return &causes{log: log, last: map[string]cause{}} }

func (c *causes) note(peer, text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.last[peer]; old.text != text && time.Since(old.since) > steadyFor {
		c.last[peer] = cause{text, time.Now()}
		c.log.Warn("a BGP session is down", "router", peer, "cause", text)
	}
}

func (c *causes) forget(peer string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.last, peer)
}

func (c *causes) of(router protocol.Router) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch text := c.last[router.Address.String()].text; {
	case text == "":
		return dialling
	// Either side's kernel drops a packet whose signature it does not expect.
	case text == unanswered && router.Password != "":
		return text + ". It is down, is filtered, or has another password or none"
	case text == unanswered:
		return text + ". It is down, is filtered, or wants a password"
	default:
		return text
	}
}

// causeHandler is GoBGP's log.
type causeHandler struct {
	*causes
	attributes []slog.Attr
}

func (causeHandler) Enabled(context.Context, slog.Level) bool { return true }

func (h causeHandler) WithGroup(string) slog.Handler { return h }

func (h causeHandler) WithAttrs(more []slog.Attr) slog.Handler {
	return causeHandler{h.causes, slices.Concat(h.attributes, more)}
}

func (h causeHandler) Handle(_ context.Context, record slog.Record) error {
	fields := map[string]string{}
	read := func(attribute slog.Attr) bool {
		if key := strings.ToLower(attribute.Key); slices.Contains([]string{"key", "error", "reason", "code", "subcode"}, key) {
			fields[key] = attribute.Value.String()
		}
		return true
	}
	for _, attribute := range h.attributes {
		read(attribute)
	}
	record.Attrs(read)
	if text := explain(record.Message, fields); text != "" {
		h.note(fields["key"], text)
	} else if record.Message == "Peer Up" {
		h.log.Info("a BGP session is established", "router", fields["key"])
	} else if record.Level >= slog.LevelError {
		h.log.Warn(record.Message, "router", fields["key"], "cause", fields["error"])
	}
	return nil
}

func explain(message string, fields map[string]string) string {
	code, _ := strconv.ParseUint(fields["code"], 10, 8)
	subcode, _ := strconv.ParseUint(fields["subcode"], 10, 8)
	notification := bgp.NewNotificationErrorCode(uint8(code), uint8(subcode)).String()
	isWrongASN := code == bgp.BGP_ERROR_OPEN_MESSAGE_ERROR && subcode == bgp.BGP_ERROR_SUB_BAD_PEER_AS
	switch failure := fields["error"]; {
	case message == "failed to connect" && strings.Contains(failure, "refused"):
		return "the router refuses TCP port 179. Start BGP there"
	case message == "failed to connect" && strings.Contains(failure, "timeout"):
		return unanswered
	case message == "failed to connect":
		return "the router cannot be dialled: " + failure[strings.LastIndex(failure, ": ")+1:]
	case message == "sent notification" && isWrongASN:
		return "the router has another autonomous system than the peer's asn. Have an administrator correct one of them"
	case message == "received notification" && isWrongASN:
		return "the router expects another autonomous system of the host. Have an administrator correct that, or spec.bgp.asn"
	case message == "sent notification" && code == bgp.BGP_ERROR_CEASE && subcode == bgp.BGP_ERROR_SUB_PEER_DECONFIGURED:
		return ""
	case message == "sent notification":
		return fmt.Sprintf("the host has ended it, with %s", notification)
	case message == "received notification":
		return fmt.Sprintf("the router has ended it, with %s", notification)
	case message == "outgoing connection IO error":
		return "the router closes the connection. Give it this host as a neighbour"
	}
	return ""
}
