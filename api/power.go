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
