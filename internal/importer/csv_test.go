package importer

import (
	"maps"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

const (
	tableHeader = "name,address,bmc,username,password,rack\n"
	tableBody   = "h1,192.0.2.1,redfish://192.0.2.101,admin,Grün7,r1\nh2,192.0.2.2,,,,r2\n"
	cleanTable  = tableHeader + tableBody
)

func TestTable(t *testing.T) {
	want := `apiVersion: v1
data:
  password: R3LDvG43
  username: YWRtaW4=
kind: Secret
metadata:
  name: h1-bmc
  namespace: default
---
apiVersion: muster.dev/v1
kind: Host
metadata:
  labels:
    rack: r1
  name: h1
spec:
  address: 192.0.2.1
  bmc:
    address: redfish://192.0.2.101
    credentials:
      name: h1-bmc
      namespace: default
---
apiVersion: muster.dev/v1
kind: Host
metadata:
  labels:
    rack: r2
  name: h2
spec:
  address: 192.0.2.2
`
	encode := func(e encoding.Encoding) string {
		text, _ := e.NewEncoder().String(cleanTable)
		return text
	}
	swap := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanTable) }
	for name, text := range map[string]string{
		"clean":                  cleanTable,
		"semicolons":             swap(",", ";"),
		"separator line":         "sep=;\n" + swap(",", ";"),
		"tabs":                   swap(",", "\t"),
		"Windows":                "\ufeff" + swap("\n", "\r\n"),
		"old Mac":                swap("\n", "\r"),
		"UTF-16":                 encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		"UTF-16 without mark":    encode(unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)),
		"UTF-32LE":               encode(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)),
		"UTF-32BE":               encode(utf32.UTF32(utf32.BigEndian, utf32.UseBOM)),
		"UTF-8 after much ASCII": "# " + strings.Repeat("x", 4096) + "\n" + cleanTable,
		"Windows-1252":           encode(charmap.Windows1252),
		"spaces":                 swap(",", "\u00a0, ", "\n", " \n"),
		"quotes and spaces":      swap("h1,", `"h1" , `, "r2", `"r2" `),
		"synonyms":               "Host Name,IP Address,iDRAC IP,User,BMC_Password,RACK\n" + tableBody,
		"capitals":               swap("h1", "H1"),
		"titles":                 "Server,,\nRacks 1; 2 \"new\n\n" + cleanTable,
		"empty rows":             swap("\n", "\n,,,,,\n\n"),
		"empty columns":          "," + swap("\n", ",\n,"),
		"repeated header":        cleanTable + tableHeader,
		"comment and total":      cleanTable + "# retired\nTotal: 2,,,,,\n",
		"placeholders":           swap(",,,,", ",n/a,-,-,"),
		"prefix lengths":         swap("192.0.2.2", "192.0.2.2/24"),
	} {
		t.Run(name, func(t *testing.T) {
			if got := printed(t, mustRead(t, "in.csv", text)); got != want {
				t.Error(got)
			}
		})
	}
}

func TestEveryFaultIsListed(t *testing.T) {
	_, err := read(Options{}, "a.csv", "Title\n\nname,ip,bmc\nh1,192.0.2.1,b1\nH1,,\nh3,192.0.2.1,\nh4,192.0.2.300,\n", "b.csv", "name,bmc\nh5,ipmi://B1:623\n")
	if err == nil {
		t.Fatal("no error")
	}
	expectOnce(t, err.Error(), "4 faults",
		`a.csv line 5: host "h1" has the same name, "h1", as host "h1" (a.csv line 4)`,
		`a.csv line 6: host "h3" has the same address, "192.0.2.1", as host "h1"`,
		`a.csv line 7: host "h4": address "192.0.2.300"`,
		`b.csv line 2: host "h5" has the same BMC, "ipmi://B1:623", as host "h1"`)
}

func TestColumnsBecomeLabelsButSecretsDoNot(t *testing.T) {
	inventory := mustRead(t, "in.csv", "name,Data Center,example.com/tier,Root Password,notes\nh1,Zürich 2,Gold,hunter2,"+strings.Repeat("x", 64))
	if got := inventory.Hosts[0].Labels; !maps.Equal(got, map[string]string{"data-center": "Zurich-2", "example.com/tier": "Gold"}) {
		t.Error(got)
	}
	expectOnce(t, strings.Join(inventory.Warnings, "\n"), `"Root Password" is dropped`, `"Data Center" is respelt`, `"notes" is dropped`)
	for _, heading := range []string{"Root PW", "iDRAC root PW", "iLO PW 2", "Root PW (old)", "Pass (iDRAC)", "LUKS Passphrase", "SNMP community", "API key"} {
		if got := mustRead(t, "in.csv", "name,password,bmc,user,"+heading+"\nh1,a,192.0.2.1,b,hunter2").Hosts[0].Labels; len(got) > 0 {
			t.Error(got)
		}
	}
}
