package node

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"

	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// withheld says for how long a node that was set up without some defaults goes on without them, so that upgrading its agent restarts nothing.
type withheld struct {
	// Setup is a digest of all that the node's tier runs. The settings come with the first change to it.
	Setup string `json:"setup,omitempty"`
	// Kubelet is the digest of its file. Reservations would have a kubelet reject running pods, so they wait for a change that drains the node.
	Kubelet string `json:"kubelet,omitempty"`
}

func withheldUnder(plan *protocol.Node) withheld {
	files := map[string]string{}
	for _, file := range plan.Release.Files {
		if protocol.TierOf(file.Name) == protocol.TierNode {
			files[file.Name] = file.Digest
		}
	}
	options, _ := json.Marshal(plan.Options[protocol.TierNode])
	return withheld{Setup: fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(options, files, plan.Restarts[protocol.TierNode]))), Kubelet: files["kubelet"]}
}

// defaultsFor returns the defaults that the host has under a plan, and notes them.
func (r *Runner) defaultsFor(host kubeconf.Host, plan *protocol.Node) (defaults kubeconf.Defaults) {
	if plan.Standby || !isNode(plan) {
		return defaults
	}
	path, now := filepath.Join(host.Dir, "defaults.json"), withheldUnder(plan)
	var kept withheld
	noted := r.os.Read(path)
	if json.Unmarshal(noted, &kept) != nil && r.os.Exists(host.KubeletConfig()) {
		kept = now
	}
	if kept.Setup != now.Setup {
		kept.Setup = ""
	}
	if kept.Kubelet != now.Kubelet || plan.Reboot != 0 {
		kept = withheld{}
	}
	if note, _ := json.Marshal(kept); !bytes.Equal(note, noted) {
		if err := r.os.Write(path, note); err != nil {
			r.log.Warn("cannot note which defaults the node has", "error", err)
		}
	}
	if defaults.Settings = kept.Setup == ""; kept.Kubelet == "" {
		facts := r.os.Facts()
		defaults.CPUs, defaults.Memory = facts.CPU.Value(), facts.Memory.Value()
	}
	return defaults
}
