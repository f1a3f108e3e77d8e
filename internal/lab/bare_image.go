package lab

import (
	"context"
	"io"
	"log"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/osimage"
)

// DefaultBareImage is where `make vm-image` puts the files of the Image for bare hosts.
const DefaultBareImage = "/usr/local/lib/muster/metal"

const bareImage = "lab"

// addBareImage makes it the site's, and lets `lab exec` into whatever is installed.
func (s *site) addBareImage(ctx context.Context) error {
	key, err := os.ReadFile(s.SSHFiles().Identity + ".pub")
	if err != nil {
		return err
	}
	if _, err := osimage.Add(ctx, s.manager, bareImage, osimage.Source{Built: s.BareImage}, io.Discard); err != nil {
		return err
	}
	config := &api.SiteConfig{ObjectMeta: metav1.ObjectMeta{Name: api.SiteConfigName}}
	config.Spec.Provisioning = api.Provisioning{Image: bareImage, SSHKeys: []string{strings.TrimSpace(string(key))}}
	_, err = s.manager.SiteConfigs().Create(ctx, config, metav1.CreateOptions{})
	return err
}

// supplyBare gives the lab's container image to each system that comes up on a bare host, since no Image has it.
func (l *Lab) supplyBare(ctx context.Context, name string) {
	supplied := 0
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		boots := l.bare(name).Boots()
		if _, on := l.find(name); !on || boots == supplied {
			return
		}
		conn, err := net.DialTimeout("tcp", netip.AddrPortFrom(l.port(name).IPv4.Addr(), 22).String(), time.Second)
		if err != nil {
			return
		}
		_ = conn.Close()
		if err := l.copyToVM(ctx, name, l.data(imageName), imagePath); err != nil {
			log.Print(err)
			return
		}
		supplied = boots
	}, 2*time.Second)
}
