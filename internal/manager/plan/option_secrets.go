package plan

import (
	"cmp"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

// secretUse is a field's reference to a Secret. Its errors go into status, so none repeats a value.
type secretUse struct{ field, namespace, name string }

// useOf takes a reference without a namespace for the cluster's own. Only the SiteConfig's have one.
func useOf(cluster *api.Cluster, field string, ref *api.SecretRef) secretUse {
	if ref.Namespace != "" {
		field = "the SiteConfig's " + field
	}
	return secretUse{field: field, namespace: cmp.Or(ref.Namespace, cluster.Namespace), name: ref.Name}
}

func (u secretUse) read(view store.View, key string) ([]byte, error) {
	secret := record.SecretOf(view, u.namespace, u.name)
	if secret == nil {
		return nil, fmt.Errorf("%s names Secret %q, which is not in namespace %q. Create it", u.field, u.name, u.namespace)
	}
	if record.IsBMCSecret(view, secret) {
		return nil, fmt.Errorf("%s names Secret %q, which is a BMC's or the site's backups', and never reaches a host. Name another", u.field, u.name)
	}
	value, found := secret.Data[key]
	if !found {
		return nil, fmt.Errorf("%s needs the key %q, but Secret %q has only %q. Correct one of them", u.field, key, u.name, slices.Sorted(maps.Keys(secret.Data)))
	}
	return value, nil
}

// authorities returns the certificates alone, so that a private key pasted beside them goes nowhere.
func (u secretUse) authorities(view store.View) (string, error) {
	rest, err := u.read(view, "ca.crt")
	if err != nil {
		return "", err
	}
	var kept strings.Builder
	for block, rest := pem.Decode(rest); block != nil; block, rest = pem.Decode(rest) {
		if _, err := x509.ParseCertificate(block.Bytes); err == nil {
			kept.Write(pem.EncodeToMemory(block))
		}
	}
	if kept.Len() == 0 {
		return "", fmt.Errorf("%s names Secret %q, whose ca.crt holds no certificate in PEM. Correct it", u.field, u.name)
	}
	return kept.String(), nil
}

// login leaves out the line end that a file made with echo has.
func (u secretUse) login(view store.View) (user, password string, err error) {
	name, err := u.read(view, "username")
	if err != nil {
		return "", "", err
	}
	secret, err := u.read(view, "password")
	if err != nil {
		return "", "", err
	}
	user, password = strings.TrimRight(string(name), "\r\n"), strings.TrimRight(string(secret), "\r\n")
	if user == "" || strings.Contains(user, ":") || len(user)+len(password) > maxLoginBytes {
		return "", "", fmt.Errorf("%s names Secret %q, which needs a username without a colon, and at most %d bytes in all. Correct it", u.field, u.name, maxLoginBytes)
	}
	return user, password, nil
}

const maxLoginBytes = 8192

// optionsUse reports whether a cluster's options are made from a Secret.
func optionsUse(view store.View, cluster *api.Cluster, secret store.Object) bool {
	is := func(ref *api.SecretRef) bool {
		return ref != nil && ref.Name == secret.GetName() && cmp.Or(ref.Namespace, cluster.Namespace) == secret.GetNamespace()
	}
	registries, proxy := pullingOf(view, cluster)
	for _, registry := range registries {
		if is(registry.CARef) || is(registry.AuthRef) {
			return true
		}
	}
	return is(proxy.AuthRef) || slices.ContainsFunc(cluster.InEffect().Files, func(file api.File) bool { return is(&api.SecretRef{Name: file.Secret}) })
}

// siteUses reports whether the SiteConfig names a Secret.
func siteUses(view store.View, secret store.Object) bool {
	return optionsUse(view, &api.Cluster{}, secret)
}
