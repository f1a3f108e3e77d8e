package checker

import (
	"fmt"
	"strings"
)

// A campaign's template has two waves: the cluster named canary, and then the rest, restAtOnce at a time.
const restAtOnce = 2

type template struct {
	Metadata metadata
	Status   struct {
		ObservedGeneration int64
		Conditions         conditions
	}
}

type fleetRollout struct {
	Target             string
	Passed             int
	Paused, Done, Undo bool
	Halt               struct{ Cluster string }
}

func isCanary(key string) bool { return strings.HasSuffix(key, "/canary") }

func (c *Checker) judgeTemplate(by offer, name string, before, after *template) {
	if before != nil && after != nil && !before.Status.Conditions.sayTheSameAs(after.Status.Conditions) {
		c.checkWriter(by, c.records.leader(), "the conditions of template "+name)
	}
}

func (c *Checker) judgeRollout(_ offer, name string, before, after *fleetRollout) {
	if before == nil || after == nil || before.Target != after.Target {
		return
	}
	if before.Halt.Cluster == "" && after.Halt.Cluster != "" {
		c.seen["rollouts halted"]++
	}
	if before.Passed > 0 || after.Passed == 0 || after.Undo {
		return
	}
	c.seen["canary waves passed"]++
	for key, canary := range c.records.clusters {
		if pin := canary.Status.Template; canary.Spec.Template == name && isCanary(key) && canary.Metadata.DeletionTimestamp == "" && pin.ID != "" && (pin.ID != after.Target || pin.Move == "UnderWay") {
			c.breach(6, "the first wave of template %s has passed, and %s is at %+v", name, key, pin)
		}
	}
}

// judgeMember is for a cluster of a template. Its user writes nothing but the template's name.
func (c *Checker) judgeMember(by offer, key string, before, after *cluster) {
	was, is, name := before.Status.Template, after.Status.Template, after.Spec.Template
	if own := after.Spec; own.Version != "" || len(own.Workers) > 0 || own.ControlPlane != (size{}) {
		c.breach(4, "the spec of %s was written to: %+v", key, own)
	}
	for i, group := range after.inEffect().Workers {
		if limits := group.Autoscale; limits != nil && (group.Count < limits.Min || group.Count > limits.Max) {
			c.breach(12, "group %s of %s has %d hosts, and the limits %+v", group.Name, key, group.Count, *limits)
		}
		if former := before.inEffect().Workers; i < len(former) && former[i].Count != group.Count {
			c.seen["groups autoscaled"]++
			c.checkWriter(by, c.records.leader(), "the count of a group of "+key)
		}
	}
	if was.ID == "" || was.ID == is.ID && was.Version == is.Version {
		return
	}
	c.seen["clusters given a revision"]++
	c.checkWriter(by, c.records.leader(), "the revision of "+key)
	rollout, busy := c.records.rollouts[name], 1
	for other, member := range c.records.clusters {
		if other != key && member.Spec.Template == name && member.Status.Template.Move == "UnderWay" && isCanary(other) == isCanary(key) {
			busy++
		}
	}
	switch {
	case rollout.Paused || rollout.Halt.Cluster != "" || rollout.Target != is.ID:
		c.breach(6, "%s was given the revision %s while the rollout is %+v", key, is.ID, *rollout)
	case rollout.Undo:
	case rollout.Passed == 0 && !isCanary(key):
		c.breach(6, "%s was given a revision before the first wave had passed", key)
	case was.Move != "UnderWay" && is.Move == "UnderWay" && busy > restAtOnce:
		c.breach(6, "with %s, %d clusters of one wave change at once", key, busy)
	}
}

func (c *Checker) unsettledFleets() (open []string) {
	for name, t := range c.records.templates {
		if rolledOut := t.Status.Conditions.of("RolledOut"); rolledOut.Status != "True" || t.Status.ObservedGeneration != t.Metadata.Generation {
			open = append(open, fmt.Sprintf("template %s is %+v", name, rolledOut))
		}
	}
	for key, member := range c.records.clusters {
		if rollout := c.records.rollouts[member.Spec.Template]; rollout != nil && member.Status.Template.ID != rollout.Target {
			open = append(open, fmt.Sprintf("cluster %s lacks its template's revision", key))
		}
	}
	return open
}
