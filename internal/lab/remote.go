package lab

import (
	"context"
	"fmt"
	"net"
	"net/rpc"
	"os"
)

// Control is how lab commands reach the fleet in a simulated lab's daemon.
type Control struct{ fleet *fleet }

// Request is a call of Control. Without an action it only asks for the state.
type Request struct {
	Action Action
	Name   string
}

// Do acts on a machine, and answers with its state.
func (c Control) Do(request Request, state *State) (err error) {
	if _, err := c.fleet.number(request.Name); err != nil {
		return err
	}
	if request.Action != "" {
		if err := c.fleet.do(context.Background(), request.Action, request.Name); err != nil {
			return err
		}
	}
	*state, err = c.fleet.state(request.Name)
	return err
}

func (l *Lab) serveFleet(simulator Simulator) (*fleet, error) {
	fleet, server := newFleet(l, simulator), rpc.NewServer()
	if err := server.Register(Control{fleet}); err != nil {
		return nil, err
	}
	return fleet, l.withSocket(func(path string) error {
		listener, err := net.Listen("unix", path)
		if err == nil {
			go server.Accept(listener)
		}
		return err
	})
}

// withSocket names the daemon's socket through its open directory, since a socket's path may have only 107 bytes.
func (l *Lab) withSocket(use func(path string) error) error {
	dir, err := os.Open(l.data("machines"))
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/control.sock", dir.Fd()))
}

type remoteFleet struct{ *Lab }

func (r remoteFleet) do(_ context.Context, action Action, name string) error {
	_, err := r.call(Request{action, name})
	return err
}

func (r remoteFleet) state(name string) (State, error) { return r.call(Request{Name: name}) }

func (r remoteFleet) call(request Request) (state State, err error) {
	err = r.withSocket(func(path string) error {
		client, err := rpc.Dial("unix", path)
		if err != nil {
			return fmt.Errorf("reaching the lab's daemon: %w", err)
		}
		defer client.Close()
		return client.Call("Control.Do", request, &state)
	})
	return state, err
}
