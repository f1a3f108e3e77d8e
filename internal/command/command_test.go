package command

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"
)

func TestAFailureQuotesTheComplaintOnOneLine(t *testing.T) {
	for script, want := range map[string]string{
		`echo half; printf 'no\n  room\033' >&2; exit 3`: ": exit status 3: no room",
		`echo half; exit 3`: ": exit status 3: half",
	} {
		printed, err := Options{Input: strings.NewReader(script)}.Output(t.Context(), "sh", "-s")
		exit, exited := errors.AsType[*exec.ExitError](err)
		if printed != "half\n" || !exited || exit.ExitCode() != 3 || !strings.HasPrefix(err.Error(), "sh -s"+want) || strings.ContainsAny(err.Error(), "\n\x1b") {
			t.Errorf("%s: got %q and %q", script, printed, err)
		}
	}
}

func TestAProgramThatHangsHasRefusedNothing(t *testing.T) {
	_, err := Options{Timeout: time.Millisecond}.Output(t.Context(), "sleep", "600")
	if _, exited := errors.AsType[*exec.ExitError](err); exited || fmt.Sprint(err) != "sleep did not answer in time" {
		t.Errorf("got %v", err)
	}
}
