package record

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/internal/manager/store"
)

// Links are named after their Host, and go with it.
var Links = declare[Link](store.Kind{Name: "links"})

// Link says which manager an agent connected to last. It stays when the stream ends.
type Link struct {
	metav1.ObjectMeta `json:"metadata"`

	// Manager is a Member's name, so a manager that restarts keeps its Links.
	Manager string `json:"manager"`
	// Instance is that of the agent's Hello.
	Instance string `json:"instance"`
}

// JudgeOf returns the name of the one manager that may say whether a host is connected:
// the one that its Link names or, if there is no such Member, the leader.
func JudgeOf(view store.View, host string) string {
	if link := Links.Get(view, host); link != nil && Members.Get(view, link.Manager) != nil {
		return link.Manager
	}
	for member := range Members.All(view) {
		if member.Status.Leader {
			return member.Name
		}
	}
	return ""
}

// MovesManagers reports whether a change is to which managers there are, where they are, or which one leads.
func MovesManagers(change store.Change) bool {
	before, after, ok := Members.Changed(change)
	return ok && (before == nil || after == nil || before.UID != after.UID || before.Status.Leader != after.Status.Leader)
}
