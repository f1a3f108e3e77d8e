package fabric

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
)

const (
	forwardingSetting = "/proc/sys/net/ipv4/ip_forward"
	// forwardingMark is a chain in the table of each lab that runs on a machine which did not forward before.
	// Labs copy it from each other, and the last to go switches forwarding off again.
	forwardingMark = "chain muster_lab_switched_forwarding_on"
)

// Masquerade lets the lab reach, over IPv4, whatever the caller's namespace reaches.
func (l Layout) Masquerade() error {
	forwarding, err := os.ReadFile(forwardingSetting)
	if err != nil {
		return err
	}
	mark := ""
	if forwarding[0] == '0' || forwardingMarked() {
		mark = forwardingMark + " {\n}"
	}
	rules := fmt.Sprintf(`table ip %[1]s {
		chain postrouting {
			type nat hook postrouting priority 100
			ip saddr %[2]s oifname != %[1]q masquerade
		}
		%[3]s
	}`, l.Uplink(), l.Subnet, mark)
	if _, err := run(rules, "nft", "-f", "-"); err != nil {
		return err
	}
	// Docker and most firewalls drop what is forwarded, and only a rule in their own chain overrides that.
	if policy, _ := run("", "iptables", "-w", "-S", "FORWARD"); strings.Contains(policy, "-P FORWARD DROP") {
		for _, rule := range l.forwardRules("-I") {
			if _, err := run("", "iptables", rule...); err != nil {
				return err
			}
		}
	}
	return os.WriteFile(forwardingSetting, []byte("1"), 0)
}

// Unmasquerade undoes as much of Masquerade as was done.
func (l Layout) Unmasquerade() error {
	table, err := run("", "nft", "list", "table", "ip", l.Uplink())
	if err != nil {
		return nil
	}
	for _, rule := range l.forwardRules("-D") {
		_, _ = run("", "iptables", rule...) // there only if the policy was to drop
	}
	if _, err := run("", "nft", "delete", "table", "ip", l.Uplink()); err != nil {
		return err
	}
	if strings.Contains(table, forwardingMark) && !forwardingMarked() {
		return os.WriteFile(forwardingSetting, []byte("0"), 0)
	}
	return nil
}

func (l Layout) forwardRules(verb string) [][]string {
	return [][]string{
		{"-w", verb, "FORWARD", "-i", l.Uplink(), "-j", "ACCEPT"},
		{"-w", verb, "FORWARD", "-o", l.Uplink(), "-m", "conntrack", "--ctstate", "RELATED,ESTABLISHED", "-j", "ACCEPT"},
	}
}

func forwardingMarked() bool {
	chains, _ := run("", "nft", "list", "chains", "ip")
	return strings.Contains(chains, forwardingMark)
}

func run(input, program string, args ...string) (string, error) {
	cmd := exec.Command(program, args...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd, err, bytes.TrimSpace(output))
	}
	return string(output), nil
}
