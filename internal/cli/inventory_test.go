package cli

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"
)

func TestImportAndOfflinePlan(t *testing.T) {
	hosts := filepath.Join(t.TempDir(), "hosts.csv")
	if err := os.WriteFile(hosts, []byte("name,rack\nh3,r2\nh1,r1\nh2,r1\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	cluster := func(name, controlPlane string) string {
		return "---\napiVersion: muster.dev/v1\nkind: Cluster\nmetadata: {name: " + name + "}\nspec: {controlPlane: {" + controlPlane + "}}\n"
	}
	plan := "plan -f - --hosts " + hosts
	for _, c := range []struct {
		args, stdin    string
		status         int
		stdout, stderr string // without white space
	}{
		{plan, cluster("a", "count: 1, standby: 1, spread: {key: rack}"), 0, "control-planeh1h3", ""},
		{plan + " -o json", cluster("a", "count: 1"), 0, `"feasible":true,"groups":[{"name":"control-plane","active":["h1"],"standby":[]}],"rejected":[]`, ""},
		{plan + " -o json", cluster("a", "count: 3, spread: {key: rack, max: 1}"), 1, `"rejected":[{"host":"h2","group":"control-plane","reason":"overthespreadlimit`, ""},
		{plan, cluster("a", "count: 3") + cluster("b", "count: 1"), 1, "0of3fit(3claimed)", ""},
		{plan, cluster("a", "count: 1, minimum: {memory: 4Gi}"), 0, "fits", "nosizefor3"},
		{plan, cluster("a", "count: 1, spred: {key: rack}"), 1, "", `unknownfield"spec.controlPlane.spred"`},
		{"plan --hosts " + hosts, "", 2, "", "-f"},
		{"import -o json " + hosts, "", 0, `"kind":"List"`, ""},
		{"import - " + hosts, "name\nH1\n", 1, "", "samename"},
		{"import -o xml " + hosts, "", 2, "", "yamlorjson"},
	} {
		var stdout, stderr bytes.Buffer
		status := run(t.Context(), strings.Fields(c.args), genericiooptions.IOStreams{In: strings.NewReader(c.stdin), Out: &stdout, ErrOut: &stderr})
		matches := func(got *bytes.Buffer, want string) bool {
			return strings.Contains(strings.Join(strings.Fields(got.String()), ""), want) && (want != "" || got.Len() == 0)
		}
		if status != c.status || !matches(&stdout, c.stdout) || !matches(&stderr, c.stderr) {
			t.Errorf("%+v: exit status %d\n%s%s", c, status, &stdout, &stderr)
		}
	}
}
