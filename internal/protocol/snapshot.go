package protocol

// Streamed stands in SnapshotsPath for the digest of a snapshot that is sent as etcd writes it.
const Streamed = "streamed"
