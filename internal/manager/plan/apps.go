package plan

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
	"github.com/muster/muster/internal/text"
)

// maxAppBytes is the part of a steward's plan that Apps and their Secrets may fill.
const maxAppBytes = protocol.MaxDownBytes / 2

// AppOrder is an App's part in the steward's plan.
type AppOrder struct {
	protocol.App
	// Reason and Message, if set, say why the order has no Spec. What runs then stays as it is.
	Reason, Message string
}

func (c *Cluster) apps() []protocol.App {
	publication := record.Publications.Get(c.view, c.allocation.Name)
	if publication == nil {
		return nil
	}
	var apps []protocol.App
	for _, order := range c.AppOrders(publication.Apps) {
		order.Serial = publication.Serial
		apps = append(apps, order.App)
	}
	return apps
}

// AppOrders returns an order for each App that the cluster has been given. The Cluster and its CAs must exist.
func (c *Cluster) AppOrders(given []record.GivenApp) []AppOrder {
	orders := make([]AppOrder, len(given))
	room := maxAppBytes
	for i, entry := range given {
		order := &orders[i]
		order.Name, order.UID = entry.Name, entry.UID
		app := record.Apps.Get(c.view, store.Key(c.cluster.Namespace, entry.Name))
		if order.Remove = app == nil || string(app.UID) != entry.UID || app.DeletionTimestamp != nil; order.Remove {
			continue
		}
		secrets, err := SecretsOfApp(c.view, app)
		if err != nil {
			order.Reason, order.Message = api.ReasonSecretMissing, err.Error()
			continue
		}
		values, _ := json.Marshal(secrets)
		spec, _ := json.Marshal(app.Spec)
		if len(values)+len(spec) > room {
			order.Reason, order.Message = api.ReasonRefused, fmt.Sprintf(
				"with this App, those of cluster %q and their Secrets would pass %d MiB. Use smaller Secrets, or another cluster", c.cluster.Name, maxAppBytes>>20)
			continue
		}
		room -= len(values) + len(spec)
		order.Spec, order.Secrets, order.SecretsDigest = &app.Spec, secrets, c.keyedDigest(values)
		order.Digest = c.keyedDigest(append(spec, order.SecretsDigest...))
	}
	return orders
}

func (c *Cluster) keyedDigest(content []byte) string {
	key := c.authorities.Keyring.DigestKey
	if key == nil {
		key = c.authorities.EncryptionKey
	}
	mac := hmac.New(sha256.New, append([]byte("apps "), key...))
	mac.Write(content)
	return hex.EncodeToString(mac.Sum(nil)[:8])
}

// SecretsOfApp returns, by Secret and key, the values that an App uses. The error names all that are missing.
func SecretsOfApp(view store.View, app *api.App) (map[string]map[string][]byte, error) {
	values := map[string]map[string][]byte{}
	var missing []string
	for _, used := range app.Spec.SecretKeys() {
		secret := record.Secrets.Get(view, store.Key(app.Namespace, used.Name))
		// A BMC's password must never reach a tenant's host.
		if secret == nil || record.IsBMCSecret(view, secret) {
			missing = append(missing, fmt.Sprintf("Secret %q", used.Name))
			continue
		}
		if values[used.Name] == nil {
			values[used.Name] = map[string][]byte{}
		}
		if used.Key == "" {
			maps.Copy(values[used.Name], secret.Data)
		} else if value, found := secret.Data[used.Key]; found {
			values[used.Name][used.Key] = value
		} else {
			missing = append(missing, fmt.Sprintf("key %q of Secret %q", used.Key, used.Name))
		}
	}
	if len(missing) > 0 {
		slices.Sort(missing)
		return nil, fmt.Errorf("namespace %q lacks %s. Add that, or correct the App", app.Namespace, text.List(slices.Compact(missing)))
	}
	return values, nil
}

// AppsTouchedBy returns the Apps whose orders a change may touch.
func AppsTouchedBy(view store.View, change store.Change) []*api.App {
	var touched []*api.App
	switch change.Kind {
	case record.Apps.Kind:
		before, after, _ := record.Apps.Changed(change)
		if before != nil && (after == nil || before.UID != after.UID) {
			touched = append(touched, before)
		}
		if after != nil && (before == nil || before.UID != after.UID || before.Generation != after.Generation || after.DeletionTimestamp != nil) {
			touched = append(touched, after)
		}
	case record.Secrets.Kind, record.BMCSecrets.Kind:
		secret := change.Object()
		for app := range record.Apps.Prefix(view, secret.GetNamespace()+"/") {
			if slices.ContainsFunc(app.Spec.SecretKeys(), func(used api.SecretKey) bool { return used.Name == secret.GetName() }) {
				touched = append(touched, app)
			}
		}
	}
	return touched
}

// ClustersOfApps returns the UIDs of the clusters whose Apps' part of the plan a change may touch.
func ClustersOfApps(view store.View, change store.Change) []string {
	var uids []string
	for _, app := range AppsTouchedBy(view, change) {
		if cluster := record.Clusters.Get(view, store.Key(app.Namespace, app.Spec.Cluster)); cluster != nil {
			uids = append(uids, string(cluster.UID))
		}
	}
	return uids
}
