package protocol

// Tier is a set of programs that change together. An upgrade moves the tiers in the order of Tiers.
type Tier string

// The tiers.
const (
	// TierAPI is etcd and the API server.
	TierAPI Tier = "api"
	// TierControllers is the controller manager and the scheduler.
	TierControllers Tier = "controllers"
	// TierNode is every other program.
	TierNode Tier = "node"
)

// Tiers returns every tier.
func Tiers() []Tier { return []Tier{TierAPI, TierControllers, TierNode} }

// TierOf returns the tier of a program, or of a Release's file.
func TierOf(program string) Tier {
	switch program {
	case "etcd", "kube-apiserver":
		return TierAPI
	case "kube-controller-manager", "kube-scheduler":
		return TierControllers
	}
	return TierNode
}

// Options are a tenant's settings that the programs of one tier read only when they start. The zero value encodes as {}.
type Options struct{}
