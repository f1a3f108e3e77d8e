package lab

import (
	"cmp"
	"log"
	"maps"
	"os"
	"syscall"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster/muster/internal/durable"
)

// followKubeconfig gives the lab's kubeconfig the credentials of a manager's whenever that is newer, as after a restore
// or a revocation. A manager writes only ones that work.
func (l *Lab) followKubeconfig() {
	for range time.Tick(200 * time.Millisecond) {
		for _, name := range l.managers() {
			own, noOwn := os.Stat(l.Kubeconfig())
			theirs, noTheirs := os.Stat(l.managerKubeconfig(name))
			if noOwn != nil || noTheirs != nil || !theirs.ModTime().After(own.ModTime()) {
				continue
			}
			if err := l.takeCredentials(name, own.Sys().(*syscall.Stat_t)); err != nil {
				log.Printf("taking the kubeconfig of %s: %v", name, err)
				time.Sleep(10 * time.Second)
			}
		}
	}
}

// takeCredentials keeps the rest of the file, such as the front door's address and a namespace that the user has chosen.
func (l *Lab) takeCredentials(manager string, owner *syscall.Stat_t) error {
	theirs, err := clientcmd.LoadFromFile(l.managerKubeconfig(manager))
	if err != nil {
		return err
	}
	own, err := clientcmd.LoadFromFile(l.Kubeconfig())
	// A command may be writing it just now.
	if err != nil || len(own.Clusters) == 0 {
		return err
	}
	maps.Copy(own.AuthInfos, theirs.AuthInfos)
	for name, cluster := range theirs.Clusters {
		if kept := own.Clusters[name]; kept != nil {
			kept.CertificateAuthorityData = cluster.CertificateAuthorityData
		}
	}
	content, err := clientcmd.Write(*own)
	if err != nil {
		return err
	}
	next := l.Kubeconfig() + ".next"
	if err := cmp.Or(durable.Write(next, content, 0o600), os.Lchown(next, int(owner.Uid), int(owner.Gid))); err != nil {
		return err
	}
	return os.Rename(next, l.Kubeconfig())
}
