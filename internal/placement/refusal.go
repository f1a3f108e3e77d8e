package placement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/api"
)

// These bound a refusal, which has to fit a condition. Result.Rejected names every host.
const (
	namesBudget     = 300 // bytes of host names for one verdict
	mostOtherGroups = 5
	mostRemedies    = 3
	clearingBudget  = 1500 // bytes of host names in the command that clears them
)

// wordings give each verdict a phrase that can follow a number, and where one host's state is at fault, a remedy for it.
var wordings = [verdictCount]struct {
	phrase string
	named  bool
	remedy string
}{
	claimed:           {phrase: "claimed"},
	otherGroup:        {phrase: "needed by another group"},
	reserved:          {phrase: "reserved for another tenant"},
	servedAnother:     {phrase: "not cleared of another tenant", named: true, remedy: "have an administrator run `muster host clear %s`"},
	notPermitted:      {phrase: "outside the Tenant's hostSelector"},
	otherSubnet:       {phrase: "outside the floating address's subnet"},
	mismatched:        {phrase: "outside the selector"},
	shortOfCPU:        {phrase: "short of CPU"},
	shortOfMemory:     {phrase: "short of memory"},
	wrongArchitecture: {phrase: "of an architecture that the release lacks"},
	notInstalled:      {phrase: "not installed by Muster, as the group's image needs", named: true, remedy: "have an administrator run `muster host install %s`"},
	noBMC:             {phrase: "without the BMC that the group's image needs", named: true, remedy: "set spec.bmc on %s"},
	unfitForImage:     {phrase: "of another architecture than the group's image"},
	noRuntime:         {phrase: "without a runtime that the release lacks too", named: true, remedy: "install containerd, runc and the CNI plugins on %s"},
	wrongFamily:       {phrase: "without an IP family that the cluster needs", named: true},
	cutOff:            {phrase: "needing an address in the cluster's ranges", named: true},
	domainFull:        {phrase: "over the spread limit"},
	noSpreadLabel:     {phrase: "without the label", named: true},
	wiping:            {phrase: "being wiped", named: true},
	installing:        {phrase: "being erased or installed", named: true},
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
	// mendable counts such hosts, up to as many as the group lacks.
	mendable int
}

// refusal accounts for every host from the view of the first group that is short.
func (j *judge) refusal(cluster string, afterWipes bool) string {
	var short []*group
	for _, g := range j.groups {
		if j.missing[g] > 0 {
			short = append(short, g)
		}
	}
	g := short[0]
	tallies := j.tally(g)

	var text strings.Builder
	fmt.Fprintf(&text, "cluster %q needs %s", shortName(cluster), hostCount(g.total, g.name+" "))
	if standby := g.total - g.active; standby > 0 {
		fmt.Fprintf(&text, " (%d on standby)", standby)
	}
	fmt.Fprintf(&text, "; %d of %d fit%s.", tallies[fits].count, len(j.site.Hosts), g.account(tallies))
	for i, other := range short[1:] {
		if i == mostOtherGroups {
			fmt.Fprintf(&text, " So are %d more groups.", len(short)-1-i)
			break
		}
		fmt.Fprintf(&text, " Group %s is short of %s too.", other.name, hostCount(j.missing[other], ""))
	}
	if afterWipes {
		return text.String() + " Wait: it will fit once the wipes and installs under way have finished."
	}
	if hosts := j.worthClearing(); len(hosts) > 0 {
		for len(strings.Join(hosts, " ")) > clearingBudget {
			hosts = hosts[:len(hosts)*3/4]
		}
		return fmt.Sprintf("%s Another tenant's files may be on the hosts that would do. Have an administrator reinstall them if need be, and run `muster host clear %s`.",
			&text, strings.Join(hosts, " "))
	}
	step := j.nextStep(g, tallies)
	return text.String() + " " + strings.ToUpper(step[:1]) + step[1:] + "."
}

// worthClearing returns the fewest hosts whose clearing would make the cluster fit, or none.
func (j *judge) worthClearing() (names []string) {
	uncleared := func(h *api.Host) bool { return j.site.availability(h, false) == servedAnother }
	if !slices.ContainsFunc(j.site.Hosts, uncleared) {
		return nil
	}
	// In a copy of the site the hosts that are free already count as used by this tenant, and so are taken first.
	request := *j.site.Request
	request.Hosts, request.ReuseFirst = slices.Clone(request.Hosts), true
	for i, h := range request.Hosts {
		if v := j.site.availability(h, false); v == fits || v == servedAnother {
			supposed := *h
			if supposed.Status.LastServed = nil; v == fits {
				supposed.Status.LastServed = &api.LastServed{Namespace: j.site.namespace}
			}
			request.Hosts[i] = &supposed
		}
	}
	chosen, feasible := solve(j.groups, newSite(&request), false)
	for _, h := range slices.Concat(chosen...) {
		if feasible && h.Status.LastServed == nil {
			names = append(names, h.Name)
		}
	}
	slices.Sort(names)
	return names
}

func (j *judge) tally(g *group) *[verdictCount]tally {
	var tallies [verdictCount]tally
	for _, h := range j.site.Hosts {
		v := j.verdict(g, h)
		t := &tallies[v]
		t.count++
		if !wordings[v].named {
			continue
		}
		if t.size < namesBudget {
			t.names, t.size = append(t.names, h.Name), t.size+len(h.Name)+1
		}
		if t.mendable < j.missing[g] && j.worthFixing(g, h, v) {
			t.helpful, t.mendable = cmp.Or(t.helpful, h.Name), t.mendable+1
		}
	}
	return &tallies
}

func (j *judge) worthFixing(g *group, h *api.Host, v verdict) bool {
	_, match := g.match(h)
	sizeUnknown := v == notEnrolled && (match == shortOfCPU || match == shortOfMemory)
	return sizeUnknown || v == noRuntime || v == notInstalled || v == noBMC || j.wouldHelp(g, h)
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
				part += fmt.Sprintf(" and %d more", unnamed)
			}
		}
		parts = append(parts, part)
	}
	if len(parts) == 0 {
		return ""
	}
	return " (" + strings.Join(parts, ", ") + ")"
}

func (j *judge) nextStep(g *group, tallies *[verdictCount]tally) string {
	var steps []string
	mendable := 0
	for v, t := range tallies {
		if t.helpful != "" && wordings[v].remedy != "" {
			step := fmt.Sprintf(wordings[v].remedy, t.helpful)
			if mendable += t.mendable; t.mendable > 1 {
				step += fmt.Sprintf(" (likewise for %d more)", t.mendable-1)
			}
			steps = append(steps, step)
		}
	}
	if mendable < j.missing[g] {
		// Mending them all would still leave the group short.
		steps = nil
	}
	if t := tallies[noSpreadLabel]; t.count > 0 {
		steps = append(steps, fmt.Sprintf("give %s the label %s", t.names[0], g.spreadKey))
	}
	var inSpec []string
	switch {
	case tallies[domainFull].count > 0:
		inSpec = []string{"raise spread.max"}
	case len(steps) > 0:
	case tallies[shortOfCPU].count+tallies[shortOfMemory].count > 0:
		inSpec = []string{"lower the minimum"}
	case tallies[mismatched].count > 0:
		inSpec = []string{"widen the selector"}
	}
	add := "add " + hostCount(j.missing[g], "")
	if j.missing[g] == 1 {
		add = "add a host"
	}
	if tallies[domainFull].count > 0 {
		add += " in another " + g.spreadKey
	}
	if j.site.TenantUID == "" {
		return either(append(steps, inSpec...), add)
	}
	// A tenant can change its spec, and no host.
	const ask = "have an administrator "
	return either(inSpec, ask+strings.ReplaceAll(either(steps, add), ask, ""))
}

func either(steps []string, last string) string {
	if len(steps) == 0 {
		return last
	}
	return strings.Join(steps[:min(len(steps), mostRemedies)], ", ") + " or " + last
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
