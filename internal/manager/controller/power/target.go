package power

import (
	"cmp"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/machine/bmc"
	"github.com/muster/muster/internal/machine/bmcaddr"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
)

func secretKey(ref api.SecretRef) string {
	return store.Key(cmp.Or(ref.Namespace, metav1.NamespaceDefault), ref.Name)
}

func secretKeys(host *api.Host) []string {
	if host == nil || host.Spec.BMC == nil {
		return nil
	}
	keys := []string{secretKey(host.Spec.BMC.Credentials)}
	if ref := host.Spec.BMC.TLS.CARef; ref != nil {
		keys = append(keys, secretKey(*ref))
	}
	return keys
}

// access is the way into a host's BMC, or why there is none. It is comparable, and holds a password.
type access struct {
	target bmc.Target
	fault  bmc.Error
}

func accessFor(view store.View, spec *api.BMC) access {
	without := func(reason, format string, args ...any) access {
		return access{fault: bmc.Error{Reason: reason, Message: fmt.Sprintf(format, args...)}}
	}
	value := func(ref api.SecretRef, key string) string {
		if secret := record.Secrets.Get(view, secretKey(ref)); secret != nil {
			return strings.TrimSpace(string(secret.Data[key]))
		}
		return ""
	}
	address, err := bmcaddr.Parse(spec.Address)
	if err != nil {
		return without(api.ReasonBMCFailed, "spec.bmc.address: %v", err)
	}
	target := bmc.Target{
		Address: address, Username: value(spec.Credentials, "username"), Password: value(spec.Credentials, "password"),
		Fingerprint: spec.TLS.Fingerprint, Insecure: spec.TLS.Insecure,
	}
	switch {
	case spec.Credentials.Name == "":
		return without(api.ReasonBadCredentials, "the BMC has no credentials; name a Secret with a username and a password in spec.bmc.credentials")
	case target.Username == "" || target.Password == "":
		return without(api.ReasonBadCredentials, "the BMC's Secret %s is missing or incomplete; apply it with a username and a password", secretKey(spec.Credentials))
	}
	if ref := spec.TLS.CARef; ref != nil {
		if target.CA = value(*ref, "ca.crt"); target.CA == "" {
			return without(api.ReasonBMCUntrusted, "the Secret %s is missing or has no ca.crt; apply it, or change spec.bmc.tls", secretKey(*ref))
		}
	}
	return access{target: target}
}
