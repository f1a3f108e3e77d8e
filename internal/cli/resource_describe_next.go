package cli

import (
	"fmt"
	"io"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster/muster/internal/cli/progress"
	"github.com/muster/muster/internal/diagnosis"
)

// describeNext prints the object's state and the next step. They come last, so that they stay on the screen.
func describeNext(out io.Writer, object *unstructured.Unstructured) error {
	switch object.GetKind() {
	case "Cluster":
		return printDiagnosis(out, object, diagnosis.OfCluster)
	case "ClusterTemplate":
		return printDiagnosis(out, object, diagnosis.OfTemplate)
	case "App":
		return printDiagnosis(out, object, diagnosis.OfApp)
	case "Host":
		return printDiagnosis(out, object, diagnosis.OfHost)
	case "Pool":
		return printDiagnosis(out, object, diagnosis.OfPool)
	}
	return nil
}

func printDiagnosis[T any](out io.Writer, object *unstructured.Unstructured, diagnose func(*T) diagnosis.Diagnosis) error {
	typed := new(T)
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed); err != nil {
		return err
	}
	d := diagnose(typed)
	if d.Cause != "" {
		d.State += ": " + d.Cause
	}
	fmt.Fprintf(out, "State:      %s\n", progress.Clean(d.State))
	if d.Next != "" {
		fmt.Fprintf(out, "Next:       %s\n", progress.Clean(d.Next))
	}
	return nil
}
