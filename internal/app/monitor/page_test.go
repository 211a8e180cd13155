package monitor

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/tailrace-io/tailrace/internal/app/control"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

const (
	fitsTheWindow = "document.documentElement.scrollWidth <= innerWidth"
	// nothingIsCut says that no name is cut short, and that nothing has to be scrolled sideways.
	nothingIsCut = fitsTheWindow + " && all('.name, .scroll').every((e) => e.scrollWidth <= Math.ceil(e.getBoundingClientRect().width))"
	// detailsInView says that they are open, and all within the window.
	detailsInView = "(({top, bottom, height}) => height > 0 && top >= 0 && bottom <= innerHeight)(all('#detail')[0].getBoundingClientRect())"
)

// stage is a pipeline that a test changes under the page.
type stage struct {
	tab
	*server
	web *httptest.Server

	mu      sync.Mutex
	now     *reading
	history history
}

func newStage(b tab, r *reading) *stage {
	s := &stage{tab: b, server: showing(r), now: r}
	s.read = func() *reading {
		s.mu.Lock()
		defer s.mu.Unlock()
		copied := *s.now
		copied.past = s.history.recent()
		return &copied
	}
	s.define = func(string) *definition { return nil }
	return s
}

func (s *stage) open() { s.web = s.visit(s.server) }

// after lets some seconds pass, and shows the shop with a change.
func (s *stage) after(seconds int, change func(*reading)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := shop()
	next.at = s.now.at.Add(time.Duration(seconds) * time.Second)
	next.seen = next.at
	change(next)
	s.now = next
	s.history.add(next.at, next.Status)
}

func TestPage(t *testing.T) {
	browser := openBrowser(t)

	t.Run("names stay text", func(t *testing.T) {
		b, r := openTab(browser, t), shop()
		defer b.complaints()()
		const evil = `"'></title><script>window.ran=1</script><img src=x onerror=window.ran=1>&amp;`
		long := "shop." + strings.Repeat("W", 200)
		r.Pipeline, r.Owner.Host, r.Sources[0].Position, r.Outputs[0].Name, r.retries[0].Error = evil, evil, evil, evil, evil
		r.Tables = []control.TableStatus{table(evil), table(long), table("__proto__.constructor")}
		r.Tables[0].State, r.Tables[0].Error = "stopped", evil
		r.Layers[0].Name, r.storage.Volumes[0].Volume = evil, evil
		b.visit(showing(r))
		b.expect("texts('.card .name')", []string{"main", evil, long, "__proto__.constructor", evil, evil})
		b.expect("texts('#storage .name')[0]", evil)
		b.click(".card.RED")
		b.expect("texts('#pipeline, #detail bdi, #errors code, td button')", []string{evil, evil, evil, evil, long, "__proto__.constructor", evil})
		b.expect("texts('#causes li')", []string{"table " + evil + ": " + evil})
		b.expect("document.title", "Failing: "+evil+" · Tailrace")
		b.expect("[all('script').length, all('img').length, 'ran' in window]", []any{1, 1, false})
		b.expect("performance.getEntriesByType('resource').every((r) => new URL(r.name).host === location.host)", true)
		b.expect(fitsTheWindow, true)
		b.picture("names")
	})

	t.Run("500 tables", func(t *testing.T) {
		b, r := openTab(browser, t), shop()
		defer b.complaints()()
		r.Tables = nil
		for i := range 500 {
			r.Tables = append(r.Tables, table(fmt.Sprintf("db%d.t%03d", max(i/130, i-489), i)))
		}
		r.Tables[444].State, r.Tables[444].Error = "stopped", "stopped: it has no key"
		r.Tables[333].State, r.Tables[333].CopiedRows, r.Tables[333].EstimatedRows = "copying", 250, 1000
		r.Edges = append(r.Edges, control.Edge{From: "db0.t007", To: "dws.revenue"}, control.Edge{From: "db1.t200", To: "search"})
		b.visit(showing(r))
		const cards = "texts('.column:nth-of-type(2) .name')"
		b.expect(cards, []string{"db3.t444", "db2.t333", "db0.t007", "db1.t200", "db0.*", "db1.*", "db2.*", "db3.*", "7 more databases"})
		b.expect("texts('.card.YELLOW .state')", []string{"copying · 25%"})
		b.expect("[all('tbody tr').length, ...texts('td button').slice(0, 3)]", []any{20, "db3.t444", "db2.t333", "db0.t000"})
		b.expect("all('#flow')[0].offsetHeight < innerHeight && "+fitsTheWindow, true)
		b.picture("500")

		b.click(".more")
		b.expect("all('tbody tr').length", 500)
		b.do(chromedp.SendKeys("#filter", "DB1 t13"))
		b.expect("[all('tbody tr').length, "+cards+".length]", []int{10, 10})
		b.expect("(all('#filter')[0].value = '', all('#filter')[0].dispatchEvent(new Event('input')))", true)
		b.click(`[data-id="database:db3"]`)
		b.expect("texts('#detail h2, #detail .name').slice(0, 2)", []string{"db3.*", "db3.t390"})
	})

	for name, test := range map[string]func(*stage){
		"a copy": testCopies, "plots": testPlots, "long names": testLongNames, "clicks": testClicks, "selected text": testSelection,
		"what is stale": testStale, "a new token": testToken, "errors": testErrors, "details": testDetails, "contrast": testContrast,
	} {
		t.Run(name, func(t *testing.T) { test(newStage(openTab(browser, t), shop())) })
	}
}

func testCopies(s *stage) {
	copying := func(first, second uint64) func(*reading) {
		return func(r *reading) {
			for i := range 10 {
				r.Tables = append(r.Tables, table(fmt.Sprint("shop.t", i)))
			}
			for i, rows := range []uint64{first, second} {
				if total := 300_000 * uint64(i+1); rows < total {
					r.Tables[i].State, r.Tables[i].CopiedRows, r.Tables[i].EstimatedRows = "copying", rows, total
				}
			}
		}
	}
	s.after(0, copying(70_000, 0))
	s.after(10, copying(270_000, 0))
	s.open()
	s.expect("texts('#tiles .faint')[0]", "copied 270K of about 900K rows")
	s.expect("texts('[data-id=\"table:shop.orders\"] .figures span')", []string{"copying · 90%", "lag 0 s", "20K/s"})
	s.pictures("copying")
	s.after(2, copying(300_000, 6_000))
	s.expect("texts('#tiles .faint')[0]", "copied 306K of about 900K rows")
	s.after(2, copying(300_000, 600_000))
	s.expect("texts('#tiles .faint')[0]", "no copy in progress")
}

func testPlots(s *stage) {
	defer s.complaints()()
	for i := range uint64(4) {
		s.after(2, func(r *reading) {
			r.Tables[0].State, r.Tables[0].CopiedRows, r.Outputs[0].Filling, r.Outputs[0].Delivered = "copying", 1_000_000*i, []string{"shop.orders"}, 500_000*i
		})
	}
	for i := range uint64(30) {
		s.after(2, func(r *reading) { r.Tables[0].Changes, r.Sources[0].Lag = 2000*i+500*(i%2), new(float64(100-3*i)) })
	}
	s.open()
	s.expect("texts('#health, #lag .legend .source, #rate .legend .table')", []string{"Healthy", "Sources 13 s", "Tables 1.2K"})
	s.expect("all('#rate path.table')[0].getBBox().height > 50 && all('#copy path').length", 2)
	s.expect("texts('#lag text').slice(0, 3)", []string{"0 s", "1 min", "2 min"})
	s.expect("all('#edges path').length", 4)

	s.mouse("#lag .plot", "mouseMoved")
	s.expect("all('#lag .cursor').length", 1)
	s.redraw()
	s.expect("[all('#lag .cursor').length, texts('#lag .legend .source')[0] !== 'Sources 13 s']", []any{1, true})
	s.pictures("plots")
	s.mouse("h1", "mouseMoved")
	s.expect("all('#lag .cursor').length", 0)
}

func testLongNames(s *stage) {
	const read = "store.catalog_product_entity_decimal_30"
	s.after(0, func(r *reading) {
		r.Tables, r.Layers, r.destinations = nil, nil, map[string]string{"search": "elasticsearch at es:9200"}
		for i := range 200 {
			r.Tables = append(r.Tables, table(fmt.Sprintf("store.catalog_product_entity_%s_%d", []string{"int", "varchar", "decimal", "datetime"}[i%4], i/4)))
		}
		r.Tables[7].State = "paused"
		r.Edges = []control.Edge{{From: read, To: "search"}}
	})
	s.open()
	s.expect("texts('.card .name, .destination')", []string{"main", "store.catalog_product_entity_datetime_1", read, "store.*", "search", "elasticsearch at es:9200"})
	for name, width := range map[string]int64{"wide": 1280, "narrow": 390} {
		s.do(chromedp.EmulateViewport(width, 800))
		s.expect("innerWidth === "+fmt.Sprint(width)+" && "+nothingIsCut, true)
		s.pictures(name)
		s.click(`[data-id="output:search"]`)
		s.expect("["+detailsInView+", texts('#detail dd')[0], ...texts('#detail .name')]", []any{true, "elasticsearch at es:9200", read})
		s.click(`[data-id="database:store"]`)
		s.expect("["+detailsInView+", all('#detail .name').length, "+nothingIsCut+"]", []any{true, 198, true})
		s.pictures(name + "-shared")
		s.click(`[data-id="close"]`)
	}
	s.do(chromedp.EmulateViewport(1280, 900))
}

func testClicks(s *stage) {
	const card = `[data-id="table:shop.orders"]`
	s.open()
	s.expect("all('"+card+"').length", 2)
	for click := range 80 {
		s.mouse(card, "mousePressed")
		s.redraw()
		s.mouse(card, "mouseReleased")
		s.expect("all('"+card+"')[0].ariaPressed", fmt.Sprint(click%2 == 0))
	}
}

func testSelection(s *stage) {
	failing := func(r *reading) {
		r.Sources[0].LastErrors = []control.LastError{{Branch: "reader", Error: "connection refused", Since: s.now.at.Add(-time.Hour)}}
	}
	selectAll := func(selector string) { s.expect("getSelection().selectAllChildren(all('"+selector+"')[0]) ?? 1", 1) }
	s.after(0, failing)
	s.open()
	s.expect("texts('#causes li')", []string{"source main: its reader has been failing for 1h0m0s: connection refused"})
	selectAll("#causes li")
	s.after(5, failing)
	s.expect("String(getSelection())", "source main: its reader has been failing for 1h0m5s: connection refused")
	s.after(5, func(*reading) {})
	s.expect("texts('#health, #causes li')", []string{"Healthy"})
	selectAll("#health")
	s.web.Close()
	s.expect("texts('#health')", []string{"No answer"})
}

func testStale(s *stage) {
	const grey = "all('main > :not(#causes, noscript)').every((e) => getComputedStyle(e).filter === 'grayscale(1)')"
	s.after(0, func(*reading) {})
	seen := s.now.seen
	dated := "texts('#owner')[0].replace(new Date(" + fmt.Sprint(seen.UnixMilli()) + ").toLocaleTimeString('en-GB'), 'TIME')"
	s.open()
	s.expect("[document.title, "+grey+"]", []any{"shop · Tailrace", false})
	s.pictures("healthy")
	s.after(100, func(r *reading) { r.seen, r.down, r.storage.Volumes = seen, errors.New("refused"), nil })
	s.expect("[document.title, "+dated+", ...texts('#causes li'), texts('#tiles .faint')[3], "+grey+"]",
		[]any{"Failing: shop · Tailrace", "as last seen at TIME, 1 min 40 s ago", "warehouse: refused", "not known", true})
	s.pictures("warehouse-down")

	s.after(0, func(r *reading) { r.seen = seen })
	s.expect("texts('#health')", []string{"Healthy"})
	s.web.Close()
	s.expect("texts('#health')", []string{"No answer"})
	s.redraw()
	s.expect("[document.title, "+dated+".split(',')[0], /Error/.test(texts('#causes')), "+grey+"]", []any{"No answer: shop · Tailrace", "as last seen at TIME", false, true})
	s.pictures("no-answer")
}

func testToken(s *stage) {
	var (
		handler           atomic.Pointer[http.Handler]
		refusals, prompts atomic.Int32
	)
	use := func(token string) {
		s.token = token
		handler.Store(new(s.handler()))
	}
	use("old")
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		(*handler.Load()).ServeHTTP(w, r)
		switch {
		case r.URL.Path == "/page/icon.svg":
		case w.Header().Get("WWW-Authenticate") != "":
			prompts.Add(1)
		case refusals.Load() > 0:
			refusals.Add(1)
		}
	}))
	defer web.Close()
	s.do(chromedp.Navigate(strings.Replace(web.URL, "//", "//me:old@", 1)))
	s.expect("texts('#health')", []string{"Healthy"})
	prompts.Store(0)
	use("new")
	// A browser may fetch the icon this late. Refused, it forgets the old token, so that the next poll has none.
	s.expect("!!(new Image().src = location.origin + '/page/icon.svg')", true)
	s.expect("texts('#health, #causes li')", []string{"Token needed", "The token has changed. Enter the new one"})
	s.pictures("token")
	refusals.Store(1)
	s.click(`[data-id="layer:dws.revenue"]`) // which would ask at once
	s.expect(detailsInView, true)
	if prompts.Load() != 0 || refusals.Load() != 1 {
		s.t.Errorf("the browser was made to prompt %d times, and has asked %d more", prompts.Load(), refusals.Load()-1)
	}
	s.expect("all('#causes button')[0].click() ?? 1", 1)
	for deadline := time.Now().Add(time.Minute); prompts.Load() == 0; time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.t.Fatal("the button did not have the browser ask for the token")
		}
	}
}

func testErrors(s *stage) {
	const shown = "all('#errors .error').map((e) => [e.className, e.querySelector('.name').textContent, e.querySelector('.when').textContent].join(', '))"
	broken := s.now.at
	retried := func(r *reading) {
		r.retries = nil
		for _, branch := range []string{"destination", "writer"} {
			r.retries = append(r.retries, retries{outputKind, "search", &progress.Retries{Branch: branch, Count: 4, Error: "connection refused", At: broken}})
		}
	}
	s.after(0, func(r *reading) {
		retried(r)
		r.Outputs[0].State, r.Outputs[0].LastErrors = "failing", []control.LastError{{Branch: "writer", Error: "connection refused", Since: broken}}
		r.Layers[0].State, r.Layers[0].Error = "stopped", "a value is out of range"
	})
	s.open()
	s.expect(shown, []string{"error RED, layer dws.revenue, now", "error RED, output search, now"})
	s.click(`[data-id="output:search"]`)
	s.expect("texts('.advice')", []string{"It keeps trying, and goes on by itself once that is mended. Nothing is lost: its changes wait in the warehouse."})
	s.pictures("failing")
	s.click(`[data-id="close"]`)
	s.after(30, retried)
	s.expect(shown, []string{"error past, output search, past, 30 s ago", "error past, layer dws.revenue, past, 30 s ago"})
	s.pictures("mended")
}

func testDetails(s *stage) {
	defer s.complaints()()
	s.define = func(string) *definition {
		return &definition{
			SQL: "SELECT day, SUM(total) AS total\nFROM shop.orders o GROUP BY day", File: "models/dws/revenue.sql", Key: "day", Plan: "aggregate by day\n  scan shop.orders",
			Refused: "SELECT day,\n  '😀', SUM(o.totl) AS total\nFROM shop.orders o GROUP BY day", Mark: placeIn(`revenue.sql: line 2, column 12: there is no column "o.totl"`),
		}
	}
	s.after(0, func(r *reading) {
		r.Layers[0].Refused, r.Tables[1].State = `there is no column "o.totl"`, "paused"
		r.Layers = append(r.Layers, control.LayerStatus{Name: "dws.wide", State: "live", Streams: make([]string, 5)},
			control.LayerStatus{Name: "dws.check", State: "live", Assertion: &control.Assertion{Claim: "id is unique", Verdict: control.Fails, Rows: 2}})
		r.Tables[0].Verify.EqualAt = new(r.at.Add(-3 * time.Hour))
		r.Leftovers = []control.Leftover{{Name: "shop.old", Kind: "table", Reason: "it is no longer selected"}}
	})
	s.open()
	s.expect("texts('.card .state')", []string{"following", "paused", "live", "live · edit refused", "live · assertion fails", "live · 4 shards", "following"})
	s.expect("[texts('tr.GREEN td')[7], ...texts('#leftovers .name')]", []string{"3 h ago", "shop.old"})
	s.pictures("needs-watching")
	s.click(`[data-id="layer:dws.revenue"]`)
	s.expect("texts('#detail mark, #detail .key, #detail pre').map((text) => text.slice(0, 13))", []string{"SELECT day,\n ", "o.totl", "SELECT day, S", "day", "aggregate by "})
	s.expect("texts('.card.dim .name')", []string{"shop.customers", "dws.check", "dws.wide"})
	s.pictures("layer")
}

// testContrast holds each badge to the 4.5 that WCAG asks of text.
func testContrast(s *stage) {
	const contrast = `(() => {
		const canvas = new OffscreenCanvas(1, 1).getContext('2d'), style = getComputedStyle(all('.pill')[0]);
		const [a, b] = [style.color, style.backgroundColor].map((colour) => {
			canvas.fillStyle = colour;
			canvas.fillRect(0, 0, 1, 1);
			const linear = [...canvas.getImageData(0, 0, 1, 1).data].map((c) => c / 255).map((c) => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
			return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05;
		});
		return Math.min(4.5, Math.max(a / b, b / a));
	})()`
	s.open()
	for state, verdict := range map[string]string{"live": "Healthy", "paused": "Needs watching", "stopped": "Failing"} {
		s.after(0, func(r *reading) { r.Tables[0].State = state })
		for scheme, page := range map[string]string{"dark": "rgb(14, 19, 25)", "light": "rgb(243, 245, 248)"} {
			s.prefer(scheme)
			s.expect("[texts('#health')[0], getComputedStyle(document.body).backgroundColor, "+contrast+"]", []any{verdict, page, 4.5})
		}
	}
}
