package importer

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/machine/bmcaddr"
)

var architectures = map[string]string{"x86_64": "amd64", "aarch64": "arm64"}

func (r *reader) readBareMetalHost(object node) {
	name, namespace := readMetadata(object)
	m := r.newMachine(object.at(), name)
	for _, e := range object.get("metadata").get("labels").entries() {
		r.setLabel(m, e.value.at(), e.key, e.value.text())
	}
	spec, hardware := object.get("spec"), object.get("status").get("hardware")
	r.readBMC(m, spec.get("bmc"), namespace)
	r.chooseAddress(m, r.networksOf(spec, hardware, namespace))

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

func (r *reader) readBMC(m *machine, bmc node, namespace string) {
	address, name := bmc.get("address"), bmc.get("credentialsName").text()
	if address.text() == "" {
		return
	}
	r.setBMC(m, address.at(), address.text())
	m.host.Spec.BMC.TLS.Insecure = bmc.get("disableCertificateVerification").flag() && m.bmc.Protocol == bmcaddr.Redfish && !m.bmc.PlainHTTP
	switch s := r.useSecret(api.SecretRef{Namespace: namespace, Name: name}); {
	case name == "":
		r.setRowCredentials(m, "", "")
	case s == nil:
		ref := api.SecretRef{Namespace: cmp.Or(namespace, metav1.NamespaceDefault), Name: name}
		m.host.Spec.BMC.Credentials = ref
		r.warn(bmc.at(), "the input lacks the Secret %s/%.253s; a host is passed over until its BMC's Secret is applied", ref.Namespace, name)
	case s.text("username") == "" || s.text("password") == "":
		r.fault(s.at, "host %.80q: Secret %.80q needs both a username and a password", m.host.Name, name)
	default:
		m.setCredentials(s.text("username"), s.text("password"))
	}
}
