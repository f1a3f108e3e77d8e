package supervisor

import (
	"fmt"
	"strings"
	"time"
)

// UnitOf returns the name of a program's service.
func UnitOf(program string) string { return "muster@" + program + ".service" }

const (
	sliceName = "muster.slice"
	// slice competes with the pods' slice, whose weight is about 40 for each processor, and with the system's, which has 100.
	slice = "[Unit]\nDescription=Muster: etcd, Kubernetes and their helpers\n\n[Slice]\nCPUWeight=1000\n"

	// podsDropIn is for a shutdown that has bypassed the kubelet. Containers then get SIGTERM from systemd, while the network is still up.
	podsDropInName = "cri-containerd-.scope.d/muster.conf"
	podsDropIn     = "[Unit]\nAfter=network.target network-online.target muster@containerd.service\n"

	// logindDropInName sorts after the file of unattended-upgrades, which would otherwise cut the delay to 30 s.
	logindDropInName = "logind.conf.d/zz-muster.conf"
)

func logindDropIn(delay time.Duration) string {
	return fmt.Sprintf("[Login]\nInhibitDelayMaxSec=%.0f\n", delay.Seconds())
}

// service returns a program's unit. It stays the same from one start to the next, so that systemd need not be reloaded,
// and it holds no variable, since every user of the machine may read a unit. Both are in the script.
func service(program Program, script, logTag string) string {
	after := []string{"network.target", "network-online.target"}
	for _, earlier := range program.After {
		after = append(after, UnitOf(earlier))
	}
	killing := "KillMode=mixed"
	if program.HasContainers {
		killing = "KillMode=process\nDelegate=yes"
	}
	return fmt.Sprintf(`# Written by Muster's agent, which starts this service, and starts it again when it ends.
[Unit]
Description=Muster: %[1]s
After=%[2]s
# At a shutdown the agent goes first, and so starts nothing again.
Before=muster-agent.service
StartLimitIntervalSec=0

[Service]
Type=exec
ExecStart=/usr/bin/env -i /bin/sh %[3]s
Slice=%[4]s
%[5]s
TimeoutStopSec=%.0[6]f
OOMScoreAdjust=%[7]d
OOMPolicy=continue
LimitNOFILE=1048576
TasksMax=infinity
SyslogIdentifier=%[1]s
LogExtraFields=%[8]s
`, program.Name, strings.Join(after, " "), script, sliceName, killing, stopGrace.Seconds(), OOMScore, logTag)
}

// startScript returns a shell script that turns into a program.
func startScript(path string, args, environment []string) string {
	quoted := func(words ...string) (text string) {
		for _, word := range words {
			text += " '" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		return text
	}
	return "export" + quoted(environment...) + "\nexec" + quoted(path) + quoted(args...) + "\n"
}
