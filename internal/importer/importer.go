// Package importer turns spreadsheets, NetBox's devices, Metal3 BareMetalHosts, Tinkerbell Hardware and Airship
// SIPClusters into Muster's resources. It works on bytes alone, and dials nothing.
package importer

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster/muster/api"
)

// MaxFileSize is the most bytes that one file may have.
const MaxFileSize = 256 << 20

// File is one input. Its name appears in messages.
type File struct {
	Name    string
	Content io.Reader
}

// Options adjust an import.
type Options struct {
	// Network is the OpenStack network id or the interface name that gives a BareMetalHost or Hardware its address.
	Network string
	// Roles, if any, are the values of a table's role column whose rows are hosts.
	Roles []string
	// Sheets, if any, are the only ones that are read of a workbook.
	Sheets []string
}

// Inventory is what the files describe, in their order.
type Inventory struct {
	Secrets []*corev1.Secret
	// Hosts carry in their status the sizes that the input knew.
	Hosts    []*api.Host
	Clusters []*api.Cluster
	// Warnings has one line for each thing that was not carried over, however often it occurred.
	Warnings []string
}

// reader gathers the files' contents and everything that is wrong with them.
type reader struct {
	report
	options Options

	machines []*machine
	clusters []*api.Cluster
	// clusterPlaces is where each cluster's key was seen.
	clusterPlaces map[string]place
	// sipNetworks are the nodeInterfaceIds that SIPClusters name.
	sipNetworks []string
	// waiting reads BareMetalHosts and Hardware once every file is read, since they refer to other objects.
	waiting       []func()
	rufioMachines []*rufioMachine
	rufioByName   map[string][]*rufioMachine
	// passedOver says what tables had instead of hosts.
	passedOver []string
	secrets    map[api.SecretRef]*secret
}

// Read imports the files together. Its error lists every fault, and then there is no inventory.
func Read(files []File, options Options) (*Inventory, error) {
	r := &reader{options: options, secrets: map[api.SecretRef]*secret{}, clusterPlaces: map[string]place{}, rufioByName: map[string][]*rufioMachine{}}
	for _, file := range files {
		if err := r.readFile(file); err != nil {
			r.fault(place{file: file.Name}, "%v", err)
		}
	}
	for _, read := range r.waiting {
		read()
	}
	r.dropUnusedMachines()
	r.dropRepeats()
	r.findDuplicates()
	inventory := &Inventory{Clusters: r.clusters}
	for _, m := range r.machines {
		inventory.Hosts = append(inventory.Hosts, m.host)
		if m.secret != nil {
			inventory.Secrets = append(inventory.Secrets, m.secret)
		}
	}
	inventory.Secrets = append(inventory.Secrets, r.settleSecrets()...)
	if r.err() == nil {
		r.validateHosts()
	}
	if err := r.err(); err != nil {
		return nil, err
	}
	if len(inventory.Hosts)+len(inventory.Clusters) == 0 {
		if len(r.passedOver) > 0 {
			return nil, errors.New("the input has no server: " + r.passedOver[0])
		}
		if len(r.secrets) > 0 {
			return nil, errors.New("the input has Secrets but no host that uses them; name the file of BareMetalHosts or Hardware in the same command")
		}
		return nil, errors.New("the input has no BareMetalHost, Hardware, SIPCluster, Host, Cluster or row of a table")
	}
	inventory.Warnings = r.warningLines()
	return inventory, nil
}

// validateHosts refuses what the readers have let through and a manager would not.
func (r *reader) validateHosts() {
	for _, m := range r.machines {
		for _, problem := range m.host.Validate() {
			r.fault(m.at, "host %.80q: %s: %s", m.host.Name, problem.Field, problem.Detail)
		}
	}
}

var manifestStart = regexp.MustCompile(`(?m)\A\s*[{\[]\s*["{]|^[ {-]*(apiVersion|kind) *:`)

func (r *reader) readFile(file File) error {
	content, err := io.ReadAll(io.LimitReader(file.Content, MaxFileSize+1))
	if err != nil {
		return err
	}
	if len(content) > MaxFileSize {
		return fmt.Errorf("the file is larger than %d MiB; split it", MaxFileSize>>20)
	}
	if bytes.HasPrefix(content, []byte("PK\x03\x04")) {
		return r.readWorkbook(file.Name, content)
	}
	text, err := decodeText(content)
	if err != nil {
		return err
	}
	extension := strings.ToLower(filepath.Ext(file.Name))
	switch {
	case strings.TrimSpace(text) == "":
		return errors.New("the file is empty")
	case slices.Contains([]string{".yaml", ".yml", ".json"}, extension), manifestStart.MatchString(text):
		return r.readManifests(file.Name, text)
	}
	return r.readTable(file.Name, text)
}
