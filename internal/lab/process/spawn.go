package process

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
)

// Path is the PATH of everything in a lab.
const Path = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

const ready = "ready"

// Child is a program to start in a session of its own.
type Child struct {
	Command []string
	// Variables are NAME=VALUE. PATH is the only other one.
	Variables []string
	// Namespaces are the CLONE_NEW flags of those that it gets.
	Namespaces uintptr
	// Record is the file for Find, and Log takes its output.
	Record, Log string
}

// Start starts the child and records it.
func (c Child) Start() (Process, error) { return c.start(nil, nil) }

func (c Child) start(stdin io.Reader, extra []*os.File) (Process, error) {
	log, err := os.OpenFile(c.Log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return Process{}, err
	}
	defer log.Close()
	cmd := exec.Command(c.Command[0], c.Command[1:]...)
	cmd.Dir, cmd.Env = "/", append([]string{"PATH=" + Path}, c.Variables...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = stdin, log, log, extra
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Cloneflags: c.Namespaces}
	if err := cmd.Start(); err != nil {
		return Process{}, err
	}
	process, err := Record(c.Record, cmd.Process.Pid)
	if err != nil {
		_ = cmd.Process.Kill()
	}
	go func() { _ = cmd.Wait() }()
	return process, err
}

// Launch starts a child that calls Accept, prepares its surroundings, gives it its orders and waits for its answer.
// The child ends unless it gets orders, so a launcher that dies leaves no process that is not on record.
func Launch[Orders any](child Child, orders Orders, prepare func(Process) error) error {
	ordersOut, ordersIn, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ordersIn.Close()
	answerOut, answerIn, err := os.Pipe()
	if err != nil {
		return errors.Join(err, ordersOut.Close())
	}
	defer answerOut.Close()
	process, err := child.start(ordersOut, []*os.File{answerIn})
	if err = errors.Join(err, ordersOut.Close(), answerIn.Close()); err != nil {
		return err
	}
	if err := prepare(process); err != nil {
		return err
	}
	_ = json.NewEncoder(ordersIn).Encode(orders) // a child that has died shows in its answer
	switch answer, _ := io.ReadAll(answerOut); string(answer) {
	case ready:
		return nil
	case "":
		return fmt.Errorf("its process ended without a word; see %s", child.Log)
	default:
		return errors.New(string(answer))
	}
}

// Accept waits, in a launched child, for its orders.
func Accept[Orders any]() (orders Orders, err error) {
	if err := json.NewDecoder(os.Stdin).Decode(&orders); err != nil {
		return orders, fmt.Errorf("only `muster lab up` starts this command: %w", err)
	}
	return orders, nil
}

// Answer tells the launcher that the child is ready, or why not, and returns its argument. Call it once.
func Answer(failure error) error {
	pipe := os.NewFile(3, "answer")
	defer pipe.Close()
	if failure != nil {
		_, _ = pipe.WriteString(failure.Error())
	} else {
		_, _ = pipe.WriteString(ready)
	}
	return failure
}
