package api

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const (
	maxFlags     = 100
	maxFlagBytes = 4096
	maxFiles     = 32
)

var (
	flagPattern     = regexp.MustCompile(`^[a-z][a-z0-9-]{0,99}$`)
	fileNamePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$`)
	fileMention     = regexp.MustCompile(FilesDir + `/([^\s,:]+)`)
)

func (s *ClusterSpec) validateOptions(spec *field.Path) field.ErrorList {
	errs := validateFiles(spec.Child("files"), s.Files)
	for _, program := range Programs() {
		errs = append(errs, s.validateFlags(spec.Child("extraArgs", string(program)), program, s.ExtraArgs.Of(program))...)
	}
	if len(s.ExtraArgs.KubeProxy) > 0 && s.Network.KubeProxy == ProviderNone {
		errs = append(errs, field.Forbidden(spec.Child("extraArgs", "kubeProxy"), "the cluster runs no kube-proxy, since spec.network.kubeProxy is none; remove these flags"))
	}
	errs = append(errs, validatePulling(spec, s.Registries, s.Proxy, validateOwnSecret)...)
	errs = slices.Concat(errs, s.Storage.Local.validate(spec.Child("storage", "local")), s.Metrics.validate(spec.Child("metrics")), s.Ingress.validate(spec.Child("ingress")))
	errs = append(errs, s.validateNodeOptions(spec.Child("controlPlane"), &s.ControlPlane.NodeOptions)...)
	for i := range s.Workers[:min(len(s.Workers), maxWorkerGroups)] {
		errs = append(errs, s.validateNodeOptions(spec.Child("workers").Index(i), &s.Workers[i].NodeOptions)...)
	}
	return append(errs, refuseNodeOptions(spec.Child("gateways"), &s.Gateways.NodeOptions)...)
}

func validateFiles(at *field.Path, files []File) field.ErrorList {
	if len(files) > maxFiles {
		return field.ErrorList{field.TooMany(at, len(files), maxFiles)}
	}
	var errs field.ErrorList
	for i, file := range files {
		at := at.Index(i)
		if !fileNamePattern.MatchString(file.Name) {
			errs = append(errs, field.Invalid(at.Child("name"), file.Name,
				"must be a plain name such as audit.yaml, of at most 100 letters, digits, dots, dashes and underscores; every file goes in "+FilesDir))
		} else if slices.ContainsFunc(files[:i], func(earlier File) bool { return earlier.Name == file.Name }) {
			errs = append(errs, field.Invalid(at.Child("name"), file.Name, "an earlier file has this name; give each its own"))
		}
		errs = append(errs, validateSpecSecret(at.Child("secret"), file.Secret)...)
		if file.Key != "" {
			errs = append(errs, invalidFor(at.Child("key"), file.Key, validation.IsConfigMapKey(file.Key))...)
		}
		errs = append(errs, validateChoice(at.Child("program"), file.Program, Programs()...)...)
	}
	return errs
}

func (s *ClusterSpec) validateFlags(at *field.Path, program Program, flags map[string]string) field.ErrorList {
	if len(flags) > maxFlags {
		return field.ErrorList{field.TooMany(at, len(flags), maxFlags)}
	}
	var errs field.ErrorList
	for _, name := range slices.Sorted(maps.Keys(flags)) {
		at, value := at.Key(name), flags[name]
		switch why := program.WhyOwned(name); {
		case !flagPattern.MatchString(name):
			errs = append(errs, field.Invalid(at, name, "must be a flag's name in lower case, without the leading dashes, such as feature-gates"))
		case why != "":
			errs = append(errs, field.Forbidden(at, fmt.Sprintf("--%s cannot be set: %s. Remove it", name, why)))
		case len(value) > maxFlagBytes:
			errs = append(errs, field.TooLong(at, "", maxFlagBytes))
		case strings.ContainsRune(value, 0):
			errs = append(errs, field.Invalid(at, value, "a flag cannot hold a zero byte"))
		case name == "audit-log-path" && value != "-" && (path.Dir(value) != AuditLogDir || !fileNamePattern.MatchString(path.Base(value))):
			errs = append(errs, field.Invalid(at, value, "must be a file in "+AuditLogDir+", which goes with the wipe, or - for the program's own log"))
		default:
			errs = append(errs, s.validateMentions(at, program, value)...)
		}
	}
	return errs
}

// validateMentions refuses a flag that names a file which its program would not find.
func (s *ClusterSpec) validateMentions(at *field.Path, program Program, value string) field.ErrorList {
	for _, mention := range fileMention.FindAllStringSubmatch(value, -1) {
		if !slices.ContainsFunc(s.Files, func(file File) bool { return file.Name == mention[1] && file.Reader() == program }) {
			return field.ErrorList{field.Invalid(at, value, fmt.Sprintf(
				"spec.files has no such file for this program; add {name: %s, secret: NAME, program: %s}", mention[1], program))}
		}
	}
	return nil
}
