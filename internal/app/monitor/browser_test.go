package monitor

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/tailrace-io/tailrace/internal/test/servers"
)

var screenshots = flag.String("screenshots", "", "save pictures of the page in this `folder`")

// tab is a browser's tab, whose methods fail the test.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T) context.Context {
	path, flags := servers.Chromium(t)
	opts := []chromedp.ExecAllocatorOption{chromedp.ExecPath(path), chromedp.StartTimeout(2 * time.Minute)}
	for _, f := range flags {
		if name, value, has := strings.Cut(strings.TrimPrefix(f, "--"), "="); has {
			opts = append(opts, chromedp.Flag(name, value))
		} else {
			opts = append(opts, chromedp.Flag(name, true))
		}
	}
	ctx, end := chromedp.NewExecAllocator(context.Background(), opts...)
	t.Cleanup(end)
	ctx, end = chromedp.NewContext(ctx)
	t.Cleanup(end)
	if err := chromedp.Do(ctx, chromedp.EmulateViewport(1280, 900)); err != nil { // the browser lives as long as this context
		t.Fatal(err)
	}
	return ctx
}

// openTab returns one that ends with the test, so that its page does not go on asking and logging during the next.
func openTab(browser context.Context, t *testing.T) tab {
	ctx, end := chromedp.NewContext(browser)
	t.Cleanup(end)
	if err := chromedp.Do(ctx, chromedp.EmulateViewport(1280, 900)); err != nil {
		t.Fatal(err)
	}
	return tab{t, ctx}
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, 3*time.Minute)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// visit opens the page of a server, with the token in the URL.
func (b tab) visit(s *server) *httptest.Server {
	b.t.Helper()
	s.token = "s3cret"
	web := httptest.NewServer(s.handler())
	b.t.Cleanup(web.Close)
	b.do(chromedp.Navigate(strings.Replace(web.URL, "//", "//me:s3cret@", 1)))
	return web
}

// expect waits for an expression to have a value. In it, all(selector) gives elements and texts(selector) their text.
func (b tab) expect(expression string, want any) {
	b.t.Helper()
	const helpers = "const all = (s) => [...document.querySelectorAll(s)], texts = (s) => all(s).map((e) => e.textContent);"
	wanted, _ := json.Marshal(want)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		got, err := chromedp.Run(b.ctx, chromedp.Evaluate[any]("(() => {"+helpers+" return "+expression+"})()"))
		if have, _ := json.Marshal(got); err == nil && string(have) == string(wanted) {
			return
		} else if time.Now().After(deadline) {
			b.t.Fatalf("%s is %s, want %s; %v", expression, have, wanted, err)
		}
	}
}

// click finds and clicks in one step, since the page may be drawn again at any time.
func (b tab) click(selector string) {
	b.t.Helper()
	b.expect(fmt.Sprintf("all(%q).slice(0, 1).map((e) => e.click()).length", selector), 1)
}

func (b tab) prefer(scheme string) {
	b.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}); err != nil {
		b.t.Fatal(err)
	}
}

func (b tab) picture(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	if err := errors.Join(err, os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o600)); err != nil {
		b.t.Fatal(err)
	}
}

// complaints returns a function that fails the test for all that the page has logged, refusals under its policy included.
func (b tab) complaints() (check func()) {
	ctx, cancel := context.WithCancel(b.ctx)
	messages := chromedp.Console(ctx)
	return func() {
		defer cancel()
		b.expect("console.log('end') ?? 1", 1)
		for m, err := range messages {
			if err != nil || m.Text == "end" {
				return
			}
			b.t.Errorf("the console says %v", m)
		}
	}
}

// pictures saves one in each theme.
func (b tab) pictures(name string) {
	b.t.Helper()
	for _, scheme := range []string{"dark", "light"} {
		b.prefer(scheme)
		b.picture(name + "-" + scheme)
	}
}

// mouse acts at the middle of an element, as a hand would.
func (b tab) mouse(selector string, kinds ...input.DispatchMouseEventType) {
	b.t.Helper()
	at, err := chromedp.Run(b.ctx, chromedp.Evaluate[[2]float64](fmt.Sprintf(
		"(({x, y, width, height}) => [x + width / 2, y + height / 2])(document.querySelector(%q).getBoundingClientRect())", selector)))
	for _, kind := range kinds {
		if err == nil {
			_, err = chromedp.Call(b.ctx, input.DispatchMouseEvent, input.DispatchMouseEventParams{Type: kind, X: at[0], Y: at[1], Button: "left", ClickCount: 1})
		}
	}
	if err != nil {
		b.t.Fatal(err)
	}
}

// redraw has the page drawn again, as each answer does.
func (b tab) redraw() {
	b.t.Helper()
	b.expect("dispatchEvent(new Event('resize'))", true)
}
