package lifecycle

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
)

// story is one host. Each line of a script is a command and then words:
//
//	facts +Enrolled -Connected   the facts change
//	claim                        a cluster takes the host
//	do Join Serve                events of its claim
//	drop                         the claim ends
//	outlook [deleted]            what placement makes of the host
//	stored                       the claim's JSON
//	load JSON                    a claim as the store has it, on the lines after the command
//
// `go test ./internal/lifecycle -rewrite` writes what comes out into the scripts.
type story struct {
	host  api.Host
	facts Facts
	claim *ClaimState
}

func TestStories(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) { datadriven.RunTest(t, path, (&story{}).run) })
}

func (s *story) run(t *testing.T, d *datadriven.TestData) string {
	var out strings.Builder
	switch d.Cmd {
	case "facts":
		for _, arg := range d.CmdArgs {
			reflect.ValueOf(&s.facts).Elem().FieldByName(arg.Key[1:]).SetBool(arg.Key[0] == '+')
		}
	case "claim":
		s.claim = new(NewClaim())
	case "drop":
		s.claim = nil
	case "do":
		for _, arg := range d.CmdArgs {
			if err := s.claim.Do(Event(arg.Key), time.Unix(1e9, 0).UTC()); err != nil {
				fmt.Fprintf(&out, "refused: %v\n", err)
			} else {
				fmt.Fprintf(&out, "%s: %s\n", arg.Key, s.claim.Describe())
			}
		}
	case "outlook":
		return string(StateOf(&s.host).Outlook(s.facts, d.HasArg("deleted")))
	case "stored":
		encoded, _ := json.Marshal(s.claim)
		return string(encoded)
	case "load":
		if s.claim = new(ClaimState); json.Unmarshal([]byte(d.Input), s.claim) != nil {
			d.Fatalf(t, "that is no JSON")
		}
		return s.claim.Describe()
	default:
		d.Fatalf(t, "there is no command %s", d.Cmd)
	}
	if was, is, transition := s.reconcile(); is != StateOf(&s.host) || was != is {
		fmt.Fprintf(&out, "host: %s, by %s; its phase is %s\n", is, transition, is.Phase())
	} else if out.Len() == 0 {
		fmt.Fprintf(&out, "host: still %s\n", is)
	}
	return out.String()
}

// reconcile keeps the state only in the Host's status, as a manager does.
func (s *story) reconcile() (was, is HostState, transition string) {
	was, s.facts.Claim = StateOf(&s.host), ""
	if s.host.Status = (api.HostStatus{}); s.claim != nil {
		s.facts.Claim, s.host.Status.Claim = s.claim.Phase(), &api.HostClaim{}
	}
	is, transition = was.Next(s.facts)
	if s.host.Status.Phase = is.Phase(); is == HostUnverified {
		s.host.Status.Conditions = []metav1.Condition{{Type: api.HostConnected, Reason: ReasonUnverified}}
	}
	return was, is, transition
}

func TestEveryStateThatCanBeReached(t *testing.T) {
	reached, used := []ClaimState{NewClaim()}, map[Event]bool{}
	for i := 0; i < len(reached); i++ {
		was := reached[i]
		for _, event := range slices.Sorted(maps.Keys(transitions)) {
			is := was
			if is.Do(event, time.Time{}) != nil {
				if is != was {
					t.Errorf("%s is refused, and changes %s", event, was.Describe())
				}
				continue
			}
			if used[event] = true; was.IsWiping() && is.Phase() != was.Phase() {
				t.Errorf("%s takes back the wipe of %s", event, was.Describe())
			}
			if is.IsStandby() && !was.IsStandby() {
				t.Errorf("%s makes a standby of %s without a wipe", event, was.Describe())
			}
			if was.IsKept() && is.IsWiping() && event != TearDown {
				t.Errorf("%s wipes %s", event, was.Describe())
			}
			if !slices.Contains(reached, is) {
				reached = append(reached, is)
			}
		}
	}
	if len(used) != len(transitions) {
		t.Errorf("of %d events only %d are ever possible: %v", len(transitions), len(used), used)
	}
}

func TestNoStoredFieldCanBeAssignedFromOutside(t *testing.T) {
	for field := range reflect.TypeFor[stored]().Fields() {
		if _, hidden := reflect.TypeFor[ClaimState]().MethodByName(field.Name); !hidden {
			t.Errorf("ClaimState has no method %s to hide that field", field.Name)
		}
	}
}
