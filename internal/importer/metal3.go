package importer

import (
	"cmp"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/machine/bmcaddr"
)

var architectures = map[string]string{"x86_64": "amd64", "aarch64": "arm64"}

func (r *reader) readBareMetalHost(object node) {
	name, namespace := readMetadata(object)
	m := r.newMachine(object.at(), name)
	r.readLabels(m, object)
	spec, hardware := object.get("spec"), object.get("status").optional().get("hardware")
	r.readBMC(m, spec.get("bmc"), namespace)
	r.setBootMAC(m, spec.optional().get("bootMACAddress").value())
	r.readRootDeviceHints(m, spec.optional().get("rootDeviceHints"), hardware.get("storage"))
	r.setNetwork(m, r.readNetworkData(spec.optional(), namespace), hardware.get("nics"))

	consumer := spec.get("consumerRef")
	if len(consumer.entries()) > 0 || spec.get("externallyProvisioned").flag() {
		consumer.skip()
		m.host.Spec.Unschedulable = true
		r.warn(m.at, "host %.80q is marked unschedulable, as something else uses it (consumerRef or externallyProvisioned); uncordon it once it is free", m.host.Name)
	}
	facts := &m.host.Status.Facts
	facts.Architecture = architectures[hardware.get("cpu").get("arch").text()]
	facts.CPU = *resource.NewQuantity(int64(hardware.get("cpu").get("count").number()), resource.DecimalSI)
	facts.Memory = *resource.NewQuantity(int64(hardware.get("ramMebibytes").number())<<20, resource.BinarySI)
	object.dropUnread()
}

func (r *reader) readLabels(m *machine, object node) {
	for _, e := range object.get("metadata").get("labels").optional().entries() {
		if label := e.value.value(); len(validation.IsQualifiedName(e.key))+len(validation.IsValidLabelValue(label.text)) > 0 {
			r.reject(label, "under this name is not a label that Kubernetes takes")
		} else if !e.value.present() || e.value.is(yaml.ScalarNode) {
			r.setLabel(m, label.at, e.key, label.text)
		}
	}
}

func (r *reader) readBMC(m *machine, bmc node, namespace string) {
	address, name := bmc.get("address"), bmc.get("credentialsName")
	if name.skip(); address.text() == "" {
		return
	}
	r.setBMC(m, address.at(), address.text())
	m.setInsecure(bmc.get("disableCertificateVerification").flag())
	r.useCredentials(m, name, namespace)
}

func (m *machine) setInsecure(insecure bool) {
	m.host.Spec.BMC.TLS.Insecure = insecure && m.bmc.Protocol == bmcaddr.Redfish && !m.bmc.PlainHTTP
}

// useCredentials takes the BMC's user and password from the Secret that a field names.
func (r *reader) useCredentials(m *machine, field node, namespace string) {
	name := field.optional().text()
	ref := api.SecretRef{Namespace: cmp.Or(namespace, metav1.NamespaceDefault), Name: name}
	switch s := r.useSecret(api.SecretRef{Namespace: namespace, Name: name}); {
	case name == "":
		r.setRowCredentials(m, "", "")
	case s == nil && len(validation.IsDNS1123Subdomain(name))+len(validation.IsDNS1123Label(ref.Namespace)) > 0:
		r.reject(field.value(), "in the namespace %.80q cannot be a Secret's name", ref.Namespace)
		r.setRowCredentials(m, "", "")
	case s == nil:
		m.host.Spec.BMC.Credentials = ref
		r.warn(field.at(), "the input lacks the Secret %s/%.253s that %s names; a host is passed over until its BMC's Secret is applied", ref.Namespace, name, field.path)
	case s.text("username") == "" || s.text("password") == "":
		r.fault(s.at, "host %.80q: Secret %.80q needs both a username and a password", m.host.Name, name)
	default:
		m.setCredentials(s.text("username"), s.text("password"))
	}
}
