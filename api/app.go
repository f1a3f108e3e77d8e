package api

import (
	"cmp"
	"net"
	"slices"
	"strconv"
)

// MaxClusterApps is the most Apps that one cluster runs.
const MaxClusterApps = 500

// DockerConfigKey is the key that each of an App's imagePullSecrets must have.
const DockerConfigKey = ".dockerconfigjson"

// ReplicaCount returns the number of pods, or the default.
func (s *AppSpec) ReplicaCount() int32 {
	if s.Replicas == nil {
		return 1
	}
	return *s.Replicas
}

// Filled returns the port with its defaults.
func (p Port) Filled() Port {
	return Port{Port: p.Port, Protocol: cmp.Or(p.Protocol, TCP), Scope: cmp.Or(p.Scope, ScopeCluster), Host: p.Host}
}

// Reaches reports whether a port of this scope can be reached from the other scope.
func (s Scope) Reaches(other Scope) bool {
	return slices.Index(scopes, s) >= slices.Index(scopes, other)
}

var scopes = []Scope{ScopePod, ScopeCluster, ScopeSite, ScopePublic}

// Ports returns, in the order declared and with their defaults, the ports that can be reached from a scope.
func (s *AppSpec) Ports(from Scope) []Port {
	var ports []Port
	for _, container := range s.Containers {
		for _, port := range container.Ports {
			if port = port.Filled(); port.Scope.Reaches(from) {
				ports = append(ports, port)
			}
		}
	}
	return ports
}

// SecretKeys returns every use of a Secret. An empty Key stands for all of its keys.
func (s *AppSpec) SecretKeys() []SecretKey {
	var used []SecretKey
	for _, container := range s.Containers {
		for _, from := range container.EnvFrom {
			used = append(used, SecretKey{Name: from.SecretRef.Name})
		}
		for _, variable := range container.Env {
			if variable.ValueFrom != nil {
				used = append(used, variable.ValueFrom.SecretKeyRef)
			}
		}
	}
	for _, volume := range s.Volumes {
		if volume.Secret != nil {
			used = append(used, SecretKey{Name: volume.Secret.SecretName})
		}
	}
	for _, secret := range s.ImagePullSecrets {
		used = append(used, SecretKey{Name: secret.Name, Key: DockerConfigKey})
	}
	return used
}

// NamedPorts returns the ports that have a host name, with their defaults.
func (s *AppSpec) NamedPorts() []Port {
	return slices.DeleteFunc(s.Ports(ScopeSite), func(port Port) bool { return port.Host == "" })
}

// Dialled returns the host name, or else the address, with the port.
func (e AppEndpoint) Dialled() string {
	return net.JoinHostPort(cmp.Or(e.Host, e.Address), strconv.Itoa(int(e.Port)))
}
