package api

// ClusterOptions are a tenant's settings for the cluster's programs.
type ClusterOptions struct{}

// NodeOptions are a tenant's settings for the Nodes of one group.
type NodeOptions struct{}
