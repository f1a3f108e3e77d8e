package enroll

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
)

// Unchanged is what `agent install` prints when it had nothing to do.
const Unchanged = UnitName + " unchanged"

const tokenLifetime = 10 * time.Minute

// Enrolment makes hosts of machines over SSH.
type Enrolment struct {
	Manager *client.Client
	// Servers are the managers' URLs as the machines reach them.
	Servers  []string
	NodeCIDR string
	Sudo     bool
	SSH      SSH
	Binaries Binaries
	Parallel int
	// Timeout is for each machine, from when work on it begins.
	Timeout time.Duration
	// Step and Done hear of each machine's progress and success, one call at a time.
	Step func(target Target, step string)
	Done func(name string, changed bool)

	mu sync.Mutex
	// names maps each name taken so far to its target's text.
	names map[string]string
}

// Run enrols all the targets that it can, and returns the failures of the others.
func (e *Enrolment) Run(ctx context.Context, targets []Target) error {
	hosts, err := e.Manager.Hosts().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	run, end := context.WithCancel(ctx)
	defer end()
	e.names = map[string]string{}
	failures := make([]error, len(targets))
	var running errgroup.Group
	running.SetLimit(e.Parallel)
	seen := map[string]bool{}
	for i, target := range targets {
		l, name, err := e.SSH.find(run, target, hosts.Items)
		if err != nil {
			failures[i] = fmt.Errorf("%s: %w", target.Text, err)
		}
		if err != nil || seen[l.route()] {
			continue
		}
		seen[l.route()] = true
		running.Go(func() error {
			ctx, cancel := context.WithTimeoutCause(run, e.Timeout, fmt.Errorf("--timeout %s ran out", e.Timeout))
			defer cancel()
			if err := e.enrol(run, ctx, target, l, name); err != nil {
				if ctx.Err() != nil {
					err = fmt.Errorf("%w: %w", context.Cause(ctx), err)
				}
				failures[i] = fmt.Errorf("%s: %w", target.Text, err)
				e.step(target, "failed")
			}
			return nil
		})
	}
	_ = running.Wait()
	return errors.Join(failures...)
}

// enrol gives the machine a name, unless that is empty. ctx is for this machine, and run for all.
func (e *Enrolment) enrol(run, ctx context.Context, target Target, l login, name string) error {
	e.step(target, "logging in")
	session, err := e.SSH.connect(run, ctx, l, nil)
	if err != nil {
		return err
	}
	machine := remote{session, e.Sudo}
	defer machine.Close()
	found, err := machine.inspect()
	if err != nil {
		return err
	}
	binary, err := e.Binaries.pick(found.system, found.processor)
	if err != nil {
		return err
	}
	name = cmp.Or(name, strings.ToLower(found.hostname))
	if err := e.takeName(name, target); err != nil {
		return err
	}
	if found.digest != binary.digest {
		e.step(target, "copying muster")
		if err := machine.copy(binary); err != nil {
			return fmt.Errorf("copying muster to %s: %w", BinaryPath, err)
		}
	}
	e.step(target, "joining as "+name)
	token, err := e.Manager.CreateToken(ctx, api.TokenRequest{Host: name, TTL: metav1.Duration{Duration: tokenLifetime}})
	if err != nil {
		return err
	}
	outcome, err := machine.install(Settings{Servers: e.Servers, Token: token.Token, Name: name, NodeCIDR: e.NodeCIDR})
	if err != nil {
		return err
	}
	e.step(target, "waiting for the agent")
	if err := e.awaitAgent(ctx, name); err != nil {
		return fmt.Errorf("host %s has joined, but its agent has not connected. See `journalctl -u %s` there", name, UnitName)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.Done(name, outcome != Unchanged)
	return nil
}

func (e *Enrolment) takeName(name string, target Target) error {
	const remedy = "Change its hostname, or first create a Host with the name that you want and this address"
	if len(validation.IsDNS1123Subdomain(name)) > 0 || name == "localhost" {
		return fmt.Errorf("its hostname %q cannot name a host. %s", name, remedy)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if rival, taken := e.names[name]; taken {
		return fmt.Errorf("it is called %s, and so is %s. %s", name, rival, remedy)
	}
	e.names[name] = target.Text
	return nil
}

func (e *Enrolment) awaitAgent(ctx context.Context, name string) error {
	return wait.PollUntilContextCancel(ctx, 250*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		host, err := e.Manager.Hosts().Get(ctx, name, metav1.GetOptions{})
		return err == nil && meta.IsStatusConditionTrue(host.Status.Conditions, api.HostConnected), nil
	})
}

func (e *Enrolment) step(target Target, step string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.Step(target, step)
}
