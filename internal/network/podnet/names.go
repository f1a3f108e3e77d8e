package podnet

// Bridge is the link that a node's pods are attached to.
const Bridge = "muster0"

// PolicyTable is the nftables table that enforces NetworkPolicies. Remove takes it away with the rest.
const PolicyTable = "muster-policy"
