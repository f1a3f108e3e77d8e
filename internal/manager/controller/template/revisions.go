package template

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/controller"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/waves"
)

const (
	// labelTemplate says whose a copy of a Secret is.
	labelTemplate = api.Group + "/template"
	// pruneAge is the least for a revision or a copy. A cluster that is brought back comes after its own.
	pruneAge = 10 * time.Minute
)

func newID() string { return rand.String(10) }

func usersOfSecret(view store.View, change store.Change) (names []string) {
	for _, template := range record.TemplatesOfSecret(view, change.Object()) {
		names = append(names, template.Name)
	}
	return names
}

func digestOf(secret *corev1.Secret) string {
	if secret == nil {
		return ""
	}
	encoded, _ := json.Marshal(secret.Data)
	return fmt.Sprintf("%x", sha256.Sum256(encoded))
}

// revise makes a revision if the template or one of its Secrets has changed. It says what keeps it from that, if anything.
func (r *Reconciler) revise(ctx context.Context, template *api.ClusterTemplate) (unready string, err error) {
	view, namespace := r.Store.Snapshot(), record.SecretNamespaceOf(template)
	rollout, last := record.RolloutOf(view, template), &record.TemplateRevision{}
	if rollout != nil {
		last = rollout.Revision(view, rollout.Target)
	}
	next := &record.TemplateRevision{
		Cluster: *template.Spec.Cluster.DeepCopy(), Locked: template.Spec.Locked, SecretNamespace: template.Spec.SecretNamespace, Secrets: map[string]record.SecretCopy{},
	}
	var copies []*corev1.Secret
	secretsChanged := false
	for _, name := range record.SecretNames(&next.Cluster) {
		secret := record.Secrets.Get(view, store.Key(namespace, name))
		copied, had := last.Secrets[name]
		switch {
		case secret == nil && had && copied.Seen == "":
			// An undo has gone back to a Secret that is gone.
		case secret == nil:
			return fmt.Sprintf("it names Secret %q, which is not in namespace %q. Create it, or correct spec.secretNamespace", name, namespace), nil
		case record.IsBMCSecret(view, secret):
			return fmt.Sprintf("it names Secret %q, which is a BMC's or the site's backups', and never reaches a host. Name another", name), nil
		}
		if digest := r.digest(secret); copied.Seen != digest {
			if copied, secretsChanged = (record.SecretCopy{Name: copyOf(view, template, name, digest), Seen: digest}), true; copied.Name == "" {
				copied.Name = fmt.Sprint(name, api.CopyMark, newID())
				copies = append(copies, &corev1.Secret{Data: secret.Data, ObjectMeta: metav1.ObjectMeta{
					Name: copied.Name, Labels: map[string]string{labelTemplate: template.Name}, CreationTimestamp: metav1.Now(),
				}})
			}
		}
		next.Secrets[name] = copied
	}
	next.Cluster.EachSecretName(func(name *string) { *name = next.Secrets[*name].Name })
	if rollout != nil && !secretsChanged && equality.Semantic.DeepEqual(last.Written(), next.Written()) {
		return "", nil
	}
	// Each may be as large as a transaction.
	for _, secret := range copies {
		if err := r.Store.Update(ctx, func(tx *store.Tx) error { return record.TemplateSecrets.Put(tx, new(*secret)) }); err != nil {
			return "", err
		}
	}
	return "", r.Store.Update(ctx, func(tx *store.Tx) error {
		now := record.Templates.Get(tx, template.Name)
		if now == nil || now.UID != template.UID || now.Generation != template.Generation || record.RolloutOf(tx, now) != rollout {
			return errStale
		}
		return begin(tx, now, *next, false)
	})
}

// copyOf returns the name of a copy that the template has of a Secret's content, or "". So a revision that was cut off goes on where it was.
func copyOf(view store.View, template *api.ClusterTemplate, secret, digest string) string {
	for copied := range record.TemplateSecrets.Prefix(view, secret+api.CopyMark) {
		if copied.Labels[labelTemplate] == template.Name && digestOf(copied) == digest {
			return copied.Name
		}
	}
	return ""
}

// digest is digestOf, for a Secret that each run looks at and that may be large.
func (r *Reconciler) digest(secret *corev1.Secret) string {
	type known struct{ version, digest string }
	if secret == nil {
		return ""
	}
	if was, found := r.digests.Load(store.KeyOf(secret)); found && was.(known).version == secret.ResourceVersion {
		return was.(known).digest
	}
	is := known{secret.ResourceVersion, digestOf(secret)}
	r.digests.Store(store.KeyOf(secret), is)
	return is.digest
}

// begin stores a revision as the template's newest.
func begin(tx *store.Tx, template *api.ClusterTemplate, revision record.TemplateRevision, isUndo bool) error {
	revision.ObjectMeta, revision.Number = metav1.ObjectMeta{Namespace: template.Name, Name: newID(), CreationTimestamp: metav1.Now()}, 1
	for other := range record.TemplateRevisions.Prefix(tx, template.Name+"/") {
		revision.Number = max(revision.Number, other.Number+1)
	}
	rollout := *cmp.Or(record.RolloutOf(tx, template), &record.TemplateRollout{
		ObjectMeta: metav1.ObjectMeta{Name: template.Name}, Template: template.UID, Stable: revision.Name, Epoch: record.Epoch(tx),
	})
	if isUndo {
		rollout.Stable, rollout.Paused = revision.Name, false
	}
	rollout.Target, rollout.Progress = revision.Name, waves.Progress{Undo: isUndo}
	return cmp.Or(record.TemplateRevisions.Put(tx, &revision), record.TemplateRollouts.Put(tx, &rollout), record.AddEvent(tx, "ClusterTemplate", template, record.Event{
		Reason: "Revised", Message: fmt.Sprintf("revision %d begins", revision.Number),
	}))
}

// prune deletes the revisions and copies that neither a cluster nor the rollout names.
func (r *Reconciler) prune(ctx context.Context, name string, queue controller.Queue) error {
	// A few at a time keep the transaction small, and their deletion queues the template again.
	const most = 16
	return r.Store.Decide(ctx, func(tx *store.Tx) error {
		template := record.Templates.Get(tx, name)
		used := map[string]bool{}
		if rollout := record.RolloutOf(tx, template); rollout != nil {
			used[rollout.Target], used[rollout.Stable], used[rollout.Previous] = true, true, true
		} else if template == nil {
			record.TemplateRollouts.Delete(tx, name)
		}
		isDue := func(object store.Object) bool {
			age := time.Since(object.GetCreationTimestamp().Time)
			if age < pruneAge {
				queue.AddAfter(name, pruneAge-max(age, 0))
			}
			return age >= pruneAge && len(tx.Changes()) < most
		}
		copies := map[string]*corev1.Secret{}
		for secret := range record.TemplateSecrets.All(tx) {
			if secret.Labels[labelTemplate] == name {
				copies[secret.Name] = secret
			}
		}
		for _, revision := range slices.Collect(record.TemplateRevisions.Prefix(tx, name+"/")) {
			if !used[revision.Name] && isDue(revision) && !record.IsPinned(tx, revision) {
				record.TemplateRevisions.Delete(tx, store.KeyOf(revision))
				continue
			}
			for copied := range maps.Values(revision.Secrets) {
				delete(copies, copied.Name)
			}
		}
		for _, secret := range copies {
			if isDue(secret) {
				record.TemplateSecrets.Delete(tx, secret.Name)
			}
		}
		return nil
	})
}
