package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/openapi3"
	"k8s.io/kubectl/pkg/cmd/apply"
	"k8s.io/kubectl/pkg/cmd/diff"
	"k8s.io/kubectl/pkg/scheme"
	"k8s.io/utils/exec"
)

func newDiff(env *environment) *cobra.Command {
	model := diff.InfoObject{Encoder: scheme.DefaultJSONEncoder(), Force: true, FieldManager: apply.FieldManagerClientSideApply, IOStreams: env.IOStreams}
	cmd := &cobra.Command{
		Use: "diff -f FILE", Short: "Show what applying files would change", Args: cobra.NoArgs,
		Long: `Show what applying files would change, as the manager works it out. Secrets' values are masked.
It runs diff, or the program that KUBECTL_EXTERNAL_DIFF names. The exit status is 0 without a difference, 1 with one, and 2 on an error.`,
		Example: "  muster diff -f site/",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !cmd.Flags().Changed("filename") {
				return usagef("name the input with -f")
			}
			if model.ServerSideApply {
				model.FieldManager = "kubectl"
			}
			err := showDifferences(cmd, env, model)
			if exit, ran := errors.AsType[exec.ExitError](err); ran && exit.ExitStatus() == 1 {
				return exitStatus(1)
			} else if err != nil {
				fmt.Fprintf(env.ErrOut, "error: %v\n", err)
				return exitStatus(2)
			}
			return nil
		},
	}
	cmd.Flags().StringSliceP("filename", "f", nil, "files, directories, or - for standard input")
	cmd.Flags().BoolP("recursive", "R", false, "also read the directories in a directory")
	cmd.Flags().BoolVar(&model.ServerSideApply, "server-side", false, "show what apply --server-side would change")
	return cmd
}

func showDifferences(cmd *cobra.Command, env *environment, model diff.InfoObject) error {
	if err := env.findConfig(); err != nil {
		return err
	}
	clients := newFactory(env)
	namespace, enforced, err := clients.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return err
	}
	mapper, err := clients.ToRESTMapper()
	if err != nil {
		return err
	}
	schemas, err := clients.OpenAPIV3Client()
	if err != nil {
		return err
	}
	model.OpenAPIGetter, model.OpenAPIV3Root = clients, newParsedOnce(openapi3.NewRoot(schemas))
	objects, err := loadObjects(cmd, env, clients.NewBuilder(), mapper, namespace, enforced)
	if err != nil {
		return err
	}
	differ, err := diff.NewDiffer("LIVE", "MERGED")
	if err != nil {
		return err
	}
	defer differ.TearDown()
	for _, info := range objects {
		if err := addDifference(differ, model, info); err != nil {
			return err
		}
	}
	return differ.Run(&diff.DiffProgram{Exec: exec.New(), IOStreams: env.IOStreams})
}

func addDifference(differ *diff.Differ, object diff.InfoObject, info *resource.Info) error {
	object.LocalObj, object.Info = info.Object.DeepCopyObject(), info
	if err := info.Get(); apierrors.IsNotFound(err) {
		info.Object = nil
	} else if err != nil {
		return err
	}
	return differ.Diff(declaredOnly{object}, diff.Printer{}, false, false)
}

// declaredOnly leaves out what moves by itself between two reads, and kubectl's copy of the last input, which holds a Secret's values unmasked.
type declaredOnly struct{ diff.InfoObject }

func (d declaredOnly) Live() runtime.Object { return withoutNoise(d.InfoObject.Live()) }

func (d declaredOnly) Merged() (runtime.Object, error) {
	merged, err := d.InfoObject.Merged()
	return withoutNoise(merged), err
}

func withoutNoise(object runtime.Object) runtime.Object {
	whole, is := object.(*unstructured.Unstructured)
	if !is || whole == nil {
		return object
	}
	shown := whole.DeepCopy()
	unstructured.RemoveNestedField(shown.Object, "metadata", "annotations", corev1.LastAppliedConfigAnnotation)
	if len(shown.GetAnnotations()) == 0 {
		shown.SetAnnotations(nil)
	}
	shown.SetResourceVersion("")
	delete(shown.Object, "status")
	if inEffect, has, _ := unstructured.NestedMap(whole.Object, "status", "effectiveSpec"); has {
		_ = unstructured.SetNestedMap(shown.Object, inEffect, "status", "effectiveSpec") // There is no status to be in the way.
	}
	return shown
}
