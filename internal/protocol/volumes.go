package protocol

// VolumesReport is which hosts hold a cluster's data, as its steward finds it.
type VolumesReport struct {
	// Current is false while the API cannot be asked. A manager then keeps the Hosts that it heard of last.
	Current bool `json:"current,omitempty"`
	// Hosts are by the UIDs of their claims. One without volumes is left out.
	Hosts map[string]TiedVolumes `json:"hosts,omitempty"`
}

// TiedVolumes are the PersistentVolumes that are tied to one host. The first three fields are api.HostVolumes'.
type TiedVolumes struct {
	Count     int32    `json:"count,omitempty"`
	Names     []string `json:"names,omitempty"`
	Discarded int32    `json:"discarded,omitempty"`
	// Lasting is how many of Count are known to outlast a reinstall. Their Names come last.
	Lasting int32 `json:"lasting,omitempty"`
}

// NamesPerHost is how many Names each of so many hosts may have, which keeps a report within one message and one record.
func NamesPerHost(hosts int) int { return max(1, min(8, 1000/max(hosts, 1))) }
