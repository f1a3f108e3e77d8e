package console

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/muster/muster/internal/testenv"
)

var screenshots = flag.String("screenshots", "", "a directory for pictures of what the tests see")

const patience = 90 * time.Second

func TestMain(m *testing.M) { testenv.Main(m) }

// serve runs a console until the test ends, or until stop is called.
func serve(t testing.TB, config Config) (console *Console, stop func()) {
	console, err := Listen(config)
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := console.Serve(ctx); err != nil {
			t.Error(err)
		}
	}()
	stop = func() {
		cancel()
		<-done
	}
	t.Cleanup(stop)
	return console, stop
}

// browser is one tab of Chromium.
type browser struct {
	t   testing.TB
	ctx context.Context
}

func newBrowser(t testing.TB) browser {
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(testenv.Tool(t, "chromium")), chromedp.DisableGPU, chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	})
	ctx, stopProgram := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stopProgram)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	b := browser{t, ctx}
	b.do(chromedp.EmulateViewport(1440, 900))
	return b
}

// run is a subtest in the same tab.
func (b browser) run(name string, test func(browser)) {
	b.t.(*testing.T).Run(name, func(t *testing.T) { test(browser{t, b.ctx}) })
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// visit returns once the page is live.
func (b browser) visit(url string) {
	b.t.Helper()
	b.do(chromedp.Navigate(url))
	b.shows("#live", "Live")
}

func (b browser) press(keys ...string) {
	b.t.Helper()
	for _, key := range strings.Join(keys, "") {
		// chromedp.KeyEvent types a character even if the page has taken the key for itself, which no keyboard does.
		events := kb.Encode(key)
		down, up := events[0], events[len(events)-1]
		down.Text = events[1].Text
		for _, event := range []*input.DispatchKeyEventParams{down, up} {
			if _, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, *event); err != nil {
				b.t.Fatal(err)
			}
		}
	}
}

// value returns a JavaScript expression's value as text.
func (b browser) value(expression string) string {
	b.t.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("(async () => String(await ("+expression+")))()", chromedp.EvalAwaitPromise))
	if err != nil {
		b.t.Fatalf("%s: %v", expression, err)
	}
	return text
}

func (b browser) await(expression, what string, met func(string) bool) {
	b.t.Helper()
	holds := func(context.Context) (bool, error) { return met(b.value(expression)), nil }
	if wait.PollUntilContextTimeout(b.t.Context(), 30*time.Millisecond, patience, true, holds) != nil {
		b.t.Fatalf("want %s from %s, got %q", what, expression, b.value(expression))
	}
}

func (b browser) becomes(expression, want string) {
	b.t.Helper()
	b.await(expression, want, func(got string) bool { return got == want })
}

// shows waits until the first element of a selector has all these texts.
func (b browser) shows(selector string, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.await(fmt.Sprintf("document.querySelector(%q)?.textContent", selector), text, func(got string) bool { return strings.Contains(got, text) })
	}
}

func (b browser) counts(selector string, want int) {
	b.t.Helper()
	b.becomes(fmt.Sprintf("document.querySelectorAll(%q).length", selector), fmt.Sprint(want))
}

// lacks is for a page that has already been seen to reach the state in question.
func (b browser) lacks(selector, text string) {
	b.t.Helper()
	if got := b.value(fmt.Sprintf("document.querySelector(%q).textContent", selector)); strings.Contains(got, text) {
		b.t.Errorf("%s has %q: %s", selector, text, got)
	}
}

func (b browser) click(selector string) {
	b.t.Helper()
	b.becomes(fmt.Sprintf("document.querySelector(%q) !== null", selector), "true")
	b.value(fmt.Sprintf("document.querySelector(%q).click()", selector))
}

func (b browser) goTo(fragment string) { b.value(fmt.Sprintf("location.hash = %q", fragment)) }

// resize lasts until the test ends.
func (b browser) resize(width, height int64) {
	b.do(chromedp.EmulateViewport(width, height))
	b.t.Cleanup(func() { b.do(chromedp.EmulateViewport(1440, 900)) })
}

func (b browser) focusIsOn(host string) {
	b.t.Helper()
	b.becomes("document.activeElement.dataset.host", host)
}

func (b browser) screenshot(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
	if err == nil {
		err = os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644)
	}
	if err != nil {
		b.t.Fatal(err)
	}
}
