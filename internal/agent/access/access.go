// Package access reads the kubeconfigs with which the agent's own process reaches its cluster.
package access

import (
	"os"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Load trusts the authority as its file is now. The agent outlives clusters, and each has its authority at the same path,
// by which client-go would hand out the last cluster's transport for up to five minutes.
func Load(kubeconfig string) (*rest.Config, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	config.CAData, err = os.ReadFile(config.CAFile)
	config.CAFile = ""
	return config, err
}
