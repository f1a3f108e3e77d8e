package placement

import (
	"fmt"
	"strings"

	"github.com/muster/muster/api"
)

// These bound a refusal, which has to fit a condition. Result.Rejected names every host.
const (
	namesBudget     = 300 // bytes of host names for one verdict
	mostOtherGroups = 5
	mostRemedies    = 3
)

// wordings give each verdict a phrase that can follow a number, and where one host's state is at fault, a remedy for it.
var wordings = [verdictCount]struct {
	phrase string
	named  bool
	remedy string
}{
	claimed:           {phrase: "claimed"},
	otherGroup:        {phrase: "needed by another group"},
	notPermitted:      {phrase: "outside the Tenant's hostSelector"},
	otherSubnet:       {phrase: "outside the floating address's subnet"},
	mismatched:        {phrase: "outside the selector"},
	shortOfCPU:        {phrase: "short of CPU"},
	shortOfMemory:     {phrase: "short of memory"},
	wrongArchitecture: {phrase: "of an architecture that the release lacks"},
	wrongFamily:       {phrase: "without an IP family that the cluster needs", named: true},
	domainFull:        {phrase: "over the spread limit"},
	noSpreadLabel:     {phrase: "without the label", named: true},
	wiping:            {phrase: "being wiped", named: true},
	quarantined:       {phrase: "quarantined", named: true, remedy: "bring %s back to be wiped or enrolled afresh"},
	deleting:          {phrase: "being deleted", named: true},
	cordoned:          {phrase: "cordoned", named: true, remedy: "uncordon %s"},
	notEnrolled:       {phrase: "not enrolled", named: true, remedy: "enroll %s"},
	noAddress:         {phrase: "without an address", named: true, remedy: "set spec.address on %s"},
	failedCheck:       {phrase: "failing a check", named: true, remedy: "fix what `muster host check %s` reports"},
	badCredentials:    {phrase: "with unusable BMC credentials", named: true, remedy: "correct the BMC credentials of %s"},
	silent:            {phrase: "not connected", named: true, remedy: "start the agent on %s"},
}

func (g *group) phrase(v verdict) string {
	if v == noSpreadLabel {
		return wordings[v].phrase + " " + g.spreadKey
	}
	return wordings[v].phrase
}

// tally is the hosts that share a verdict.
type tally struct {
	count int
	names []string
	size  int
	// helpful is the first host that the group could take once this verdict is dealt with.
	helpful string
}

// refusal accounts for every host from the view of the first group that is short.
func (a *audit) refusal(cluster string, afterWipes bool) string {
	var short []*group
	for _, g := range a.groups {
		if a.missing[g] > 0 {
			short = append(short, g)
		}
	}
	g := short[0]
	tallies := a.tally(g)

	var text strings.Builder
	fmt.Fprintf(&text, "cluster %q needs %s", shortName(cluster), hostCount(g.total, g.name+" "))
	if standby := g.total - g.active; standby > 0 {
		fmt.Fprintf(&text, " (%d on standby)", standby)
	}
	fmt.Fprintf(&text, "; %d of %d fit%s.", tallies[fits].count, len(a.site.Hosts), g.account(tallies))
	for i, other := range short[1:] {
		if i == mostOtherGroups {
			fmt.Fprintf(&text, " So are %d more groups.", len(short)-1-i)
			break
		}
		fmt.Fprintf(&text, " Group %s is short of %s too.", other.name, hostCount(a.missing[other], ""))
	}
	if afterWipes {
		return text.String() + " Wait: it will fit once the wipes under way have finished."
	}
	step := a.nextStep(g, tallies)
	return text.String() + " " + strings.ToUpper(step[:1]) + step[1:] + "."
}

func (a *audit) tally(g *group) *[verdictCount]tally {
	var tallies [verdictCount]tally
	for _, h := range a.site.Hosts {
		v := a.verdict(g, h)
		t := &tallies[v]
		t.count++
		if !wordings[v].named {
			continue
		}
		if t.size < namesBudget {
			t.names, t.size = append(t.names, h.Name), t.size+len(h.Name)+1
		}
		if t.helpful == "" && a.worthFixing(g, h, v) {
			t.helpful = h.Name
		}
	}
	return &tallies
}

func (a *audit) worthFixing(g *group, h *api.Host, v verdict) bool {
	_, match := g.match(h)
	sizeUnknown := v == notEnrolled && (match == shortOfCPU || match == shortOfMemory)
	return sizeUnknown || a.wouldHelp(g, h)
}

func (g *group) account(tallies *[verdictCount]tally) string {
	var parts []string
	for v := fits + 1; v < verdictCount; v++ {
		t := tallies[v]
		if t.count == 0 {
			continue
		}
		part := fmt.Sprintf("%d %s", t.count, g.phrase(v))
		if len(t.names) > 0 {
			part += ": " + strings.Join(t.names, " ")
			if unnamed := t.count - len(t.names); unnamed > 0 {
				part += fmt.Sprintf(" and %d more that `muster plan` lists", unnamed)
			}
		}
		parts = append(parts, part)
	}
	if len(parts) == 0 {
		return ""
	}
	return " (" + strings.Join(parts, ", ") + ")"
}

func (a *audit) nextStep(g *group, tallies *[verdictCount]tally) string {
	var steps []string
	for v, t := range tallies {
		if t.helpful != "" && wordings[v].remedy != "" {
			steps = append(steps, fmt.Sprintf(wordings[v].remedy, t.helpful))
		}
	}
	if t := tallies[noSpreadLabel]; t.count > 0 {
		steps = append(steps, fmt.Sprintf("give %s the label %s", t.names[0], g.spreadKey))
	}
	if tallies[domainFull].count > 0 {
		steps = append(steps, "raise spread.max")
	}
	if tallies[shortOfCPU].count+tallies[shortOfMemory].count > 0 && len(steps) == 0 {
		steps = append(steps, "lower the minimum")
	}
	if tallies[mismatched].count > 0 && len(steps) == 0 {
		steps = append(steps, "widen the selector")
	}
	add := "add " + hostCount(a.missing[g], "")
	if a.missing[g] == 1 {
		add = "add a host"
	}
	if tallies[domainFull].count > 0 {
		add += " in another " + g.spreadKey
	}
	if len(steps) == 0 {
		return add
	}
	return strings.Join(steps[:min(len(steps), mostRemedies)], ", ") + " or " + add
}

func hostCount(n int, kind string) string {
	if n == 1 {
		return "1 " + kind + "host"
	}
	return fmt.Sprintf("%d %shosts", n, kind)
}

func shortName(cluster string) string {
	return cluster[strings.LastIndexByte(cluster, '/')+1:]
}
