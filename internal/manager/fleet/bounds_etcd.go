package fleet

import "github.com/muster/muster/internal/protocol"

func boundEtcd(r *protocol.Report) {
	if disk := r.EtcdDisk; disk != nil {
		disk.Path = clip(disk.Path, 256)
	}
	if r.Cluster == nil || r.Cluster.Etcd == nil || r.Cluster.Etcd.Space == nil {
		return
	}
	const largest = 1 << 50
	space := r.Cluster.Etcd.Space
	for _, size := range []*int64{&space.Size, &space.InUse, &space.Quota} {
		*size = min(max(*size, 0), largest)
	}
	space.Defragmenting, space.Obstacle = boundName(space.Defragmenting), clip(space.Obstacle, 300)
}
