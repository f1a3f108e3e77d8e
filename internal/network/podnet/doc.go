// Package podnet is a node's network: the pods' bridge, the routes and tunnels to the other nodes, and the firewall.
//
// It keeps no state. Apply compares the kernel with the plan, and Remove knows Muster's links, routes and rules by
// their names and numbers. Both act on the network namespace of the calling thread.
package podnet
