package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster/muster/api"
	"github.com/muster/muster/client"
	"github.com/muster/muster/internal/cli/progress"
	"github.com/muster/muster/internal/text"
)

func newRollout(env *environment) *cobra.Command {
	return parent("rollout", "Follow and steer a template's change through its clusters", newRolloutStatus(env),
		newRolloutOrder(env, api.RolloutPause, "paused", "Let no further cluster begin"),
		newRolloutOrder(env, api.RolloutResume, "resumed", "Go on after a pause or a halt"),
		newRolloutOrder(env, api.RolloutUndo, "rolled back", "Go back to the last revision that passed every wave"))
}

func templateName(args []string) (string, error) {
	kind, name := kindAndName(args)
	if kind != "template" && kind != "clustertemplate" || name == "" {
		return "", usagef("name a template, as in template/standard. A cluster's own rollout is in its conditions, which describe shows")
	}
	return name, nil
}

func newRolloutStatus(env *environment) *cobra.Command {
	var (
		watch   bool
		timeout time.Duration
		output  string
	)
	cmd := &cobra.Command{
		Use: "status template/NAME", Short: "Show each cluster's place in the rollout, and follow that to its end", Args: cobra.RangeArgs(1, 2),
		Long: `Show each cluster's wave and state, and for those that wait, what will change and the earliest time at which it can.
Then follow the rollout until it has passed every wave. It fails if the rollout halts or is paused.`,
		Example: "  muster rollout status template/standard\n  muster rollout status template/standard --watch=false",
		RunE: env.withManager(func(ctx context.Context, manager *client.Client, args []string) error {
			name, err := templateName(args)
			if err != nil {
				return err
			}
			if output != "" && output != "json" {
				return usagef("--output must be json")
			}
			schedule, err := manager.Schedule(ctx, name)
			switch {
			case apierrors.IsConflict(err) && watch && output == "":
			case err != nil:
				return err
			case output != "":
				return json.NewEncoder(env.Out).Encode(schedule)
			case !watch:
				return printSchedule(env.Out, schedule)
			default:
				if err := printSteps(env.Out, schedule.Steps); err != nil {
					return err
				}
			}
			return followRollout(ctx, manager, name, timeout, env.Out)
		}),
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", true, "follow the rollout to its end")
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "how long to follow it; 0 means no limit")
	cmd.Flags().StringVarP(&output, "output", "o", "", "json, in place of a table; it is printed once")
	return cmd
}

func newRolloutOrder(env *environment, verb, done, short string) *cobra.Command {
	order, dryRun := api.RolloutOrder{Verb: verb}, ""
	cmd := &cobra.Command{
		Use: verb + " template/NAME", Short: short, Example: "  muster rollout " + verb + " template/standard", Args: cobra.RangeArgs(1, 2),
		RunE: env.withManager(func(ctx context.Context, manager *client.Client, args []string) error {
			name, err := templateName(args)
			if err != nil {
				return err
			}
			if order.DryRun, err = isDryRun(dryRun); err != nil {
				return err
			}
			schedule, err := manager.SteerRollout(ctx, name, order)
			if err != nil {
				return err
			}
			for _, note := range schedule.Notes {
				fmt.Fprintf(env.ErrOut, "Note: %s.\n", note)
			}
			switch {
			case order.DryRun:
				return printSchedule(env.Out, schedule)
			case schedule.Reason == api.ReasonHalted && verb == api.RolloutResume:
				return errors.New(schedule.Message)
			}
			_, err = fmt.Fprintf(env.Out, "clustertemplate.%s/%s %s\n", api.Group, name, done)
			return err
		}),
	}
	addDryRunFlag(cmd, &dryRun, "show the schedule that would follow, and change nothing")
	if verb == api.RolloutResume {
		cmd.Flags().StringSliceVar(&order.Skip, "skip", nil, "clusters, as NAMESPACE/NAME, that this revision neither waits for nor halts on")
		cmd.Example += "\n  muster rollout resume template/standard --skip shop/web"
	}
	return cmd
}

func printSchedule(out io.Writer, schedule api.Schedule) error {
	err := printSteps(out, schedule.Steps)
	fmt.Fprintf(out, "%s: %s\n", schedule.Reason, progress.Clean(schedule.Message))
	return err
}

func printSteps(out io.Writer, steps []api.ScheduleStep) error {
	if len(steps) == 0 {
		return nil
	}
	return printRows(out, "", []string{"WAVE", "CLUSTER", "REVISION", "STATE", "NOT BEFORE", "DETAILS"}, steps, func(step api.ScheduleStep) []string {
		start, details := "", []string{}
		if !step.Start.IsZero() {
			if start = "its turn"; time.Until(step.Start.Time) > 0 {
				start = step.Start.Local().Format("Mon 2006-01-02 15:04 MST")
			}
		}
		if len(step.Changes) > 0 {
			details = append(details, "changes "+text.List(step.Changes))
		}
		if len(step.Versions) > 0 {
			details = append(details, "to "+strings.Join(step.Versions, ", then "))
		}
		if step.Message != "" {
			details = append(details, step.Message)
		}
		return []string{step.Wave, step.Cluster, strconv.FormatInt(step.Revision, 10), step.State, start, strings.Join(details, "; ")}
	})
}

// followRollout says each stage once. It outlasts a manager's restart.
func followRollout(ctx context.Context, manager *client.Client, name string, timeout time.Duration, out io.Writer) error {
	said, began := "", time.Now()
	// An order takes a moment to show in the status, so what would end the wait must last for that.
	for stuckSince := began; ; {
		template, err := manager.ClusterTemplates().Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
			return err
		}
		state, isStuck := "waiting for a manager to look at the change", false
		if rolledOut := meta.FindStatusCondition(template.Status.Conditions, api.ClusterRolledOut); err != nil {
			state = "the manager does not answer"
		} else if status := template.Status; rolledOut != nil && status.ObservedGeneration == template.Generation {
			state = fmt.Sprintf("%d of %d clusters updated; %s", status.Updated, status.Clusters, progress.Clean(rolledOut.Message))
			if rolledOut.Status == metav1.ConditionTrue {
				_, err := fmt.Fprintf(out, "template %s: %s\n", name, state)
				return err
			}
			isStuck = meta.IsStatusConditionTrue(status.Conditions, api.Stalled) || rolledOut.Reason == api.ReasonPaused
		}
		switch {
		case isStuck && time.Since(stuckSince) > 2*time.Second:
			return fmt.Errorf("template %s: %s", name, state)
		case timeout > 0 && time.Since(began) > timeout:
			return fmt.Errorf("timed out after %s: template %s: %s. The manager keeps working on it", timeout, name, state)
		case !isStuck:
			if stuckSince = time.Now(); state != said {
				fmt.Fprintf(out, "template %s: %s\n", name, state)
			}
			said = state
		}
		select {
		case <-time.After(500 * time.Millisecond):
		case <-ctx.Done():
			return errors.New("interrupted; the rollout goes on")
		}
	}
}
