package bmcaddr

import (
	"strings"
	"testing"
)

var canonical = map[string]string{
	"192.0.2.7":                           "ipmi://192.0.2.7:623",
	" BMC7.Example.:6230 ":                "ipmi://bmc7.example:6230",
	"ipmi:192.0.2.7":                      "ipmi://192.0.2.7:623",
	"ipmi:bmc7:6230":                      "ipmi://bmc7:6230",
	"IPMI://192.0.2.7?privilegelevel=x":   "ipmi://192.0.2.7:623",
	"libvirt://192.0.2.7:6233/":           "ipmi://192.0.2.7:6233",
	"[2001:DB8:0::7]:6230":                "ipmi://[2001:db8::7]:6230",
	"2001:db8::7":                         "ipmi://[2001:db8::7]:623",
	"ipmi://[fe80::7%25eth0]":             "ipmi://[fe80::7%25eth0]:623",
	"redfish://bmc/redfish/v1/Systems/1/": "redfish://bmc:443/redfish/v1/Systems/1",
	"redfish+https://bmc/redfish/v1/":     "redfish://bmc:443",
	"redfish+http://bmc:8000":             "redfish+http://bmc:8000",
	"redfish-virtualmedia+http://bmc/s":   "redfish+http://bmc:80/s",
	"redfish-uefihttp://bmc":              "redfish://bmc:443",
	"idrac-redfish://bmc":                 "redfish://bmc:443",
	"idrac-virtualmedia://[2001:db8::7]":  "redfish://[2001:db8::7]:443",
	"ilo5-redfish://bmc":                  "redfish://bmc:443",
	"ilo5-virtualmedia+https://bmc":       "redfish://bmc:443",
	"https://bmc/":                        "redfish://bmc:443",
}

func TestCanonicalForms(t *testing.T) {
	for text, want := range canonical {
		if got, err := Parse(text); err != nil || got.String() != want {
			t.Errorf("%q: got %v, %v; want %s", text, got, err, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"":                           "empty",
		"irmc://bmc":                 "neither Redfish nor IPMI",
		"redfish+ftp://bmc":          "neither Redfish nor IPMI",
		"redfish://root:hunter2@bmc": "credentials",
		"redfish:///redfish/v1":      "neither an IP address",
		"192.0.2.300":                "neither an IP address",
		"192.0.2":                    "neither an IP address",
		"${ADDRESS}":                 "no valid host",
		"bmc:70000":                  "port",
		"bmc:0":                      "port",
		"bmc/redfish/v1/Systems/1":   "redfish://",
		strings.Repeat("a", 1<<20):   "longer",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestSameMachine(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"bmc", "ipmi://BMC:623"}:                    true,
		{"bmc", "redfish://bmc/s/1"}:                 true,
		{"redfish://bmc", "idrac-redfish://bmc/s/1"}: true,
		{"redfish://bmc/s/1", "redfish://bmc/s/2"}:   false,
		{"bmc:6230", "bmc:6231"}:                     false,
		{"bmc1", "bmc2"}:                             false,
	} {
		a, _ := Parse(pair[0])
		b, _ := Parse(pair[1])
		if a.SameMachine(b) != want || b.SameMachine(a) != want {
			t.Errorf("%v: want %v", pair, want)
		}
	}
}

func FuzzCanonicalFormParsesBack(f *testing.F) {
	for text := range canonical {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		address, err := Parse(text)
		if err != nil || len(address.String()) > maxLength {
			return
		}
		if again, err := Parse(address.String()); err != nil || again != address {
			t.Errorf("%q is %v, which parses to %v, %v", text, address, again, err)
		}
	})
}
