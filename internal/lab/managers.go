package lab

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/pki"
)

func (s *site) startManagers(ctx context.Context) error {
	if err := s.startServers(ctx, append(s.storeMembers(), firstManager)); err != nil {
		return err
	}
	var err error
	if s.manager, err = s.awaitKubeconfig(ctx, firstManager, s.managerKubeconfig(firstManager)); err != nil {
		return err
	}
	kubeconfig, err := os.ReadFile(s.managerKubeconfig(firstManager))
	if err != nil {
		return err
	}
	if s.Managers == 1 {
		return writeForUser(s.Kubeconfig(), kubeconfig)
	}
	if err := s.joinManagers(ctx); err != nil {
		return err
	}
	kubeconfig = bytes.ReplaceAll(kubeconfig, []byte("https://"+s.Server), []byte("https://"+s.address(doorName).String()))
	if err := errors.Join(writeForUser(s.Kubeconfig(), kubeconfig), s.startServers(ctx, []string{doorName})); err != nil {
		return err
	}
	_, err = s.awaitKubeconfig(ctx, doorName, s.Kubeconfig())
	return err
}

func (s *site) startServers(ctx context.Context, names []string) error {
	for _, name := range names {
		if err := s.provisionServer(name); err != nil {
			return fmt.Errorf("making the disk of %s: %w", name, err)
		}
	}
	return s.Do(ctx, Start, names...)
}

func (s *site) joinManagers(ctx context.Context) error {
	token, err := s.manager.CreateManagerToken(ctx, metav1.Duration{Duration: pki.Year})
	if err != nil {
		return fmt.Errorf("making a token for the managers: %w", err)
	}
	if err := os.WriteFile(s.data("run", managerToken), []byte(token.Token), 0o600); err != nil {
		return err
	}
	if err := s.writeSecrets(firstManager); err != nil {
		return err
	}
	for _, name := range s.managers()[1:] {
		if err := s.startServers(ctx, []string{name}); err != nil {
			return err
		}
		if _, err := s.awaitKubeconfig(ctx, name, s.managerKubeconfig(name)); err != nil {
			return err
		}
	}
	if len(s.storeMembers()) > 0 {
		return nil
	}
	return s.await(ctx, s.missingVoters)
}

func (s *site) missingVoters(ctx context.Context) *blocker {
	members, err := s.manager.StoreMembers(ctx)
	missing := min(s.Managers-1+s.Managers%2, 5)
	for _, member := range members {
		if member.Votes {
			missing--
		}
	}
	if missing <= 0 {
		return nil
	}
	return &blocker{missing, firstManager, cmp.Or(err, fmt.Errorf("the store lacks %d voting members", missing))}
}

func (l *Lab) managerKubeconfig(name string) string {
	return filepath.Join(l.disk(name).Path(managerDataDir), kubeconfigName)
}

// awaitKubeconfig returns a client once a machine answers through a kubeconfig.
func (s *site) awaitKubeconfig(ctx context.Context, machine, path string) (manager *client.Client, err error) {
	err = s.await(ctx, func(ctx context.Context) *blocker {
		if manager, err = connect(ctx, path); err != nil {
			return &blocker{1, machine, err}
		}
		return nil
	})
	return manager, err
}

func connect(ctx context.Context, path string) (*client.Client, error) {
	kubeconfig, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil } // no proxy can reach a lab
	manager, err := client.New(config)
	if err != nil {
		return nil, err
	}
	_, err = manager.Releases().List(ctx, metav1.ListOptions{})
	return manager, err
}
