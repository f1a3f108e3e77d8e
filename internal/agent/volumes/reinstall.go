package volumes

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// annotationOtherDisks lists, on a Node and as JSON, the directories where disks other than the system's are mounted.
const annotationOtherDisks = "muster.dev/other-disks"

// mostOtherDisks bounds that list. Volumes on further disks count as being on the system's.
const mostOtherDisks = 256

// rawDisk matches a disk or a partition. Muster leaves no room for another's partition on the system's disk.
var rawDisk = regexp.MustCompile(`^/dev/(disk/by-(id/(ata|nvme|scsi|virtio|wwn)-|path/)|nvme\d|[sv]d[a-z])`)

// outlastsReinstall reports whether a volume is known to lie on the data partition, or on another disk than the system's. node may be nil.
func outlastsReinstall(volume *corev1.PersistentVolume, node *corev1.Node) bool {
	var place string
	switch source := &volume.Spec; {
	case source.Local != nil:
		place = path.Clean(source.Local.Path)
	case source.HostPath != nil:
		place = path.Clean(source.HostPath.Path)
	default:
		return false
	}
	isUnder := func(dir string) bool { return strings.HasPrefix(place+"/", dir+"/") }
	if isUnder(path.Dir(Dir)) || rawDisk.MatchString(place) {
		return true
	}
	var mounts []string
	return node != nil && json.Unmarshal([]byte(node.Annotations[annotationOtherDisks]), &mounts) == nil && slices.ContainsFunc(mounts, isUnder)
}

// noteOtherDisks brings the Node's annotation up to date, which is what noted has unless it is empty. It returns what the Node has then.
func (k *Keeper) noteOtherDisks(ctx context.Context, noted string) string {
	if k.OtherDisks == nil {
		return noted
	}
	mounts := k.OtherDisks()
	list, _ := json.Marshal(mounts[:min(len(mounts), mostOtherDisks)])
	if string(list) == noted {
		return noted
	}
	value := "null"
	if len(mounts) > 0 {
		quoted, _ := json.Marshal(string(list))
		value = string(quoted)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %s}}}`, annotationOtherDisks, value)
	if _, err := k.Client.CoreV1().Nodes().Patch(ctx, k.Node, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		k.Log.Debug("cannot note on the Node where its other disks are mounted", "error", err)
		return ""
	}
	return string(list)
}
