package e2e

import (
	"context"
	"os"
	"regexp"
	"strings"
	"time"
)

// runbookPatience bounds a command that goes through a cluster host by host.
const runbookPatience = 15 * time.Minute

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// runbook runs one block of commands from under a heading of docs/tasks/runbooks.md, and returns all that they printed.
func (c *longLived) runbook(heading string, block int) string {
	c.t.Helper()
	page, err := os.ReadFile("../docs/tasks/runbooks.md")
	c.ok(err)
	_, section, _ := strings.Cut(string(page), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	blocks := shellBlock.FindAllStringSubmatch(section, -1)
	if block >= len(blocks) {
		c.t.Fatalf("the runbook %q has %d blocks of commands", heading, len(blocks))
	}
	c.t.Log(time.Now().Format(time.TimeOnly), heading)
	var printed []byte
	for line := range strings.Lines(blocks[block][1]) {
		ctx, cancel := context.WithTimeout(c.t.Context(), runbookPatience)
		cmd := c.command(ctx, musterPath, strings.Fields(line)[1:]...)
		cmd.Dir = c.dir
		output, err := cmd.CombinedOutput()
		cancel()
		if printed = append(printed, output...); err != nil {
			c.t.Fatalf("%s%v\n%s", line, err, output)
		}
	}
	return string(printed)
}
