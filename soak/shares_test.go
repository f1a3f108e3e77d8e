//go:build linux

package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

// addTenants leaves the first namespace without one. The others may hold just what the largest cluster needs, so a replacement passes that.
func (s *site) addTenants() {
	for _, name := range tenants[1:] {
		create(s, s.managers[0].Tenants(), &api.Tenant{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: api.TenantSpec{MaxHosts: new(int32(mostHosts - 1))}})
	}
}

// clearingLane is an administrator who now and then clears an idle host.
func clearingLane(random *rand.Rand) step {
	choice := random.IntN(1000)
	return request(between(random, 0, 3*time.Second), "host cleared", fmt.Sprint(choice), "", random.IntN(3), func(v visit) error {
		hosts, err := v.Hosts().List(v.ctx, metav1.ListOptions{FieldSelector: "status.phase=Available"})
		if err != nil {
			return err
		}
		var used []string
		for _, host := range hosts.Items {
			if host.Status.LastServed != nil {
				used = append(used, host.Name)
			}
		}
		if len(used) == 0 {
			return apierrors.NewBadRequest("every idle host is clear")
		}
		return v.clear(used[choice%len(used)])
	})
}

func (v visit) clear(host string) error {
	v.site.judge.Clearing(host)
	return v.ClearHost(v.ctx, host)
}

var advisedClearing = regexp.MustCompile("`muster host clear ([^`]+)`")

// clearAsAdvised runs the commands that refusals give, and no others, so a site settles only if those work.
func (s *site) clearAsAdvised() {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience/100)
	defer cancel()
	v := visit{s.managers[0], ctx, ""}
	clusters, err := v.Clusters("").List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + clusterName})
	if err != nil {
		return
	}
	for _, advice := range advisedClearing.FindAllStringSubmatch(fmt.Sprint(clusters.Items), -1) {
		for host := range strings.FieldsSeq(advice[1]) {
			_ = v.clear(host)
		}
	}
}

// guest is a tenant that comes and goes under one name, and stores Secrets.
const guest = "guest"

func (v visit) withToken(token string) (*client.Client, error) {
	config, err := clientcmd.BuildConfigFromFlags("", filepath.Join(v.Dir, "admin.kubeconfig"))
	if err != nil {
		return nil, err
	}
	config = rest.AnonymousClientConfig(config)
	config.BearerToken = token
	return client.New(config)
}

func (v visit) store(token, name string) error {
	as, err := v.withToken(token)
	if err == nil {
		_, err = as.Secrets(guest).Create(v.ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	}
	return err
}

// guestLane writes past the guest's limit, ends its token in one of two ways, and goes on writing with it.
func guestLane() lane {
	var token, ended api.Token
	serial := 0
	return func(random *rand.Rand) step {
		serial++
		name := fmt.Sprint("s", serial)
		calls := map[string]func(visit) error{
			"guest admitted": func(v visit) error {
				_, err := v.Tenants().Create(v.ctx, &api.Tenant{ObjectMeta: metav1.ObjectMeta{Name: guest}, Spec: api.TenantSpec{MaxObjects: new(int32(3))}}, metav1.CreateOptions{})
				if err == nil || apierrors.IsAlreadyExists(err) {
					token, err = v.CreateToken(v.ctx, api.TokenRequest{Role: api.RoleTenant, Namespace: guest})
				}
				return err
			},
			"secret stored": func(v visit) error { return v.store(token.Token, name) },
			"secrets deleted": func(v visit) error {
				return v.Secrets(guest).DeleteCollection(v.ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
			},
			"guest's token revoked": func(v visit) error {
				if token.ID == "" {
					return apierrors.NewBadRequest("it has none")
				}
				err := v.RevokeToken(v.ctx, token.ID)
				if err == nil {
					ended = token
				}
				return err
			},
			"guest's Tenant deleted": func(v visit) error {
				err := v.Tenants().Delete(v.ctx, guest, metav1.DeleteOptions{})
				if err == nil {
					ended = token
				}
				return err
			},
			"ended token tried": func(v visit) error {
				v.site.judge.Withdrawn("secrets/" + guest + "/" + name)
				return v.store(ended.Token, name)
			},
		}
		round := []string{"guest admitted", "ended token tried", "secret stored", "secret stored", "secret stored", "secret stored", "secrets deleted",
			pick(random, "guest's token revoked", "guest's Tenant deleted"), "ended token tried"}
		kind := round[(serial-1)%len(round)]
		return request(between(random, 0, 600*time.Millisecond), kind, name, guest, random.IntN(3), calls[kind])
	}
}
