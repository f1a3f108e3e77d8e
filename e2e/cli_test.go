package e2e

import (
	"bufio"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/muster/muster/internal/testenv"
)

func TestCommandsOnASimulatedLab(t *testing.T) {
	l := simulatedLab(t, 4)
	shop := clusterOf("shop", "controlPlane: {count: 1}, workers: [{name: general, count: 1}]")
	applied := l.feed(shop).tryMuster("apply", "-f", "-", "--wait")
	if l.must(applied) != "cluster.muster.dev/shop created" || strings.Contains(applied.stderr, "\x1b") {
		t.Errorf("want the result alone on standard output, and plain progress: %s", applied)
	}
	l.says(applied.stderr, "s host", "cluster shop: Ready")
	l.says(l.muster("get", "clusters"), "shop", "True", "1/1")
	l.says(l.muster("describe", "cluster", "shop"), "Conditions:", "RolledOut", "Hosts:", "general", "Events:")
	l.says(l.muster("kubeconfig", "shop", "--ttl", "1h"), "client-key-data", "server: https://")
	l.says(l.muster("check"), "ok")
	l.says(l.muster("host", "check", "h1"), "CHECK")
	l.muster("wait", "cluster/shop", "--for", "condition=Ready")
	if token := l.muster("token", "create", "--host", "h9"); len(strings.Fields(token)) != 1 {
		t.Errorf("want only the token, got %q", token)
	}

	l.apply(strings.Replace(shop, "general, count: 1", "general, count: 2", 1), "--wait", "--server-side")
	l.says(l.muster("get", "cluster", "shop"), "2/2")
	tooMany := l.feed(strings.Replace(shop, "general, count: 1", "general, count: 9", 1))
	l.refused(tooMany.tryMuster("apply", "-f", "-", "--wait"), 1, "Unschedulable", "stays queued")

	deleted := l.tryMuster("delete", "cluster", "shop")
	l.refused(deleted, 0, "waiting for the hosts to be wiped")
	l.muster("host", "cordon", "h1", "h2")
	l.says(l.muster("get", "host", "h2"), "Available,Cordoned")
	l.refused(l.tryMuster("host", "uncordon", "h0", "h1"), 1, `"h0" not found`)
	if l.host("h1").Spec.Unschedulable {
		t.Error("h1 stayed cordoned because h0 does not exist")
	}
	if entries, _ := os.ReadDir(l.must(l.try("sh", "-c", "echo $HOME"))); len(entries) > 0 {
		t.Errorf("the commands left %v in the home directory", entries)
	}
}

func TestApplyRedrawsOnATerminal(t *testing.T) {
	testenv.Need(t, "script")
	l := simulatedLab(t, 8)
	file := filepath.Join(t.TempDir(), "cluster.yaml")
	if err := os.WriteFile(file, []byte(clusterOf("shop", "controlPlane: {count: 3}, workers: [{name: general, count: 5}]")), 0o600); err != nil {
		t.Fatal(err)
	}
	terminal := l.with("TERM=xterm", "SHELL=/bin/sh", "MUSTER="+musterPath, "FILE="+file)
	screen := l.must(terminal.try("script", "-qec", `stty rows 6 cols 80; "$MUSTER" apply -f "$FILE" --wait`, os.DevNull))
	frames := strings.Split(screen, "\x1b[?7l")
	last := frames[len(frames)-1]
	l.says(last, "A\x1b[2K", "Ready", "more: 0 failing")
	if rows := strings.Count(last, "\n"); rows != 5 {
		t.Errorf("the last frame has %d rows on a terminal of 6: %q", rows, last)
	}
}

func TestApplyWaitOutlastsTheManager(t *testing.T) {
	l := simulatedLab(t, 1)
	l.muster("lab", "pause", "h1")
	apply := l.feed(clusterOf("shop", "controlPlane: {count: 1}")).command(t.Context(), musterPath, "apply", "-f", "-", "--wait", "--timeout", "3m")
	stderr, err := apply.StderrPipe()
	if err == nil {
		err = apply.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	progress := bufio.NewScanner(stderr)
	readUntil(t, progress, "h1")
	l.muster("lab", "kill", "m1")
	readUntil(t, progress, "manager: does not answer")
	l.muster("lab", "resume", "h1")
	l.muster("lab", "start", "m1")
	readUntil(t, progress, "cluster shop: Ready")
	if err := apply.Wait(); err != nil {
		t.Error(err)
	}
}

func TestExitStatuses(t *testing.T) {
	m := startBareManager(t)
	for _, line := range []string{
		"get", "get hosts -o sideways", "get host/h1 h2", "describe", "apply", "apply x.yaml", "apply -f - --dry-run=maybe", "apply -f - --force",
		"apply -f - --force-conflicts", "delete hosts", "wait host/h1", "wait host/h1 --for luck", "kubeconfig", "token create --ttl 0s", "host mend",
	} {
		wrong := m.tryMuster(strings.Fields(line)...)
		if wrong.status != 2 || !strings.Contains(wrong.stderr, "--help") || strings.Contains(wrong.stderr, "kubectl") {
			t.Errorf("want wrong usage from %s", wrong)
		}
	}
	m.refused(m.tryMuster("get", "host", "h1"), 1, "not found")
	m.refused(m.tryMuster("get", "pods"), 1, "The types are hosts")
	m.refused(m.tryMuster("apply", "-f", "missing.yaml"), 1, "missing.yaml")
	m.refused(m.feed(clusterOf("shop", "controlPlane: {count: 2}, colour: red")).tryMuster("apply", "-f", "-"), 1, "count", "colour")
	for _, command := range []string{"apply", "get", "describe", "delete", "wait"} {
		if help := m.muster(command, "--help"); strings.Contains(help, "kubectl ") {
			t.Errorf("the help speaks of kubectl:\n%s", help)
		}
	}
	m.kill()
	m.refused(m.tryMuster("get", "hosts"), 1, m.address)
}

func TestApplyReadsFilesAsWindowsSavesThem(t *testing.T) {
	m := startBareManager(t)
	clean := hostInRack("h1", "r1") + hostInRack("h2", "r2")
	m.feed(clean).muster("apply", "-f", "-")
	windows := "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n")
	little, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(windows)))
	big, _ := binary.Append(nil, binary.BigEndian, utf16.Encode([]rune(windows)))
	for _, saved := range []string{windows, string(little), string(big)} {
		m.says(m.feed(saved).muster("apply", "-f", "-"), "h1 unchanged", "h2 unchanged")
	}
}
