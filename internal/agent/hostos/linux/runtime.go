//go:build linux

package linux

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/muster/muster/internal/agent/hostos"
	"github.com/muster/muster/internal/kubeconf"
	"github.com/muster/muster/internal/protocol"
)

// StepOf implements hostos.OS. It asks the programs, since a host's own are in no Release.
func (h *Host) StepOf(ctx context.Context, node *protocol.Node, program string) (*hostos.Step, error) {
	from, to := h.Executable(program), h.hostProgram(program)
	for _, file := range node.Release.Files {
		if file.Name == program {
			to, _ = h.files.Path(file.Digest)
		}
	}
	if from == "" || to == "" || from == to {
		return nil, nil
	}
	var step hostos.Step
	var err error
	if step.To, err = versionOf(ctx, to); err != nil {
		return nil, fmt.Errorf("the %s of Release %s does not run on this host: %w. Use a Release with a static build", program, node.Release.Version, err)
	}
	// A file that is damaged or gone must not keep its successor out. One that is only slow is asked again.
	if step.From, err = versionOf(ctx, from); errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
		return nil, err
	}
	return &step, nil
}

var versionPattern = regexp.MustCompile(`\d+\.\d+\.\d+`)

func versionOf(ctx context.Context, program string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	output, err := exec.CommandContext(ctx, program, "--version").Output()
	if err != nil {
		return "", fmt.Errorf("%s --version: %w", program, errors.Join(err, ctx.Err()))
	}
	if version := versionPattern.Find(output); version != nil {
		return "v" + string(version), nil
	}
	return "", fmt.Errorf("%s --version names no version", program)
}

// longestGrace leaves time for the rest of a host's update within a rollout's default timeout.
const longestGrace = 5 * time.Minute

// RemovePods implements hostos.OS.
func (h *Host) RemovePods(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, longestGrace+time.Minute)
	defer cancel()
	connection, err := grpc.NewClient("unix://"+kubeconf.ContainerdSocket, grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(16<<20)))
	if err != nil {
		return err
	}
	defer func() { _ = connection.Close() }()
	runtime := cri.NewRuntimeServiceClient(connection)
	containers, err := runtime.ListContainers(ctx, &cri.ListContainersRequest{})
	if err != nil {
		return err
	}
	var work errgroup.Group
	for _, container := range containers.Containers {
		grace, _ := strconv.ParseInt(container.Annotations["io.kubernetes.pod.terminationGracePeriod"], 10, 64)
		work.Go(func() error {
			_, err := runtime.StopContainer(ctx, &cri.StopContainerRequest{ContainerId: container.Id, Timeout: min(max(grace, 2), int64(longestGrace.Seconds()))})
			return err
		})
	}
	stopping := work.Wait()
	pods, err := runtime.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{})
	if err != nil {
		return errors.Join(stopping, err)
	}
	work.SetLimit(8)
	for _, pod := range pods.Items {
		work.Go(func() error {
			if _, err := runtime.StopPodSandbox(ctx, &cri.StopPodSandboxRequest{PodSandboxId: pod.Id}); err != nil {
				return err
			}
			_, err := runtime.RemovePodSandbox(ctx, &cri.RemovePodSandboxRequest{PodSandboxId: pod.Id})
			return err
		})
	}
	return work.Wait()
}
