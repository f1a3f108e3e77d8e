package plan

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/manager/store"
	"github.com/muster/muster/internal/protocol"
)

// maxOptionBytes bounds one tier's options as JSON, which must fit in a commit of every store.
const maxOptionBytes = 128 << 10

var programsOfTier = map[protocol.Tier][]api.Program{
	protocol.TierAPI:         {api.ProgramEtcd, api.ProgramAPIServer},
	protocol.TierControllers: {api.ProgramControllerManager, api.ProgramScheduler},
	protocol.TierNode:        {api.ProgramKubelet, api.ProgramKubeProxy},
}

// OptionsOf returns the options that a tier should have on the hosts of a group. Its error is the cluster's blocker.
// They do not depend on the cluster's hosts, and hold no Secret that the group's programs have no use for.
func OptionsOf(view store.View, cluster *api.Cluster, tier protocol.Tier, group string) (protocol.Options, error) {
	var options protocol.Options
	if group == api.GatewaysGroup || tier != protocol.TierNode && group != api.ControlPlaneGroup {
		return options, nil
	}
	var err error
	for _, program := range programsOfTier[tier] {
		if flags := cluster.InEffect().ExtraArgs.Of(program); len(flags) > 0 {
			put(&options.Args, program, maps.Clone(flags))
		}
		err = cmp.Or(err, addFiles(view, cluster, program, &options))
	}
	if tier == protocol.TierNode {
		addKubelet(cluster, group, &options)
		err = cmp.Or(err, addRegistries(view, cluster, &options))
	}
	if err == nil && tier != protocol.TierControllers {
		options.Proxy, err = proxyOf(view, cluster)
	}
	if err != nil || reflect.ValueOf(options).IsZero() {
		return protocol.Options{}, err
	}
	if encoded, _ := json.Marshal(options); len(encoded) > maxOptionBytes {
		return protocol.Options{}, fmt.Errorf("the flags, files and CAs for %s and %s take %d KiB, with files in base64, and the limit is %d. Make them smaller",
			programsOfTier[tier][0], programsOfTier[tier][1], len(encoded)>>10+1, maxOptionBytes>>10)
	}
	return options, nil
}

func addFiles(view store.View, cluster *api.Cluster, program api.Program, options *protocol.Options) error {
	var files map[string][]byte
	for i, file := range cluster.InEffect().Files {
		if file.Reader() != program {
			continue
		}
		use := secretUse{field: fmt.Sprintf("spec.files[%d]", i), namespace: cluster.Namespace, name: file.Secret}
		content, err := use.read(view, cmp.Or(file.Key, file.Name))
		if err != nil {
			return err
		}
		put(&files, file.Name, content)
		put(&options.Files, program, files)
	}
	return nil
}

func addKubelet(cluster *api.Cluster, name string, options *protocol.Options) {
	for _, group := range cluster.InEffect().Groups() {
		if group.Name != name {
			continue
		}
		kubelet := group.Kubelet
		kubelet.Config, options.RuntimeHandlers = canonical(kubelet.Config), append(options.RuntimeHandlers, group.RuntimeHandlers...)
		flags := options.Args[api.ProgramKubelet]
		for flag, value := range kubelet.ExtraArgs {
			put(&flags, flag, value)
			put(&options.Args, api.ProgramKubelet, flags)
		}
		// An empty map is not the zero value, and writing one down must restart nothing.
		kubelet.ExtraArgs = nil
		if encoded, _ := json.Marshal(kubelet); string(encoded) != "{}" {
			options.Kubelet = kubelet
		}
	}
}

// canonical orders a mapping's keys, so that writing it in another way restarts nothing. It is nil for an empty one.
func canonical(mapping *runtime.RawExtension) *runtime.RawExtension {
	var decoded map[string]any
	if mapping == nil || utiljson.Unmarshal(mapping.Raw, &decoded) != nil || len(decoded) == 0 {
		return nil
	}
	encoded, _ := json.Marshal(decoded)
	return &runtime.RawExtension{Raw: encoded}
}

// put makes a map only when it gets an entry.
func put[K comparable, V any](into *map[K]V, key K, value V) {
	if *into == nil {
		*into = map[K]V{}
	}
	(*into)[key] = value
}
