package jump

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/muster/muster/internal/protocol"
)

// listTimeout is short because the list can do without a manager.
const listTimeout = 5 * time.Second

// The exit statuses, as in Muster's own commands.
const (
	exitDone uint32 = iota
	exitFailed
	exitUsage
)

const usage = `This is the jump host of %s. It has no shell.

  ssh JUMP host list            list the cluster's hosts
  ssh JUMP host reboot NAME     cut one's power and switch it on again; with --force, even if etcd loses its quorum
  ssh -J JUMP USER@NAME         log in to one
`

// session runs one command. Terminals, variables, subsystems and agent forwarding are all refused.
func (l *login) session(ctx context.Context, request ssh.NewChannel) {
	channel, requests, err := request.Accept()
	if err != nil {
		return
	}
	defer channel.Close()
	idle := time.AfterFunc(l.limits.patience, func() { _ = channel.Close() })
	defer idle.Stop()
	for request := range requests {
		var exec struct{ Command string }
		runs := request.Type == "shell" || request.Type == "exec" && ssh.Unmarshal(request.Payload, &exec) == nil
		_ = request.Reply(runs, nil)
		if runs {
			idle.Stop()
			l.tasks.Go(func() { ssh.DiscardRequests(requests) })
			status := l.run(ctx, strings.Fields(exec.Command), channel, channel.Stderr())
			_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(struct{ Status uint32 }{status}))
			return
		}
	}
}

func (l *login) run(ctx context.Context, words []string, stdout, stderr io.Writer) uint32 {
	unforced := slices.DeleteFunc(slices.Clone(words), func(word string) bool { return word == "--force" })
	switch {
	case len(words) == 2 && words[0] == "host" && words[1] == "list":
		l.list(ctx, stdout, stderr)
		return exitDone
	case len(unforced) == 3 && unforced[0] == "host" && unforced[1] == "reboot":
		return l.reboot(ctx, strings.ToLower(unforced[2]), len(unforced) < len(words), stdout, stderr)
	}
	fmt.Fprintf(stderr, usage, l.current.Load().Cluster)
	return exitUsage
}

func (l *login) list(ctx context.Context, stdout, stderr io.Writer) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	hosts, err := l.manager.Hosts(ctx)
	if err != nil {
		l.log.Warn("cannot list the hosts at a manager", "cause", err)
		fmt.Fprintln(stderr, "No manager answers, so this list has no states and no standbys.")
		hosts = l.current.Load().Hosts
	}
	table := tabwriter.NewWriter(stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "NAME\tGROUP\tADDRESS\tSTATE\tPOWER")
	for _, host := range hosts {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", host.Name, host.Group, host.Address, cmp.Or(host.State, "-"), cmp.Or(host.Power, "-"))
	}
	_ = table.Flush()
}

func (l *login) reboot(ctx context.Context, host string, force bool, stdout, stderr io.Writer) uint32 {
	result, err := l.manager.Reboot(ctx, protocol.Reboot{Host: host, Key: l.key, Force: force})
	switch {
	case err != nil:
		fmt.Fprintln(stderr, "error:", err)
		return exitFailed
	case result.Pending:
		fmt.Fprintf(stderr, "error: the reboot of %s is ordered, and is not confirmed yet; watch `host list`\n", host)
		return exitFailed
	}
	l.log.Info("rebooted a host", "host", host)
	fmt.Fprintln(stdout, host, "rebooted")
	return exitDone
}
