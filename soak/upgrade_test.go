//go:build linux

package soak

import (
	"context"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// A site whose name starts so begins on the last release's managers, and has them upgraded one by one amid its faults.
const upgradeSite = "upgrade-"

// releasedProgram is the release's own test program, whose managers tap their commits in the same way.
func (s *site) releasedProgram() string {
	path, _ := filepath.Abs("../bin/soak-released.test")
	if _, err := os.Stat(path); err != nil {
		s.t.Fatalf("%v; run `scripts/build-released --soak`", err)
	}
	return path
}

func storeOf(site string) string { return strings.TrimPrefix(site, upgradeSite) }

// upgradeManagers kills each in turn, over the first half of the faults. It comes back as this build.
func (s *site) upgradeManagers(ctx context.Context, random *rand.Rand, struck *tally) {
	for i, target := range random.Perm(len(s.managers)) {
		for struck.total() < *faults*(i+2)/8 {
			if !sleep(ctx, 50*time.Millisecond) {
				return
			}
		}
		m := s.managers[target]
		m.mu.Lock()
		if m.program = ""; m.running != nil {
			_ = m.running.process.Kill()
		}
		m.mu.Unlock()
		s.judge.Note("%s is upgraded", m.Name)
	}
}
