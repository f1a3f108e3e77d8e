// Package api holds Muster's resource types, group muster.dev/v1, and their validation.
//
// +kubebuilder:object:generate=true
package api

import (
	"embed"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

//go:generate go run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object paths=.

// Group is the API group of every Muster resource.
const Group = "muster.dev"

// GroupVersion is the one served version.
var GroupVersion = schema.GroupVersion{Group: Group, Version: "v1"}

// TypeSources holds the type declarations. Their comments are what `kubectl explain` prints.
//
//go:embed *_types.go
var TypeSources embed.FS

// AddToScheme registers Muster's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&Host{}, &HostList{},
		&Cluster{}, &ClusterList{},
		&ClusterTemplate{}, &ClusterTemplateList{},
		&Release{}, &ReleaseList{},
		&Image{}, &ImageList{},
		&Pool{}, &PoolList{},
		&App{}, &AppList{},
		&Tenant{}, &TenantList{},
		&Member{}, &MemberList{},
		&SiteConfig{}, &SiteConfigList{},
		&Snapshot{}, &SnapshotList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
