package kv

import (
	"context"
	"errors"
	"fmt"

	"github.com/muster/muster/internal/pki"
)

// Group is a Backend whose servers are the managers themselves.
type Group interface {
	Members(ctx context.Context) ([]Server, error)
	// Admit makes room for a manager that has no data yet, in place of any member of the same name.
	Admit(ctx context.Context, name, address string) (Invitation, error)
	// Remove takes out the member with this name or address, and returns those that are left.
	Remove(ctx context.Context, name string) ([]Server, error)
}

// Server is one manager's part in a Group.
type Server struct {
	// Name is empty until the member has started once.
	Name    string `json:"name"`
	Address string `json:"address"`
	Votes   bool   `json:"votes"`
	// Healthy means that the member answers and follows a leader.
	Healthy bool `json:"healthy"`
}

// Invitation is what a new member starts with.
type Invitation struct {
	// Authority signs the certificates that members know each other by, and nothing else.
	Authority pki.Pair `json:"authority"`
	// Peers are the other members' addresses.
	Peers []string `json:"peers"`
}

// Refusal is a change to a Group that trying again will not bring about.
type Refusal struct {
	Reason string
	// NotFound is true if the reason is that there is no such member.
	NotFound bool
}

func (r *Refusal) Error() string { return r.Reason }

// Refusef returns a Refusal.
func Refusef(format string, args ...any) error { return &Refusal{Reason: fmt.Sprintf(format, args...)} }

// ErrRemoved ends a manager whose member is no longer in the Group.
var ErrRemoved = errors.New("this manager was removed from the site, or another took its name")
