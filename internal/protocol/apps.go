package protocol

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/muster/muster/api"
)

// AppNamespace is where an App's objects are in its cluster.
const AppNamespace = "default"

// LabelAppUID is on each of them.
const LabelAppUID = "muster.dev/app-uid"

// App is one App, as the steward needs it. With neither Spec nor Remove it orders nothing, and what runs is only reported.
// Being left out of a plan removes nothing either.
type App struct {
	Name string `json:"name"`
	// UID marks the objects that the App has made. No others are changed or removed.
	UID string `json:"uid"`
	// Serial is the same for all Apps of a plan, and higher in a later plan. A steward that meets a higher one stops writing.
	Serial int64        `json:"serial"`
	Remove bool         `json:"remove,omitempty"`
	Spec   *api.AppSpec `json:"spec,omitempty"`
	// Secrets has, by name and key, just the values that Spec uses.
	Secrets map[string]map[string][]byte `json:"secrets,omitempty"`
	// Digest names Spec and Secrets, and SecretsDigest the latter alone. Both are keyed, so they give no value away.
	Digest        string `json:"digest,omitempty"`
	SecretsDigest string `json:"secretsDigest,omitempty"`
}

// ServicePortName names a port of an App's Service. It has a part of the UID,
// so that a published port never leads to somebody else's Service of the same name.
func ServicePortName(uid string, port api.Port) string {
	return fmt.Sprintf("%s-%d-%.8s", strings.ToLower(string(port.Protocol)), port.Port, uid)
}

// AppReport is one App as the steward finds it.
type AppReport struct {
	UID string `json:"uid"`
	// Digest is that of the App in the plan, which Reason and Message are about.
	Digest string `json:"digest,omitempty"`
	// Reason is one of api.AppReady's.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
	// Removed confirms the order to remove.
	Removed       bool  `json:"removed,omitempty"`
	ReadyReplicas int32 `json:"readyReplicas,omitempty"`
	// Addresses are the Service's.
	Addresses []netip.Addr `json:"addresses,omitempty"`
}

// MaxAppMessage keeps a report on every App that a cluster may have within one message and one record.
const MaxAppMessage = 500
