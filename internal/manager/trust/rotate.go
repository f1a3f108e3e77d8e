package trust

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/keyring"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
)

// bridgesKept is how many rotations a pod may sit out without reading its ca.crt again.
const bridgesKept = 3

// Rotate begins a rotation, or joins the one that is under way. It answers with the fingerprint of the new CA.
func (t Routes) Rotate(r *http.Request, request api.RotateRequest) (string, error) {
	return change(t, r, func(tx *store.Tx, s subject) (string, error) {
		a := s.authorities
		if a.Rotation.Step == "" {
			if why := cmp.Or(s.hold(tx), s.lostAuthority(tx)); why != "" {
				return "", route.Errorf(http.StatusConflict, "the CA of cluster %q is not rotated: %s", s.cluster.Name, why)
			}
			if err := cmp.Or(begin(a, s.allocation.Cluster, time.Now()), s.announce(tx, record.Event{
				Reason: api.ReasonReissuing, Message: auth.CallerOf(r.Context()).Name + " began to replace the cluster's CAs",
			})); err != nil {
				return "", err
			}
			a.Rotation.Keys = record.AwaitsFormat(tx, record.KeyringFormat) == nil
		}
		if request.JumpHostKey && !a.Rotation.JumpHostKey {
			a.JumpHostSeed, a.Rotation.JumpHostKey = keyring.New(), record.AwaitsFormat(tx, record.KeyringFormat) == nil
		}
		a.Rotation.EndKubeconfigs = a.Rotation.EndKubeconfigs || request.EndKubeconfigs
		certificate, err := pki.ParseCertificate(a.Cluster.Certificate)
		if err != nil {
			return "", err
		}
		return pki.Fingerprint(certificate), record.Authorities.Put(tx, a)
	})
}

// hold says why no step may be taken, or returns "".
func (s subject) hold(view store.View) string {
	switch {
	case s.cluster.DeletionTimestamp != nil:
		return "the cluster is being deleted"
	case s.cluster.Spec.Paused:
		return "the cluster is paused; run `muster resume " + s.argument() + "`"
	case record.Held(view, s.cluster):
		return "the cluster is frozen since the site was restored; have an administrator run `muster restore review`"
	}
	return ""
}

// begin replaces the three CAs. Each signs a bridge to its successor, and its key is then dropped.
func begin(a *record.ClusterAuthorities, cluster string, now time.Time) error {
	before := a.Rotation
	a.Rotation = record.Rotation{
		Count: before.Count + 1, Step: record.Reissuing, Stage: before.Stage + 1, Bridges: map[string]string{},
		FormerCluster: a.Cluster.Certificate, FormerEtcd: a.Etcd.Certificate, FormerFrontProxy: a.FrontProxy.Certificate,
	}
	for purpose, pair := range map[string]*pki.Pair{"": &a.Cluster, " etcd": &a.Etcd, " front proxy": &a.FrontProxy} {
		former, err := pair.Authority()
		if err != nil {
			return err
		}
		*pair = former.Successor(fmt.Sprintf("%s%s %d", cluster, purpose, a.Rotation.Count+1), now)
		successor := pki.ParseBundle(pair.Certificate)[0]
		bridge, err := former.Bridge(successor)
		if err != nil {
			return err
		}
		links := pki.ParseBundle(bridge + before.Chain(former, now))
		for _, link := range links[:min(len(links), bridgesKept)] {
			a.Rotation.Bridges[pki.Fingerprint(successor)] += pki.CertificatePEM(link)
		}
	}
	return nil
}
