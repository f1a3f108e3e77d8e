package lab

import (
	"context"
	"errors"
	"fmt"

	"github.com/muster/muster/internal/lab/fabric"
)

// Action is something done to a machine. Doing it twice is harmless.
type Action string

// The actions.
const (
	Kill   Action = "kill"
	Start  Action = "start"
	Pause  Action = "pause"
	Resume Action = "resume"
	Cut    Action = "cut"
	Heal   Action = "heal"
)

// State is how a machine is. One that is off is neither paused nor cut, and starts that way.
type State struct{ On, Paused, Cut bool }

// Machine is a server or a host.
type Machine struct {
	Name string
	Port fabric.Port
	State
}

// machines are a lab's servers and hosts, of either kind.
type machines interface {
	do(ctx context.Context, action Action, name string) error
	state(name string) (State, error)
}

// Do does something to each machine named, or to none if a name is wrong.
func (l *Lab) Do(ctx context.Context, action Action, names ...string) error {
	var faults []error
	for _, name := range names {
		_, err := l.number(name)
		faults = append(faults, err)
	}
	if err := errors.Join(faults...); err != nil {
		return err
	}
	machines, err := l.reach()
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := machines.do(ctx, action, name); err != nil {
			faults = append(faults, fmt.Errorf("cannot %s %s: %w", action, name, err))
		}
	}
	return errors.Join(faults...)
}

// Machines returns the servers and then the hosts.
func (l *Lab) Machines() (all []Machine, err error) {
	machines, err := l.reach()
	if err != nil {
		return nil, err
	}
	for _, name := range l.machines() {
		state, err := machines.state(name)
		if err != nil {
			return nil, err
		}
		all = append(all, Machine{Name: name, Port: l.port(name), State: state})
	}
	return all, nil
}

func (l *Lab) reach() (machines, error) {
	if _, running := l.find(daemonName); !running {
		return nil, fmt.Errorf("the lab in %[1]s is no longer running. Run `muster lab down --dir %[1]s`, and make a new one", l.Dir)
	}
	if l.Simulate {
		return remoteFleet{l}, nil
	}
	return namespaces{l}, nil
}

func (l *Lab) port(name string) fabric.Port {
	if number, _ := l.number(name); number > 0 {
		return l.Host(number)
	}
	return l.serverPort(name)
}

func (l *Lab) errOff(name string) error {
	return fmt.Errorf("it is off. Switch it on with `muster lab start %s --dir %s`", name, l.Dir)
}

func (s State) String() string {
	switch {
	case !s.On:
		return "off"
	case s.Paused && s.Cut:
		return "paused,cut"
	case s.Paused:
		return "paused"
	case s.Cut:
		return "cut"
	}
	return "on"
}
