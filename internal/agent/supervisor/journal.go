package supervisor

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/muster/muster/internal/durable"
)

// A tag is the field that marks a program's lines in the journal. Its file goes with the wipe, so that no cluster is shown
// the lines of the one before.
const tagSuffix = ".journal"

var validTag = regexp.MustCompile(`^MUSTER_LOG=[A-Z0-9]+$`)

func (s *services) tagPath(name string) string {
	return filepath.Join(string(s.logFiles), name+tagSuffix)
}

// tag makes one if there is none. A full disk then costs the program its log, and not its start.
func (s *services) tag(name string) string {
	if tag, _ := os.ReadFile(s.tagPath(name)); validTag.Match(tag) {
		return string(tag)
	}
	tag := "MUSTER_LOG=" + rand.Text()
	_ = durable.Write(s.tagPath(name), []byte(tag), 0o600)
	return tag
}

func (s *services) tail(name string, lines int) ([]byte, error) {
	tag, _ := os.ReadFile(s.tagPath(name))
	if !validTag.Match(tag) {
		return s.logFiles.tail(name, lines)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	// The newest line comes first, so that no more is read than can be sent.
	cmd := exec.CommandContext(ctx, "journalctl", "--quiet", "--reverse", "--all", "--output", "cat", "--lines", strconv.Itoa(max(lines, 0)), string(tag))
	output, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("reading the journal: %w", err)
	}
	newestFirst, err := io.ReadAll(io.LimitReader(output, maxTailBytes))
	cancel()
	_ = cmd.Wait()
	found := slices.Collect(bytes.Lines(newestFirst[:bytes.LastIndexByte(newestFirst, '\n')+1]))
	slices.Reverse(found)
	return bytes.Join(found, nil), err
}
