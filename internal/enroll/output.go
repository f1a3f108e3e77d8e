package enroll

import (
	"bytes"
	"errors"
	"io"
	"os/exec"
	"strings"

	"github.com/muster/muster/internal/text"
)

func output(cmd *exec.Cmd) (string, error) {
	return capture(func(stdout, stderr io.Writer) error {
		cmd.Stdout, cmd.Stderr = stdout, stderr
		return cmd.Run()
	})
}

// capture returns what a command printed. If it fails, its own words are the error.
func capture(run func(stdout, stderr io.Writer) error) (string, error) {
	var stdout, stderr boundedBuffer
	err := run(&stdout, &stderr)
	if complaint := printable(stderr.text.String()); err != nil && complaint != "" {
		err = errors.New(strings.TrimPrefix(complaint, "error: "))
	}
	return printable(stdout.text.String()), err
}

// printable keeps another machine's output from steering this one's terminal.
func printable(output string) string { return text.Escape(strings.TrimSpace(output)) }

type boundedBuffer struct{ text bytes.Buffer }

func (b *boundedBuffer) Write(data []byte) (int, error) {
	const limit = 16 << 10
	b.text.Write(data[:min(len(data), limit-b.text.Len())])
	return len(data), nil
}
