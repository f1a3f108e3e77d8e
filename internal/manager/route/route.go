// Package route adapts functions to the manager's routes that are not resources.
// They take and return JSON, and fail with a Kubernetes Status, so that one client library reads every error.
package route

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const maxBodyBytes = 1 << 20

// None is the input or the output of a route that has none.
type None struct{}

// JSON serves a function. An empty body is the zero In.
func JSON[In, Out any](serve func(*http.Request, In) (Out, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var in In
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBodyBytes)).Decode(&in); err != nil && !errors.Is(err, io.EOF) {
			Fail(w, Errorf(http.StatusBadRequest, "the request is not the JSON that %s takes, of at most 1 MiB: %v", r.URL.Path, err))
			return
		}
		out, err := serve(r, in)
		if err != nil {
			Fail(w, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(out)
	})
}

var reasons = map[int]metav1.StatusReason{
	http.StatusBadRequest:            metav1.StatusReasonBadRequest,
	http.StatusUnauthorized:          metav1.StatusReasonUnauthorized,
	http.StatusForbidden:             metav1.StatusReasonForbidden,
	http.StatusNotFound:              metav1.StatusReasonNotFound,
	http.StatusConflict:              metav1.StatusReasonConflict,
	http.StatusRequestEntityTooLarge: metav1.StatusReasonRequestEntityTooLarge,
	http.StatusTooManyRequests:       metav1.StatusReasonTooManyRequests,
	http.StatusServiceUnavailable:    metav1.StatusReasonServiceUnavailable,
}

// Errorf returns an error that Fail serves with this status code.
func Errorf(code int, format string, args ...any) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: int32(code), Reason: reasons[code], Message: fmt.Sprintf(format, args...),
	}}
}

// Fail serves an error. One that has no status code of its own is the manager's trouble, and worth a retry.
func Fail(w http.ResponseWriter, err error) {
	known, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		Fail(w, Errorf(http.StatusServiceUnavailable, "%v", err))
		return
	}
	status := known.Status()
	status.Kind, status.APIVersion = "Status", "v1"
	w.Header().Set("Content-Type", "application/json")
	// Without this header client-go does not try again.
	if status.Details != nil && status.Details.RetryAfterSeconds > 0 {
		w.Header().Set("Retry-After", fmt.Sprint(status.Details.RetryAfterSeconds))
	} else if status.Code == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status)
}
