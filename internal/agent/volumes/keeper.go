package volumes

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/muster/muster/internal/agent/writes"
	"github.com/muster/muster/internal/durable"
	"github.com/muster/muster/internal/kubewatch"
)

const (
	requestTimeout = 10 * time.Second
	keeperInterval = 10 * time.Second
)

// Keeper is a node's half: it makes and erases the directories of the node's volumes.
type Keeper struct {
	// Client has the kubelet's rights.
	Client          kubernetes.Interface
	Node, HostClaim string
	// Dir is where the package's Dir is.
	Dir string
	// Erase removes a directory and all in it. One that is missing is no error.
	Erase func(path string) error
	// OtherDisks, if set, returns the directories where disks other than the system's are mounted, and will be after a reinstall.
	OtherDisks func() []string
	// Report takes the number of directories, whenever that may have changed.
	Report func(count int32)
	Log    *slog.Logger
}

// Run works until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	k.count()
	own := metav1.ListOptions{LabelSelector: LabelClaim + "=" + k.HostClaim}
	// A watch that fails first backs off for up to half a minute, and on a new cluster it would.
	if wait.PollUntilContextCancel(ctx, 2*time.Second, true, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		_, err := k.Client.CoreV1().PersistentVolumes().List(ctx, own)
		return err == nil, nil
	}) != nil {
		return
	}
	informer := coreinformers.NewFilteredPersistentVolumeInformer(k.Client, 0, nil, func(o *metav1.ListOptions) { o.LabelSelector = own.LabelSelector })
	changed := kubewatch.NewSignal()
	// It fails only on an informer that has stopped.
	_, _ = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: k.noteDeletion})
	kubewatch.OnChange(informer, changed.Raise)
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { informer.RunWithContext(ctx) })
	warnings := &warnings{k.Client, map[string]time.Time{}}
	for noted := ""; ; {
		noted = k.noteOtherDisks(ctx, noted)
		select {
		case <-changed:
		case <-time.After(keeperInterval):
		case <-ctx.Done():
			return
		}
		if err := k.pass(ctx, kubewatch.List[corev1.PersistentVolume](informer), warnings); err != nil && ctx.Err() == nil {
			k.Log.Warn("looking after local volumes failed, and will be tried again", "error", err)
		}
		k.count()
	}
}

func (k *Keeper) count() {
	if count, err := CountDirectories(k.Dir); err == nil {
		k.Report(count)
	}
}

// noteDeletion takes no volume that has merely vanished for one that the tenant has deleted.
func (k *Keeper) noteDeletion(object any) {
	volume, seen := object.(*corev1.PersistentVolume)
	if !seen || !isOurs(volume) || volume.DeletionTimestamp == nil || volume.Status.Phase == corev1.VolumeBound {
		return
	}
	if err := abandon(k.Dir, volume.Name); err != nil {
		k.Log.Warn("cannot note that a retained volume was deleted, so it still counts as data", "volume", volume.Name, "error", err)
	}
	k.count()
}

func (k *Keeper) pass(ctx context.Context, volumes []*corev1.PersistentVolume, warnings *warnings) (failure error) {
	var erased []string
	for _, volume := range volumes {
		if !isOurs(volume) {
			continue
		}
		var err error
		if path := filepath.Join(k.Dir, volume.Name); !isDiscarded(volume) {
			if err = makeDir(path); volume.DeletionTimestamp == nil {
				reclaim(k.Dir, volume.Name)
			}
		} else if err = k.erase(path); err == nil {
			erased = append(erased, volume.Name)
		}
		if err != nil {
			about := corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolume", Name: volume.Name, UID: volume.UID}
			warnings.tell(ctx, about, "VolumeFailed", fmt.Sprintf("on host %s: %v. Mend that on the host", k.Node, err))
			failure = errors.Join(failure, err)
		}
	}
	if len(erased) == 0 {
		return failure
	}
	slices.Sort(erased)
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	list := strings.Join(erased, ",")
	if node, err := k.Client.CoreV1().Nodes().Get(ctx, k.Node, metav1.GetOptions{}); err == nil && node.Annotations[annotationErased] == list {
		return failure
	}
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, annotationErased, list)
	_, err := k.Client.CoreV1().Nodes().Patch(ctx, k.Node, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil {
		err = writes.Explain(ctx, k.Client, "noting on Node "+k.Node+" that the volume is erased", err)
		warnings.tell(context.WithoutCancel(ctx), corev1.ObjectReference{APIVersion: "v1", Kind: "PersistentVolume", Name: erased[0]}, "VolumeFailedDelete", err.Error())
	}
	return errors.Join(failure, err)
}

// erase returns once no power cut can bring the volume back. One that is a disk of its own is emptied, and stays.
func (k *Keeper) erase(path string) error {
	if err := k.Erase(path); err != nil {
		return err
	}
	for _, dir := range []string{path, k.Dir} {
		if err := durable.Sync(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// makeDir makes a directory that a pod of any user can write, below one that only root can enter.
// It appears with its mode, and one that exists keeps whatever its pod has made of it.
func makeDir(path string) error {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent, partial := filepath.Dir(path), filepath.Join(filepath.Dir(path), ".partial")
	if err := errors.Join(durable.MkdirAll(partial, 0o755), os.Chmod(parent, 0o700), os.Chmod(partial, 0o777)); err != nil {
		return err
	}
	return durable.Rename(partial, path)
}
