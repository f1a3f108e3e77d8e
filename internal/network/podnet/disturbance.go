package podnet

// Disturbance is a change in the kernel after which Apply may have something to repair.
type Disturbance struct {
	// Cause says what was removed, and is empty if that is not known or nothing was.
	Cause string
	// ProxyFlushed is set if kube-proxy's rules have gone, or been replaced by a saved copy.
	ProxyFlushed bool
}
