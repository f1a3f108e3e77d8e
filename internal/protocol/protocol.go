// Package protocol is what a manager and an agent say to each other: plans, reports and calls.
// Everything is JSON, and both sides ignore fields that they do not know.
package protocol

import (
	"net/netip"
	"time"

	"github.com/muster/muster/api"
)

// The routes that agents use. All but JoinPath and RenewPath need the host's certificate.
const (
	JoinPath         = api.ActionPrefix + "/agent/join"
	RenewPath        = api.ActionPrefix + "/agent/renew"
	EnrolledPath     = api.ActionPrefix + "/agent/enrolled"
	StreamPath       = api.ActionPrefix + "/agent/stream"
	CertificatesPath = api.ActionPrefix + "/agent/certificates"
	FilesPath        = api.ActionPrefix + "/agent/files/"
)

// ServerName is in every manager's certificate, so that agents can verify it at whatever address they dial.
const ServerName = "manager.muster.internal"

// MissedHeartbeats is how many heartbeat intervals may pass in silence before either side drops the stream.
const MissedHeartbeats = 3

// Join trades a token for a host's certificate. Sending it again with the same key is harmless.
type Join struct {
	Token     string   `json:"token"`
	Name      string   `json:"name"`
	PublicKey string   `json:"publicKey"`
	Hardware  Hardware `json:"hardware"`
	// Renews is set by an agent that can renew its certificate. Any other gets one that lasts as long as the CA.
	Renews bool `json:"renews,omitempty"`
	// Rejoins is set by a machine that was enrolled before, and has kept its disk.
	Rejoins bool `json:"rejoins,omitempty"`
}

// Renewal asks for a certificate for a new key. It is sent with the host's present key, whose certificate may have expired
// or be from a former CA. That key keeps working until the new one is first used, so a lost answer does no harm.
type Renewal struct {
	PublicKey string   `json:"publicKey"`
	Hardware  Hardware `json:"hardware"`
}

// Joined answers a Join or a Renewal.
type Joined struct {
	Certificate string `json:"certificate"`
	// Authority is the only one that the agent is to trust from now on. Older managers leave it out.
	Authority string `json:"authority,omitempty"`
	// FormerPins are the fingerprints of the site's earlier CAs, one of which a restore may bring back.
	FormerPins []string `json:"formerPins,omitempty"`
}

// Down is one message from the manager. Exactly one field is set.
type Down struct {
	Welcome *Welcome `json:"welcome,omitempty"`
	// Refusal says why the manager is ending the stream.
	Refusal string  `json:"refusal,omitempty"`
	Plan    *Plan   `json:"plan,omitempty"`
	Escrow  *Escrow `json:"escrow,omitempty"`
	Call    *Call   `json:"call,omitempty"`
	// Managers are the live managers, as HOST:PORT. They are sent after the Welcome and whenever they change.
	Managers []string `json:"managers,omitempty"`
	// Renew asks the agent to send a Renewal, and to connect again with the new certificate.
	Renew bool `json:"renew,omitempty"`
	// Pace is sent whenever it changes. A stream begins with the zero Pace.
	Pace   *Pace   `json:"pace,omitempty"`
	Signed *Signed `json:"signed,omitempty"`
}

// Pace is what a manager with many streams asks of its agents. One that ignores it costs more, and is served all the same.
type Pace struct {
	// Ping, if set, is the time between pings. The limit on silence stays MissedHeartbeats times the Welcome's Heartbeat.
	Ping time.Duration `json:"ping,omitempty"`
	// Redial is the time over which the agents are to spread their attempts to connect, should the manager go away.
	Redial time.Duration `json:"redial,omitempty"`
}

// Signed answers a CertificateRequest on a stream.
type Signed struct {
	Certificates Certificates `json:"certificates,omitempty"`
	Error        string       `json:"error,omitempty"`
}

// Up is one message from an agent. Exactly one field is set, and the first message is a Hello.
type Up struct {
	Hello  *Hello  `json:"hello,omitempty"`
	Report *Report `json:"report,omitempty"`
	Reply  *Reply  `json:"reply,omitempty"`
	// Sign is answered by a Signed. A second one before that ends the stream.
	Sign *CertificateRequest `json:"sign,omitempty"`
}

// Hello opens a stream.
type Hello struct {
	// Instance differs for each run of an agent. It tells a reconnection from a second machine with the same key.
	Instance string    `json:"instance"`
	Hardware Hardware  `json:"hardware"`
	Clock    time.Time `json:"clock"`
	Version  string    `json:"version,omitempty"`
	// Renews is as in Join.
	Renews bool `json:"renews,omitempty"`
}

// Welcome accepts a stream.
type Welcome struct {
	// Heartbeat is how often the agent must ping, until a Pace says otherwise.
	Heartbeat time.Duration `json:"heartbeat"`
	// VersionSkew, if set, is why the agent will be sent no Node.
	VersionSkew string `json:"versionSkew,omitempty"`
	// Signs is set by a manager that signs certificates on the stream. Any other is asked at CertificatesPath.
	Signs bool `json:"signs,omitempty"`
}

// Call asks an agent a question. It changes nothing on the host.
type Call struct {
	ID     uint64      `json:"id"`
	Logs   *LogsCall   `json:"logs,omitempty"`
	Checks bool        `json:"checks,omitempty"`
	Escrow *EscrowCall `json:"escrow,omitempty"`

	Addresses *AddressesCall `json:"addresses,omitempty"`
}

// LogsCall asks for the end of a supervised program's log.
type LogsCall struct {
	Program string `json:"program"`
	Lines   int    `json:"lines"`
}

// Reply answers the Call with the same ID.
type Reply struct {
	ID     uint64          `json:"id"`
	Error  string          `json:"error,omitempty"`
	Logs   string          `json:"logs,omitempty"`
	Checks []api.HostCheck `json:"checks,omitempty"`
	Escrow []byte          `json:"escrow,omitempty"`
	// Addresses are as in Peer.
	Addresses []netip.Prefix `json:"addresses,omitempty"`
	// Skew is how far the host's clock is ahead. The manager that holds the stream sets it.
	Skew time.Duration `json:"skew,omitempty"`
}
