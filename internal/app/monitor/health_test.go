package monitor

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tailrace-io/tailrace/internal/app/control"
	"github.com/tailrace-io/tailrace/internal/clickhouse/storage"
	"github.com/tailrace-io/tailrace/internal/state/progress"
)

// shop returns the reading of a healthy pipeline.
func shop() *reading {
	now := time.Now()
	following := func(name string) control.SourceStatus {
		return control.SourceStatus{Name: name, State: "following", Lag: new(0.0), Heartbeat: &now}
	}
	r := &reading{at: now, warehouse: "ch:9000", connections: map[string]string{"main": "db:3306"}, purge: map[string]float64{"main": 86400}}
	r.Status = &control.Status{
		Pipeline: "shop", Running: true, Owner: &control.Owner{Host: "etl1", PID: 7, Since: now},
		Sources: []control.SourceStatus{following("main")},
		Tables:  []control.TableStatus{table("shop.orders"), table("shop.customers")},
		Layers:  []control.LayerStatus{{Name: "dws.revenue", State: "live", Lag: new(0.0), Assertion: &control.Assertion{Verdict: control.Holds}}},
		Edges:   []control.Edge{{From: "shop.orders", To: "dws.revenue"}, {From: "dws.revenue", To: "search"}},
		Outputs: []control.OutputStatus{{SourceStatus: following("search")}},
	}
	r.retries = []retries{{sourceKind, "main", &progress.Retries{Branch: "reader", Count: 3, Error: "refused", At: now}}}
	hot := []storage.Usage{{Volume: "hot", Bytes: 1000, ActiveParts: 2}}
	r.storage.Tables = []storage.Table{{Name: "shop.orders", Volumes: hot}, {Name: "shop.orders", Volumes: hot}}
	r.storage.Volumes = []storage.Usage{{Volume: "hot", Bytes: 2000, ActiveParts: 4}}
	return r
}

func table(name string) control.TableStatus {
	return control.TableStatus{Name: name, Origin: name, Source: "main", State: "live", Lag: new(0.0), Changes: 10, Copies: 1,
		Verify: control.Verification{EqualAt: new(time.Unix(2000, 0)), RepairedRows: 3}}
}

func TestHealthHasSyncersShape(t *testing.T) {
	const ok = `{"status":"GREEN"}`
	const want = `{"overall":` + ok + `,"producer":[{"name":"main","connection":"db:3306","status":` + ok + `}],` +
		`"consumer":[{"id":"shop","outputs":{"search":{"connection":"search","status":` + ok + `}},"filterStatus":` + ok + `}],` +
		`"layers":[{"name":"dws.revenue","status":` + ok + `}],"storage":{"connection":"ch:9000","status":` + ok + "}}\n"
	if w := ask(showing(shop()).handler(), "GET /health", ""); w.Code != 200 || w.Body.String() != want {
		t.Errorf("%d %s", w.Code, w.Body)
	}
}

func TestColours(t *testing.T) {
	failing := func(r *reading, lasted time.Duration) []control.LastError {
		return []control.LastError{{Branch: "writer", Error: "refused", Since: r.at.Add(-lasted)}}
	}
	for _, c := range []struct {
		change func(*reading)
		want   colour
		cause  string
	}{
		{func(r *reading) { r.Sources[0].State, r.Sources[0].Lag = "catching up", new(59.0) }, green, ""},
		{func(r *reading) { r.Tables[0].State = "detached" }, green, ""},
		{func(r *reading) { r.Sources[0].State, r.Sources[0].Lag = "catching up", new(90.0) }, yellow, "source main: it is 1m30s behind"},
		{func(r *reading) { r.Sources[0].State = "starting" }, yellow, "source main: it is starting"},
		{func(r *reading) { r.Tables[1].State = "copying" }, yellow, "table shop.customers: it is being copied"},
		{func(r *reading) { r.Tables[1].State, r.Tables[1].Verify.Difference = "differs", "1 changed" }, red, "table shop.customers: it differs from its source: 1 changed"},
		{func(r *reading) { r.Tables[1].Verify.FailingSince = new(r.at.Add(-time.Minute)) }, green, ""},
		{func(r *reading) { r.Tables[1].Verify.FailingSince = new(r.at.Add(-2 * time.Hour)) }, yellow, "its checks have been failing for 2h"},
		{func(r *reading) { r.Outputs[0].Reason = "its input a.b is stopped" }, yellow, "output search: its input a.b is stopped"},
		{func(r *reading) { r.Tables[0].State = "failing" }, yellow, "table shop.orders: it is failing"},
		{func(r *reading) { r.Owner.Mute = true }, red, "cannot record progress"},
		{func(r *reading) { r.Outputs[0].Filling = []string{"shop.orders"} }, yellow, "output search: it has yet to get"},
		{func(r *reading) { r.Outputs[0].LastErrors = failing(r, time.Second) }, yellow, "output search: its writer has been failing for 1s: refused"},
		{func(r *reading) { r.Outputs[0].LastErrors = failing(r, time.Hour) }, red, "failing for 1h0m0s"},
		{func(r *reading) { r.Sources[0].Stale = true }, red, "nothing has been heard"},
		{func(r *reading) { r.Outputs[0].Error = "stopped: too many failures" }, red, "output search: stopped: too many"},
		{func(r *reading) { r.Outputs[0].Failures = 2 }, yellow, "refused: 2 in all"},
		{func(r *reading) { r.Layers[0].State = "building" }, yellow, "layer dws.revenue: it is building"},
		{func(r *reading) { r.Layers[0].State, r.Layers[0].Error = "stopped", "no column" }, red, "layer dws.revenue: no column"},
		{func(r *reading) { r.storage.Warnings = []storage.Warning{{Severity: storage.Minor, Cause: "small"}} }, yellow, "storage: small"},
		{func(r *reading) { r.storage.Warnings = []storage.Warning{{Severity: storage.Severe, Cause: "S3"}} }, red, "storage: S3"},
		{func(r *reading) { r.unsurveyed = errors.New("denied") }, yellow, "storage: denied"},
		{func(r *reading) { r.Running = false }, red, "the pipeline is not running"},
		{func(r *reading) { r.down = errors.New("refused") }, red, "warehouse: refused"},
		{func(r *reading) { // the worst member of a merged table, and the worst cause first
			r.Tables[0].State = "copying"
			r.Tables = append(r.Tables, control.TableStatus{Name: "shop.customers", Origin: "eu.customers", Source: "main", State: "stopped", Error: "no key"})
		}, red, "table eu.customers: no key"},
	} {
		r := shop()
		c.change(r)
		got, code := r.health(partsOf(r.Status, r.at)).Overall, ask(showing(r).handler(), "GET /health", "").Code
		if got.Status != c.want || (code == 200) != (c.want == green) || (len(got.Cause) == 0) != (c.want == green) ||
			c.want != green && (code != 500 || !strings.Contains(got.Cause[0], c.cause)) {
			t.Errorf("want %s for %q, got HTTP %d and %v", c.want, c.cause, code, got)
		}
	}
}

func TestASilentServerIsNotWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fetches, hang := 0, false
		c := cached[int]{server: "the server", maxAge: time.Second, patience: 3 * time.Second, fetch: func(ctx context.Context) (int, error) {
			fetches++
			if hang {
				<-ctx.Done()
			}
			return fetches, ctx.Err()
		}}
		expect := func(want int, silent bool, takes time.Duration) {
			t.Helper()
			began := time.Now()
			got, err := c.get(t.Context())
			if got != want || (err != nil) != silent || time.Since(began) != takes || silent && err.Error() != "the server has not answered within 3s" {
				t.Errorf("got %d and %v, after %v", got, err, time.Since(began))
			}
			synctest.Wait()
		}
		expect(1, false, 0)
		expect(1, false, 0)
		time.Sleep(time.Second)
		hang = true
		expect(1, true, 3*time.Second)
		expect(1, true, 0)
		time.Sleep(fetchLimit)
		hang = false
		expect(3, false, 0)
	})
}

func TestHistory(t *testing.T) {
	var h history
	r := shop()
	start := r.at.Truncate(time.Second)
	h.add(start, r.Status)
	r.Tables[0].Changes, r.Tables[1].Changes, r.Sources[0].Lag = 30, 0, new(2.0)
	h.add(start.Add(time.Millisecond), r.Status)
	h.add(start.Add(4*time.Second), r.Status)
	points, rates := h.recent().points, h.recent().rates
	if len(points) != 2 || len(points[0].Rate) > 0 || points[1].Rate[tableKind] != 5 || points[1].Lag[sourceKind] != 2 || rates["table:shop.orders"] != 5 {
		t.Errorf("%v, %v", points, rates)
	}
	h.add(start.Add(historySpan+time.Second), nil)
	points, rates = h.recent().points, h.recent().rates
	if len(points) != 2 || len(points[1].Lag)+len(rates) > 0 {
		t.Errorf("after an error: %v, %v", points, rates)
	}
}
