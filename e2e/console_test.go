package e2e

import (
	"bufio"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/chromedp/chromedp"

	"github.com/muster/muster/internal/testenv"
)

// showsInConsole reads the page that the binary serves, and runs a command that it shows.
func (c *demoCluster) showsInConsole() {
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	console := c.command(ctx, musterPath, "console", "--no-browser")
	stdout, err := console.StdoutPipe()
	c.ok(err)
	c.ok(console.Start())
	defer func() {
		cancel()
		_ = console.Wait()
	}()
	address, err := bufio.NewReader(stdout).ReadString('\n')
	c.ok(err)

	program, stopProgram := chromedp.NewExecAllocator(ctx, slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(testenv.Tool(c.t, "chromium")), chromedp.DisableGPU, chromedp.NoSandbox, chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	})...)
	defer stopProgram()
	tab, closeTab := chromedp.NewContext(program)
	defer closeTab()
	c.ok(chromedp.Do(tab, chromedp.Navigate(strings.TrimSpace(address))))

	shows := func(fragment, selector string, texts ...string) (shown string) {
		script := fmt.Sprintf(`(location.hash = %q, document.querySelector(%q)?.textContent ?? "")`, fragment, selector)
		eventually(c.t, "the console shows "+selector, func() (err error) {
			shown, err = chromedp.Run(tab, chromedp.Evaluate[string](script))
			if i := slices.IndexFunc(texts, func(text string) bool { return !strings.Contains(shown, text) }); err == nil && i >= 0 {
				return fmt.Errorf("%q is not in %q", texts[i], shown)
			}
			return err
		})
		return shown
	}
	shows("/", "#live", "Live")
	shows("/", `[aria-label="Clusters"]`, "demo", "5 of 5 ready")
	shows("/", `[aria-label="Managers"]`, "m1", "leader")
	shows("/", `[aria-label="Needs attention"]`, "NoDestination")
	shows("/", `[aria-label="Backups"] [data-key="default/demo"] time`, " ")
	shows("cluster=default/demo", `[aria-label="Nodes"]`, slices.Concat(c.planes, c.workers)...)
	command := shows("host="+c.workers[0], "dialog .note:last-child code", "muster describe")
	c.says(c.muster(strings.Fields(command)[1:]...), "default/demo")
}
