package e2e

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
)

const runningAgent = "sha256sum </proc/$(systemctl show -p MainPID --value muster-agent)/exe; sha256sum </usr/local/bin/muster"

// variantOfMuster writes a changed copy of the binary, and returns its path and digest.
func (c *trustLab) variantOfMuster(change func([]byte) []byte) (path, digest string) {
	content, err := os.ReadFile(musterPath)
	if err == nil {
		content, path = change(content), filepath.Join(c.t.TempDir(), "muster")
		err = os.WriteFile(path, content, 0o700)
	}
	c.ok(err)
	return path, fmt.Sprintf("%x", sha256.Sum256(content))
}

func (c *trustLab) agentsAre(digest string) {
	c.t.Helper()
	for _, host := range []string{c.plane, c.worker} {
		if found := c.on(host, runningAgent); strings.Count(found, digest) != 2 {
			c.t.Errorf("%s should run and have installed %s, and says\n%s", host, digest, found)
		}
	}
}

func (c *trustLab) upgradesAgents() {
	old := c.on(c.plane, "sha256sum </usr/local/bin/muster")[:64]
	c.refused(c.tryMuster("upgrade", "agents", "--binary", filepath.Join(releaseDir, "kubelet")), 1, "not a build of Muster")

	const entryPoint = 24 // in the header of a 64-bit ELF file
	crashes, _ := c.variantOfMuster(func(elf []byte) []byte { return slices.Replace(elf, entryPoint, entryPoint+8, make([]byte, 8)...) })
	eventually(c.t, "the agents are connected", func() error {
		return errors.Join(c.tryMuster("host", "logs", "h1", "kubelet").err(), c.tryMuster("host", "logs", "h2", "kubelet").err())
	})
	c.refused(c.tryMuster("upgrade", "agents", "--binary", crashes), 1, "Stopped: 0 of 2", "host h1 kept its old agent", "segmentation fault")

	const hangs = "#!/bin/sh\necho going nowhere >&2\nexec sleep 600\n"
	binary := api.AgentBinary{Architecture: c.host("h1").Status.Facts.Architecture, Digest: fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(hangs)))}
	err := c.client.PutFile(c.t.Context(), binary.Digest, strings.NewReader(hangs))
	if err == nil {
		_, err = c.client.UpgradeAgents(c.t.Context(), api.AgentUpgradeRequest{Binaries: []api.AgentBinary{binary}, Trial: metav1.Duration{Duration: time.Second}})
	}
	c.ok(err)
	eventually(c.t, "the upgrade stops", func() error {
		if r := c.tryMuster("upgrade", "agents", "--status"); !strings.Contains(r.stderr, "reached no manager in 1s") {
			return fmt.Errorf("%s", r)
		}
		return nil
	})
	if outcome := c.host("h2").Status.Upgrade; outcome != nil {
		c.t.Errorf("h2 was tried after h1 had failed: %+v", outcome)
	}
	c.agentsAre(old)

	// The first trial is cut off by the death of the old agent, which must take the new one with it.
	works, digest := c.variantOfMuster(func(elf []byte) []byte { return append(elf, "newer"...) })
	const onTrial = "grep -las ^/var/lib/muster/agent/upgrade/ /proc/[0-9]*/cmdline | grep ."
	c.on("h1", "setsid timeout 240 sh -c 'until "+onTrial+"; do sleep 0.1; done; systemctl kill -s KILL muster-agent' >/dev/null 2>&1 &")
	c.says(c.muster("upgrade", "agents", "--binary", works, "--timeout", "4m"), "Done: 2 of 2")
	c.agentsAre(digest)
	if left := c.on("h1", "ls /var/lib/muster/agent/upgrade/files; "+onTrial+" || true"); left != "" {
		c.t.Errorf("the trial left %s", left)
	}
}
