// Package enroll makes a machine a host: it installs the agent as a service, locally or over SSH, and has it join.
package enroll

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Where an installed agent lives.
const (
	BinaryPath   = "/usr/local/bin/muster"
	SettingsPath = "/etc/muster/agent.env"
	DataDir      = "/var/lib/muster/agent"
	UnitName     = "muster-agent.service"

	unitPath = "/etc/systemd/system/" + UnitName
)

// Unit is the agent's systemd unit.
const Unit = `[Unit]
Description=Muster agent
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0

[Service]
Type=exec
EnvironmentFile=` + SettingsPath + `
ExecStart=` + BinaryPath + ` agent
Restart=always
RestartSec=1
# etcd, containerd and Kubernetes are services of their own: see systemctl status 'muster@*'.
# Any that were started as the agent's children must outlive it too.
KillMode=process
OOMPolicy=continue
# Below any pod's.
OOMScoreAdjust=-999
Delegate=yes
LimitNOFILE=1048576
TasksMax=infinity

[Install]
WantedBy=multi-user.target
`

// EnvironmentFile writes the variables that have a value as systemd reads them. No value may hold a control character.
func EnvironmentFile(variables map[string]string) string {
	var file strings.Builder
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		if value := variables[name]; value != "" {
			fmt.Fprintf(&file, "%s=\"%s\"\n", name, escape.Replace(value))
		}
	}
	return file.String()
}
