package api

// PowerAction is something to ask of a host's BMC.
type PowerAction string

// The power actions. Off and cycle cut the power, and do not ask the operating system first.
const (
	PowerActionOn     PowerAction = "on"
	PowerActionOff    PowerAction = "off"
	PowerActionCycle  PowerAction = "cycle"
	PowerActionStatus PowerAction = "status"
)

// PowerActions returns every action.
func PowerActions() []PowerAction {
	return []PowerAction{PowerActionOn, PowerActionOff, PowerActionCycle, PowerActionStatus}
}

// PowerRequest asks for a power action on one host.
// +kubebuilder:object:generate=false
type PowerRequest struct {
	Action PowerAction `json:"action"`
	// Force cuts the power even if a cluster loses its quorum by it.
	Force bool `json:"force,omitempty"`
}

// PowerResult is what the BMC reported after the action.
// +kubebuilder:object:generate=false
type PowerResult struct {
	Power PowerState `json:"power"`
}

// Reasons on HostBMCReady, besides ReasonBadCredentials and ReasonReady.
const (
	// ReasonBMCUnreachable means that the BMC did not answer.
	ReasonBMCUnreachable = "Unreachable"
	// ReasonBMCUntrusted means that the BMC's certificate is not the one that spec.bmc.tls describes.
	ReasonBMCUntrusted = "UntrustedCertificate"
	// ReasonBMCFailed means that the BMC answered, and did not do what it was asked.
	ReasonBMCFailed = "Failed"
)

// Outage is a way in which an operator takes a host out of service.
type Outage string

// The outages. Each is refused where it would cost a cluster its quorum, unless it is forced.
const (
	OutageDrain Outage = "drain"
	OutageOff   Outage = "off"
	OutageCycle Outage = "cycle"
)

// Outage returns the outage that an action causes, or "".
func (a PowerAction) Outage() Outage {
	return map[PowerAction]Outage{PowerActionOff: OutageOff, PowerActionCycle: OutageCycle}[a]
}

// OutageCheck asks whether every cluster keeps its quorum if these hosts are all taken out of service.
// +kubebuilder:object:generate=false
type OutageCheck struct {
	Outage Outage   `json:"outage"`
	Hosts  []string `json:"hosts"`
}

// DrainRequest asks for a host to be cordoned and drained.
// +kubebuilder:object:generate=false
type DrainRequest struct {
	// Force drains the host even if its cluster cannot do without it.
	Force bool `json:"force,omitempty"`
}
