package api

import (
	"net/netip"
	"strings"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/muster/muster/internal/machine/bmcaddr"
)

// ClaimLabels returns the labels that Muster keeps on a claimed Host.
func ClaimLabels() []string { return []string{LabelCluster, LabelNamespace, LabelGroup} }

// Validate returns all that is wrong with a new host by itself.
func (h *Host) Validate() field.ErrorList { return h.ValidateUpdate(&Host{}) }

// ValidateUpdate is Validate for a host that may already have Muster's labels, and must keep them as they are.
func (h *Host) ValidateUpdate(old *Host) field.ErrorList {
	errs := validateSiteMeta(&h.ObjectMeta, hostNameProblems)
	for _, label := range ClaimLabels() {
		is, has := h.Labels[label]
		if was, had := old.Labels[label]; is != was || has != had {
			errs = append(errs, field.Forbidden(field.NewPath("metadata", "labels").Key(label), "Muster sets this label from the host's claim; leave it out"))
		}
	}
	spec := field.NewPath("spec")
	if address, err := netip.ParseAddr(h.Spec.Address); h.Spec.Address != "" {
		if err != nil || address.Zone() != "" || address.Is4In6() || address.IsUnspecified() || address.IsMulticast() {
			errs = append(errs, field.Invalid(spec.Child("address"), h.Spec.Address,
				"must be one IP address, such as 10.0.0.7, without a prefix length or a port; or leave it out, and the agent finds it"))
		}
	}
	if h.Spec.Tenant != "" {
		errs = append(errs, invalidFor(spec.Child("tenant"), h.Spec.Tenant, apivalidation.ValidateNamespaceName(h.Spec.Tenant, false))...)
	}
	if h.Spec.BMC != nil {
		errs = append(errs, h.Spec.BMC.validate(spec.Child("bmc"))...)
	}
	return append(errs, h.Spec.validateProvisioning(spec)...)
}

// hostNameProblems admits what can be both a Node's name and the value of its hostname label.
func hostNameProblems(name string, prefix bool) []string {
	if len(name) > validation.DNS1123LabelMaxLength {
		return []string{"must be no more than 63 characters, since it becomes a label's value"}
	}
	return apivalidation.NameIsDNSSubdomain(name, prefix)
}

func (b *BMC) validate(path *field.Path) field.ErrorList {
	var errs field.ErrorList
	if _, err := bmcaddr.Parse(b.Address); err != nil {
		// The text may hold a password.
		errs = append(errs, field.Invalid(path.Child("address"), field.OmitValueType{}, err.Error()))
	}
	if b.Credentials != (SecretRef{}) {
		errs = append(errs, b.Credentials.validate(path.Child("credentials"))...)
	}
	tls, ways := path.Child("tls"), 0
	if b.TLS.Fingerprint != "" {
		ways++
		if !IsDigest(strings.ToLower(b.TLS.Fingerprint)) {
			errs = append(errs, field.Invalid(tls.Child("fingerprint"), b.TLS.Fingerprint, "must be sha256: followed by 64 hexadecimal digits, without colons"))
		}
	}
	if b.TLS.CARef != nil {
		ways++
		errs = append(errs, b.TLS.CARef.validate(tls.Child("caRef"))...)
	}
	if b.TLS.Insecure {
		ways++
	}
	if ways > 1 {
		errs = append(errs, field.Forbidden(tls, "set only one of fingerprint, caRef and insecure"))
	}
	return errs
}

func (r *SecretRef) validate(path *field.Path) field.ErrorList {
	errs := validateSecretName(path.Child("name"), r.Name)
	if r.Namespace != "" {
		errs = append(errs, invalidFor(path.Child("namespace"), r.Namespace, validation.IsDNS1123Label(r.Namespace))...)
	}
	return errs
}
