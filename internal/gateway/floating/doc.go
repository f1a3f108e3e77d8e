// Package floating takes part in the elections of floating addresses, and has each on the host's link while it wins.
// A Candidate stands for the cluster's own address, and a Group for those of Services.
package floating
