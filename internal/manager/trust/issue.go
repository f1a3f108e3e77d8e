package trust

import (
	"cmp"
	"crypto"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/auth"
	"github.com/muster/muster/internal/manager/record"
	"github.com/muster/muster/internal/manager/route"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/pki"
	"github.com/muster/muster/internal/protocol"
)

const (
	defaultTTL = 24 * time.Hour
	// maxKubeconfigs bounds the list of revoked ones, which is in every control-plane host's plan.
	maxKubeconfigs = 2000
	idLength       = 10
	maxGroups      = 32
	maxNameBytes   = 253

	adminUser, plainUser = "muster:admin", "muster:user"
)

// Issue signs a user's key. An administrator's rights come from a role binding, never from system:masters.
func (t Routes) Issue(r *http.Request, request api.CredentialRequest) (api.Credential, error) {
	id := strings.ToLower(rand.Text()[:idLength])
	return change(t, r, func(tx *store.Tx, s subject) (none api.Credential, err error) {
		public, err := pki.ParsePublicKey(request.PublicKey)
		faults := requestFaults(request)
		if err != nil {
			faults = append(faults, "publicKey: "+err.Error())
		}
		if len(faults) > 0 {
			return none, route.Errorf(http.StatusBadRequest, "%s", strings.Join(faults, ". Also, "))
		}
		if err := s.checkRoom(tx); err != nil {
			return none, err
		}
		user, groups := cmp.Or(request.User, plainUser), slices.Compact(slices.Sorted(slices.Values(request.Groups)))
		if request.User == "" && len(groups) == 0 {
			user, groups = adminUser, []string{protocol.AdminsGroup}
		}
		kubeconfig := s.newKubeconfig(id, user, groups, auth.CallerOf(r.Context()).Name)
		signed, err := s.sign(tx, kubeconfig, public, cmp.Or(request.TTL.Duration, defaultTTL))
		if err != nil {
			return none, err
		}
		return s.handOut(tx, r, kubeconfig, signed)
	})
}

func (s subject) handOut(tx *store.Tx, r *http.Request, kubeconfig *record.Kubeconfig, signed string) (api.Credential, error) {
	credential := api.Credential{
		Server: s.cluster.Status.Endpoint, Authority: s.authorities.Cluster.Certificate, Certificate: signed, ID: kubeconfig.Name, Expires: kubeconfig.Expires,
	}
	if rotation := s.authorities.Rotation; rotation.TrustsFormer() {
		credential.Authority += rotation.FormerCluster
	}
	route.SetSubject(r.Context(), kubeconfig.Name+" "+kubeconfig.User)
	return credential, record.Kubeconfigs.Put(tx, kubeconfig)
}

func (s subject) checkRoom(view store.View) error {
	issued := len(s.kubeconfigs(view))
	if issued >= maxKubeconfigs {
		return route.Errorf(http.StatusConflict, "cluster %q has %d kubeconfigs, which is the most; each counts until an hour after it expires. "+
			"Use one for longer, or give each a shorter --ttl", s.cluster.Name, maxKubeconfigs)
	}
	if err := record.KubeconfigRoom(view, s.cluster.Namespace, issued); err != nil {
		return route.Errorf(http.StatusForbidden, "cluster %q gets no further kubeconfig: %v", s.cluster.Name, err)
	}
	return nil
}

func (s subject) newKubeconfig(id, user string, groups []string, issuedBy string) *record.Kubeconfig {
	return &record.Kubeconfig{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.allocation.Name, Name: id},
		User:       user, Groups: groups, IssuedBy: issuedBy, Rotations: s.authorities.Rotation.Count,
	}
}

// sign returns a kubeconfig's certificate, with the groups by which it can be revoked, and sets when it expires.
func (s subject) sign(view store.View, kubeconfig *record.Kubeconfig, public crypto.PublicKey, lifetime time.Duration) (string, error) {
	authority, err := s.authorities.Cluster.Authority()
	if err != nil {
		return "", err
	}
	now, rotation := time.Now(), s.authorities.Rotation
	marks := []string{protocol.KubeconfigGroupPrefix + kubeconfig.Name}
	if record.Restores.Get(view, record.SiteName) != nil {
		// The cutoff may be from a manager whose clock is ahead.
		marks = append(marks, protocol.IssuedGroup(max(now.UnixMilli(), s.authorities.Cutoffs.Of(kubeconfig.User))))
	}
	signed, err := authority.Sign(public, pki.Profile{Name: kubeconfig.User, Groups: slices.Concat(kubeconfig.Groups, marks), Client: true, Lifetime: lifetime}, now)
	if err != nil {
		return "", err
	}
	if kubeconfig.Expires = metav1.NewTime(pki.ParseBundle(signed)[0].NotAfter); rotation.TrustsFormer() {
		signed += rotation.Chain(authority, now)
	}
	return signed, nil
}

func requestFaults(request api.CredentialRequest) (faults []string) {
	if ttl := request.TTL.Duration; ttl != 0 && (ttl < time.Second || ttl > pki.Year) {
		faults = append(faults, fmt.Sprintf("a ttl of %s is out of range; choose one from 1s to %s", ttl, pki.Year))
	}
	if why := objection(request.User); why != "" && request.User != "" && request.User != adminUser {
		faults = append(faults, fmt.Sprintf("the user %.80q %s", request.User, why))
	}
	if len(request.Groups) > maxGroups {
		return append(faults, fmt.Sprintf("%d groups are too many; the most is %d", len(request.Groups), maxGroups))
	}
	for _, group := range request.Groups {
		if why := objection(group); why != "" && group != protocol.AdminsGroup {
			faults = append(faults, fmt.Sprintf("the group %.80q %s", group, why))
		}
	}
	return faults
}

// objection says why a name cannot be a user's or a group's, or returns "".
func objection(name string) string {
	switch lower := strings.ToLower(name); {
	case name == "" || len(name) > maxNameBytes:
		return fmt.Sprintf("must have 1 to %d bytes", maxNameBytes)
	case name != strings.TrimSpace(name) || !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
		return "must be printable text, without a space at either end"
	case strings.HasPrefix(lower, "system:"):
		return "is reserved for Kubernetes' own programs; for every right, choose the group " + protocol.AdminsGroup
	case strings.HasPrefix(lower, "muster:"):
		return "is reserved for Muster's own programs; of such names, only the group " + protocol.AdminsGroup + " is issued"
	}
	return ""
}
