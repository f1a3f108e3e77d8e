package trust

import (
	"os"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// LoadKubeconfig reads a kubeconfig for the agent's own use, with the CA as its file is now. client-go caches transports by
// the CA's path, which is the same for every cluster, and so would trust the last cluster's for up to five minutes.
func LoadKubeconfig(kubeconfig string) (*rest.Config, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	config.CAData, err = os.ReadFile(config.CAFile)
	config.CAFile = ""
	return config, err
}
