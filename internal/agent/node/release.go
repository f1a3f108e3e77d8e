package node

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/durable/blob"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// Cache fetches a Release's files ahead of a claim, and drops all others.
func Cache(ctx context.Context, os hostos.OS, manager hostos.Manager, release protocol.Release) error {
	if err := os.KeepFiles(release.Files); err != nil {
		return err
	}
	return fetch(ctx, os, manager, release, func() {})
}

// fetch gets the files that are missing or damaged. It calls lacking before each.
func fetch(ctx context.Context, os hostos.OS, manager hostos.Manager, release protocol.Release, lacking func()) error {
	for _, file := range release.Files {
		if os.HasFile(file.Digest) {
			continue
		}
		lacking()
		if err := download(ctx, os, manager, file.Digest); err != nil {
			return fmt.Errorf("fetching %s of Release %s: %w", file.Name, release.Version, err)
		}
	}
	return nil
}

func download(ctx context.Context, os hostos.OS, manager hostos.Manager, digest string) error {
	ctx, stall := blob.WatchStall(ctx)
	defer stall.Stop()
	content, err := manager.Fetch(ctx, digest)
	if err != nil {
		return err
	}
	defer content.Close()
	return os.PutFile(digest, stall.Reader(content))
}

// fetchRelease puts the newest plan in force once its files are there, and can replace the present ones. Until then the host runs what it has.
func fetchRelease(ctx context.Context, t *task) error {
	holdBack := func() {
		if !t.seen {
			t.seen = true
			// The others are checked now, since a damaged one must not be started meanwhile.
			for _, digest := range t.os.Installed() {
				t.os.HasFile(digest)
			}
			t.filesChecked(ctx, true, heldSetup(t.os))
			t.announce()
		}
	}
	if err := fetch(ctx, t.os, t.manager, t.config.Node.Release, holdBack); err != nil {
		return err
	}
	t.mu.Lock()
	newest := t.newest
	t.mu.Unlock()
	if err := checkSteps(ctx, t.os, newest); err != nil {
		holdBack()
		return err
	}
	t.filesChecked(ctx, false, nil)
	return nil
}

func (r *Runner) filesChecked(ctx context.Context, lacking bool, held *setup) {
	r.changing.Lock()
	defer r.changing.Unlock()
	if ctx.Err() != nil {
		return
	}
	r.mu.Lock()
	r.unchecked, r.lacking, r.held = false, lacking, held
	r.mu.Unlock()
	r.putInForce()
}

// setup is a Release and the settings that go with it. A flag that is meant for the next Release may keep this one from starting.
type setup struct {
	Release  protocol.Release                   `json:"release"`
	Options  map[protocol.Tier]protocol.Options `json:"options,omitempty"`
	Restarts map[protocol.Tier]int              `json:"restarts,omitempty"`
}

func setupPath(os hostos.OS) string { return filepath.Join(os.Dir(), "setup.json") }

// install notes the setup after it has named the files, so that the note never tells of programs that the host lacks.
func install(ctx context.Context, t *task) error {
	plan := t.config.Node
	if err := checkEtcdStep(ctx, t.os, plan); err != nil {
		return err
	}
	if err := clearRuntime(ctx, t); err != nil {
		return err
	}
	if err := t.os.Install(plan, ownPrograms); err != nil {
		return err
	}
	note, err := json.Marshal(setup{Release: plan.Release, Options: plan.Options, Restarts: plan.Restarts})
	if err != nil {
		return err
	}
	return t.os.Write(setupPath(t.os), note)
}

// heldSetup returns what was installed last, or nil. After a crash, or under an agent that wrote none, the note may be behind the
// installed files, and following it could start an etcd that is older than its data. The setup then has only those files, and no Version.
func heldSetup(os hostos.OS) *setup {
	installed := os.Installed()
	if len(installed) == 0 {
		return nil
	}
	var noted setup
	_ = json.Unmarshal(os.Read(setupPath(os)), &noted)
	merged := maps.Clone(installed)
	for _, file := range noted.Release.Files {
		merged[file.Name] = file.Digest
	}
	if noted.Release.Version != "" && maps.Equal(merged, installed) {
		return &noted
	}
	var found setup
	for name, digest := range installed {
		found.Release.Files = append(found.Release.Files, api.ReleaseFile{Name: name, Digest: digest})
	}
	return &found
}

// holdBack returns a plan with this setup in the place of its own, or nil for a nil setup. That is within the version skew,
// since a rollout goes no further until the host has reported the plan as done.
func (s *setup) holdBack(os hostos.OS, newest *protocol.Node) *protocol.Node {
	if s == nil {
		return nil
	}
	plan := *newest
	plan.Release.Files, plan.Reboot = s.Release.Files, 0
	if s.Release.Version != "" {
		plan.Release, plan.Options, plan.Restarts = s.Release, s.Options, s.Restarts
	}
	// Data that is yet to be made, by joining or from a snapshot, may be too new for the etcd that the host has.
	// A founder's cannot be: it votes from the start, and etcd raises a cluster's version only once every member has told its own.
	if runsEtcd(&plan) && plan.ControlPlane.Etcd.Data != 0 && !os.Exists(kubeconf.Host{Dir: os.Dir()}.EtcdData(plan.ControlPlane.Etcd.Data)) {
		plan.ControlPlane = new(*plan.ControlPlane)
		plan.ControlPlane.Etcd.Off = true
	}
	return &plan
}
