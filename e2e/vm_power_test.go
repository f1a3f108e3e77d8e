package e2e

import (
	"bufio"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
)

// ledgerPod appends numbers to a file on a local volume, and prints each once it is synced. After a restart it only says so.
const ledgerPod = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: ledger}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: ledger}
spec:
  tolerations: [{operator: Exists, effect: NoExecute}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: ledger}}]
  containers:
    - name: main
      image: localhost/busybox:lab
      volumeMounts: [{name: data, mountPath: /data}]
      command:
        - sh
        - -ec
        - |
          if [ -e /data/rows ]; then touch /data/restarted; exec sleep 86400; fi
          while n=$((n+1)); do echo $n | dd of=/data/rows oflag=append conv=notrunc,fsync status=none; echo $n; usleep 100000; done
`

// secondSite runs a manager with an embedded store. It is a site of its own, so the lab's can be down while the machine boots.
const secondSite = `cat >/etc/systemd/system/second-site.service <<END
[Service]
ExecStart=$(readlink /proc/$(systemctl show --value --property MainPID muster-agent)/exe) server --data-dir /srv/second/site --advertise %s:7443
Restart=always
[Install]
WantedBy=multi-user.target
END
systemctl enable second-site; sync; systemctl start second-site`

// secretWriter makes Secrets that hold the numbers from 1 on, and counts those that were acknowledged.
type secretWriter struct {
	client kubernetes.Interface
	acked  atomic.Int64
}

func (s shell) newSecretWriter(kubeconfig string) *secretWriter {
	s.t.Helper()
	config, err := clientcmd.RESTConfigFromKubeConfig([]byte(kubeconfig))
	s.ok(err)
	config.QPS, config.Timeout, config.ContentType = -1, time.Minute, "application/json"
	client, err := kubernetes.NewForConfig(config)
	s.ok(err)
	return &secretWriter{client: client}
}

func (w *secretWriter) run(ctx context.Context) {
	attempt := 0
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		// A write whose answer was lost may have been made, so no name is used twice.
		attempt++
		secret := &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("row-", attempt)}, Data: map[string][]byte{"row": fmt.Append(nil, w.acked.Load()+1)},
		}
		if _, err := w.client.CoreV1().Secrets("default").Create(ctx, secret, metav1.CreateOptions{}); err == nil {
			w.acked.Add(1)
		}
	}, 200*time.Millisecond)
}

// rows waits for the server, and returns the numbers that it has.
func (w *secretWriter) rows(t testing.TB) (rows []string) {
	t.Helper()
	eventually(t, "the Secrets can be listed", func() error {
		list, err := w.client.CoreV1().Secrets("default").List(t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, secret := range list.Items {
			rows = append(rows, string(secret.Data["row"]))
		}
		return nil
	})
	return rows
}

// TestVMPowerCut cuts the power of a machine that holds a manager's embedded etcd, a worker's agent and a local volume.
// The control plane is on a namespace host, since an emulated one misses Kubernetes' own deadlines.
func TestVMPowerCut(whole *testing.T) {
	t := newStory(whole)
	v := newVMLab(t, 1)
	const canary, agentFiles = "/var/lib/canary", "cd /var/lib/muster/agent; sha256sum identity.json node/pki/*; grep -o '\"claim\":\"[^\"]*' state.json"
	var (
		site       *secretWriter
		synced     atomic.Int64
		boot, held string
	)

	t.step("the machine becomes a manager and a worker, and writes back nothing by itself", func() {
		boot = v.bootID()
		v.on(vm, "sysctl vm.dirty_writeback_centisecs=0 vm.dirty_expire_centisecs=8640000 vm.dirty_background_ratio=50 vm.dirty_ratio=60")
		v.on(vm, fmt.Sprintf(secondSite, v.host(vm).Status.Address))
		v.joinCluster()
		site = v.newSecretWriter(v.on(vm, "cat /srv/second/site/admin.kubeconfig"))
		held = v.on(vm, agentFiles)
	})

	t.step("its power is cut under writes, just after its first pod has started", func() {
		var writers sync.WaitGroup
		defer writers.Wait()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		v.k.createEventually(ledgerPod)
		says(t, "Running", func() result { return v.k.tryKubectl("get", "pod", "ledger") })
		writers.Go(func() { site.run(ctx) })
		logs := v.k.command(ctx, filepath.Join(releaseDir, "kubectl"), "logs", "--follow", "ledger")
		printed, err := logs.StdoutPipe()
		v.ok(err)
		v.ok(logs.Start())
		writers.Go(func() {
			for lines := bufio.NewScanner(printed); lines.Scan(); {
				if row, err := strconv.ParseInt(lines.Text(), 10, 64); err == nil {
					synced.Store(row)
				}
			}
			_ = logs.Wait()
		})
		eventually(t, "both take writes", func() error {
			if counts := []int64{site.acked.Load(), synced.Load()}; slices.Min(counts) < 30 {
				return fmt.Errorf("the manager and the volume have taken %v", counts)
			}
			return nil
		})
		// The sandbox's program is left as a cut in the middle of its import would leave it.
		v.on(vm, `cd /var/lib/muster/agent/node/containerd/*.overlayfs/snapshots; pause=$(ls */fs/pause)
			rm $pause; install /dev/null $pause; sync $pause $(dirname $pause); echo unsynced >`+canary)
		v.muster("lab", "kill", vm)
	})

	t.step("it has lost what was not synced", func() {
		v.muster("lab", "kill", "m1")
		v.muster("lab", "start", vm)
		v.awaitNewBoot(boot)
		if left := v.on(vm, "cat "+canary+" || true"); strings.Contains(left, "unsynced") {
			t.Fatal("the canary has survived, so the cut shows nothing")
		}
	})

	t.step("it has every write that was acknowledged", func() {
		has := func(what string, rows []string, acked int64) {
			t.Logf("%s had acknowledged %d writes, and has %d", what, acked, len(rows))
			for row := range acked {
				if !slices.Contains(rows, fmt.Sprint(row+1)) {
					t.Fatalf("%s has lost write %d", what, row+1)
				}
			}
		}
		has("the volume", strings.Fields(v.on(vm, "cat /var/lib/muster/volumes/pvc-*/rows")), synced.Load())
		has("the manager", site.rows(t), site.acked.Load())
	})

	t.step("its pod runs again from the saved plan, and the agent is who it was", func() {
		eventually(t, "the pod has started again", func() error { return v.tryOn(vm, "ls /var/lib/muster/volumes/pvc-*/restarted").err() })
		if now := v.on(vm, agentFiles); now != held {
			t.Errorf("the agent had\n%s\nand has\n%s", held, now)
		}
		v.muster("lab", "start", "m1")
		eventually(t, "the agent is connected", func() error { return v.tryMuster("host", "logs", vm, "kubelet").err() })
		v.muster("wait", "cluster/mixed", "--for", "condition=Ready", "--timeout", patience.String())
	})
}
