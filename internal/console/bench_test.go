package console

import (
	"fmt"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/performance"
	"github.com/chromedp/chromedp"
)

// BenchmarkPage reports the processor time of the page's thread from a change until it is painted, with 10,000 hosts.
func BenchmarkPage(b *testing.B) {
	tab := newBrowser(b)
	tab.open(newSiteOf(250, 40, 120))
	if _, err := chromedp.Call(tab.ctx, performance.Enable, performance.EnableParams{TimeDomain: "threadTicks"}); err != nil {
		b.Fatal(err)
	}
	for _, step := range []struct{ name, script string }{
		{"100 hosts change", `site.hosts.apply(Object.fromEntries(site.hosts.all().filter((_, i) => i % 100 === round % 100).map((host) =>
			[host.name, {...host, state: host.state === "working" ? "active" : "working"}])))`},
		{"filter on or off", `history.replaceState(null, "", round % 2 ? "#" : "#filter=rack=r1")`},
	} {
		b.Run(step.name, func(b *testing.B) {
			page := browser{b, tab.ctx}
			before := page.secondsSpent()
			for round := 0; b.Loop(); round++ {
				page.value(fmt.Sprintf(`import("./site.js").then(({site}, round = %d) => new Promise((painted) => {
					%s;
					dispatchEvent(new Event("hashchange"));
					requestAnimationFrame(() => requestAnimationFrame(painted));
				}))`, round, step.script))
			}
			after := page.secondsSpent()
			for _, part := range []string{"Task", "Script", "RecalcStyle", "Layout"} {
				b.ReportMetric(1000*(after[part+"Duration"]-before[part+"Duration"])/float64(b.N), part+"-ms/op")
			}
		})
	}
}

func (b browser) secondsSpent() map[string]float64 {
	result, err := chromedp.Call(b.ctx, performance.GetMetrics, cdp.Empty{})
	if err != nil {
		b.t.Fatal(err)
	}
	spent := map[string]float64{}
	for _, metric := range result.Metrics {
		spent[metric.Name] = metric.Value
	}
	return spent
}
