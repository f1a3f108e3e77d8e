package architecture

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

// transitionOwners names the one package that calls each function which writes an allocation.
var transitionOwners = map[string]string{
	"Place": "controller/claim", "NoteTenant": "controller/claim",
	"Advance":     "controller/cluster",
	"ConfirmWipe": "controller/host", "GrantAddresses": "controller/addresses",
	"WriteOff": "actions", "AskReplacement": "actions", "CancelReplacement": "actions", "GiveUpVolumes": "actions",
	"RequestSnapshot": "actions", "RebuildEtcd": "actions", "AskFreshEtcd": "actions", "ChangeAddresses": "actions", "GiveUpRootData": "actions",
	"ExtendSnapshotOrder": "fleet", "CloseSnapshotOrder": "fleet",
	"SetDrain":          "quorum",
	"ReviseEraseOrders": "admission",
	"GiveUpAllVolumes":  "controller/tenancy",
	"OrderRestarts":     "trust",
	"RevokeEraseOrders": "backup",
	"Surrender":         "controller/recovery", "SurrenderAddress": "controller/recovery", "AcceptReports": "controller/recovery", "TakeBack": "controller/recovery",
}

func TestEachWriteToAnAllocationHasOneOwner(t *testing.T) {
	const record = "internal/manager/record/"
	source := os.DirFS("../..")
	declared, err := fs.ReadFile(source, record+"transitions.go")
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile(`(?m)^func ([A-Z]\w*)`).FindAllSubmatch(declared, -1) {
		if transitionOwners[string(match[1])] == "" {
			t.Errorf("the transition %s has no owner", match[1])
		}
	}
	call, called := regexp.MustCompile(`\brecord\.(\w+)`), map[string]bool{}
	backDoor := regexp.MustCompile(`(Put|Delete)\(record\.(Allocations|ClusterOrders)\b|\]\(record\.(Allocations|ClusterOrders)\)|recordtest\.|\.Stored(PlacedFor|Weight|Snapshot|Restore|SavedFor|Recount)\b`)
	err = fs.WalkDir(source, "internal", func(file string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(file, ".go") || strings.HasSuffix(file, "_test.go") || strings.HasSuffix(path.Dir(file), "test") || file == record+"stored.go" {
			return err
		}
		content, err := fs.ReadFile(source, file)
		if backDoor.Match(content) {
			t.Errorf("%s has %s; use a function of %stransitions.go", file, backDoor.Find(content), record)
		}
		for _, match := range call.FindAllSubmatch(content, -1) {
			name := string(match[1])
			if called[name] = true; transitionOwners[name] != "" && path.Dir(file) != "internal/manager/"+transitionOwners[name] {
				t.Errorf("%s calls record.%s, which belongs to %s", file, name, transitionOwners[name])
			}
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	for name, owner := range transitionOwners {
		if !called[name] {
			t.Errorf("%s does not call record.%s", owner, name)
		}
	}
}
