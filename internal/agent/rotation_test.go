package agent

import (
	"testing"

	"github.com/muster/muster/internal/protocol"
)

func TestAPlanFromBeforeARotationIsNotTakenUp(t *testing.T) {
	saved, _ := loadState(t.TempDir())
	for _, step := range []struct {
		digest      string
		stage, want int64
	}{{"rotated", 3, 3}, {"restored", 0, 3}, {"rotating again", 4, 4}} {
		err := saved.accept(protocol.Plan{Node: &protocol.Node{Claim: "a", Digest: step.digest, Trust: protocol.Trust{Stage: step.stage}}})
		if err != nil || saved.Node.Trust.Stage != step.want {
			t.Errorf("%s: the host holds %+v, %v", step.digest, saved.Node.Trust, err)
		}
	}
}
