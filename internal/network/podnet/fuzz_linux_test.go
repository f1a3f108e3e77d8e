package podnet

import (
	"strings"
	"testing"
)

func FuzzARemovalIsOneWholeTable(f *testing.F) {
	f.Add("*nat\n:KUBE-KUBELET-CANARY - [0:0]\n:" + hostPortChain + " - [0:0]\n-A OUTPUT -j " + hostPortChain + "\nCOMMIT\n")
	f.Add("*filter\n-A \n:\nCOMMIT")
	f.Fuzz(func(t *testing.T, saved string) {
		for _, table := range parseSaved(saved) {
			if removal := table.removal(nil); removal != "" && (!strings.HasPrefix(removal, "*"+table.name+"\n") || strings.Count(removal, "\nCOMMIT") != 1) {
				t.Errorf("the removal is %q", removal)
			}
		}
	})
}
