package e2e

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/tailrace-io/tailrace/internal/test/e2etest"
	"github.com/tailrace-io/tailrace/internal/test/servers"
)

const (
	mongoAccounts = 8
	mongoOrders   = 600
)

// mongoShop is a pipeline with the MongoDB database {db}_m beside its MySQL one.
type mongoShop struct {
	*e2etest.Pipeline
	t  *testing.T
	db *mongo.Database
	// writes counts the steps of the workload.
	writes atomic.Int64
}

// TestMongo shares one replica set among its parts.
func TestMongo(t *testing.T) {
	t.Parallel()
	set := servers.Mongo(t, servers.MongoMembers(2))
	shop := func(t *testing.T) *mongoShop {
		p := e2etest.New(t)
		return &mongoShop{Pipeline: p, t: t, db: set.Client().Database(p.DB + "_m")}
	}
	t.Run("Commands", func(t *testing.T) { testMongoCommands(shop(t), set) })
	t.Run("Checks", func(t *testing.T) { testMongoChecksItself(shop(t), set) })
	t.Run("NoWarehouse", func(t *testing.T) { testMongoWithNoWarehouse(shop(t), set) })
	t.Run("Faults", func(t *testing.T) { testMongoFaults(shop(t), set) })
	t.Run("AnotherSet", func(t *testing.T) { testAnotherReplicaSet(shop(t), set) })
}

func (s *mongoShop) ok(_ any, err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// equalDocuments requires a query to give, as hex, the JSON of just the documents that a collection has.
func (s *mongoShop) equalDocuments(collection, query string) {
	s.t.Helper()
	var want, got []string
	cursor, err := s.db.Collection(collection).Find(s.t.Context(), bson.D{})
	for s.ok(nil, err); cursor.Next(s.t.Context()); {
		want = append(want, cursor.Current.String())
	}
	s.ok(nil, cursor.Err())
	for line := range strings.FieldsSeq(s.Query(query)) {
		var document bson.Raw
		text, err := hex.DecodeString(line)
		s.ok(nil, err)
		s.ok(nil, bson.UnmarshalExtJSON(text, false, &document))
		got = append(got, document.String())
	}
	slices.Sort(want)
	slices.Sort(got)
	if !slices.Equal(got, want) {
		lacking := slices.DeleteFunc(slices.Clone(want), func(d string) bool { return slices.Contains(got, d) })
		s.t.Fatalf("%s gives %d documents for %d, and lacks %.2000s", query, len(got), len(want), fmt.Sprint(lacking))
	}
}

func (s *mongoShop) equalCollections(names ...string) {
	s.t.Helper()
	for _, name := range names {
		s.equalDocuments(name, "SELECT hex(_doc) FROM {db}_m."+name)
	}
}

func (s *mongoShop) equalText(query, want string) {
	s.t.Helper()
	if got := strings.TrimSpace(s.Query(query)); got != want {
		s.t.Fatalf("%s gives\n%s\nand not\n%s", query, got, want)
	}
}

func (s *mongoShop) says(code int, text string, args ...string) {
	s.t.Helper()
	if r := s.Command(args...); r.Code != code || !strings.Contains(r.Stdout+r.Stderr, s.Expand(text)) {
		s.t.Fatalf("%v should exit with %d and say %q: %s", args, code, text, r)
	}
}

func testMongoCommands(s *mongoShop, set *servers.MongoServer) {
	ctx, people := s.t.Context(), s.db.Collection("people")
	s.ok(people.InsertMany(ctx, []bson.M{{"_id": 1, "age": 30, "home": bson.M{"city": "Oslo"}}, {"_id": "1", "age": "old"}, {"_id": "ann", "pin": 7}}))
	s.ok(nil, s.db.CreateView(ctx, "everyone", "people", bson.A{}))
	s.Must("run", "--until-caught-up", "--source", set.URL(s.db.Name()), "--warehouse", s.ClickHouse.URL())
	s.equalCollections("people")
	s.Must("reset", "--yes", "--source", set.URL(s.db.Name()), "--warehouse", s.ClickHouse.URL())

	s.Configure(fmt.Sprintf("sources: {main: {url: %q, tables: null, declare: {'*.people': {age: int, home.city: text}}}}", set.URL(s.db.Name())),
		"tables: {'{db}_m.people': {exclude_columns: [pin], order_by: [age, _id]}}")
	s.says(0, "{db}_m.everyone: it is left out, since a view has no change stream", "check")
	run := s.Start()
	s.Wait()
	s.equalText("SELECT _id, age, home_city, _misfits, _doc LIKE '%pin%' FROM {db}_m.people ORDER BY _id",
		"\"1\"\t\\N\t\\N\tage\t0\n1\t30\tOslo\t\\N\t0\nann\t\\N\t\\N\t\\N\t0")
	s.ok(people.UpdateByID(ctx, 1, bson.M{"$inc": bson.M{"age": 1}}))
	s.ok(s.db.Collection("fresh").InsertOne(ctx, bson.M{}))
	s.Wait("{db}_m.fresh")
	s.equalCollections("fresh")
	s.equalText("SELECT count(), sum(age) FROM {db}_m.people", "3\t31")
	s.says(0, "{db}_m.people: equal, 3 rows", "verify")

	s.Query("ALTER TABLE {db}_m.`people$rows` DELETE WHERE _id = 'ann' SETTINGS mutations_sync = 1")
	s.says(1, "missing  _id=ann", "verify", "{db}_m.people")
	s.says(0, "after copying it again, equal", "verify", "--repair", "{db}_m.people")
	if table := s.Status()[s.Expand("{db}_m.people")]; table.State != "live" || table.Copies != 2 {
		s.t.Fatalf("the status is %+v", table)
	}
	run.Terminate()
	s.ok(people.DeleteOne(ctx, bson.M{"_id": 1}))
	s.says(1, "the pipeline is not running, and is behind", "verify", "{db}_m.people")

	hide := func(fields string) {
		s.Configure(fmt.Sprintf("sources: {main: {url: %q, tables: null, declare: {'*.people': {age: int, home.city: text}}}}", set.URL(s.db.Name())),
			"tables: {'{db}_m.people': {exclude_columns: ["+fields+"], order_by: [age, _id]}}")
	}
	hide("Pin")
	s.says(1, "--reveal {db}_m.people.pin", "run", "--until-caught-up")
	s.ok(people.InsertOne(ctx, bson.M{"_id": 2, "home": bson.M{"city": "Oslo", "zip": 1}}))
	hide("pin, home.city")
	s.says(0, "erasing the stored values", "run", "--until-caught-up")
	s.equalText("SELECT count(), countIf(_doc LIKE '%zip%'), countIf(_doc LIKE '%Oslo%') FROM {db}_m.`people$rows` FINAL WHERE _sign = 1", "3\t1\t0")

	s.ok(nil, s.db.Drop(ctx))
	s.CatchUp()
	s.equalText("SELECT count() FROM system.tables WHERE database = '{db}_m' AND NOT endsWith(name, '$dropped')", "0")
}

func mongoID(n int) any {
	return []any{n / 4, fmt.Sprint(n / 4), bson.ObjectID{10: byte(n >> 8), 11: byte(n)}, bson.M{"k": float64(n) / 8}}[n%4]
}

// write makes one random change. It may fail, or may seem to, while there is no primary.
func (s *mongoShop) write(ctx context.Context, random *rand.Rand) error {
	orders, id, n := s.db.Collection("orders"), mongoID(random.IntN(mongoOrders)), random.IntN(1000)
	other, transaction := mongoID(random.IntN(mongoOrders)), func(do func(context.Context) error) error {
		return s.db.Client().UseSession(ctx, func(ctx context.Context) error {
			_, err := mongo.SessionFromContext(ctx).WithTransaction(ctx, func(ctx context.Context) (any, error) { return nil, do(ctx) })
			return err
		})
	}
	var err error
	switch random.IntN(7) {
	case 0:
		_, err = orders.ReplaceOne(ctx, bson.M{"_id": id}, bson.M{"total": n, "by": bson.M{"id": n % 3}}, options.Replace().SetUpsert(true))
	case 1:
		_, err = orders.UpdateByID(ctx, id, bson.M{"$inc": bson.M{"total": n}, "$push": bson.M{"seen": time.Unix(int64(n), 0)}})
	case 2:
		_, err = orders.UpdateByID(ctx, id, bson.M{"$unset": bson.M{"by": 1}})
	case 3:
		_, err = orders.UpdateMany(ctx, bson.M{"total": bson.M{"$mod": bson.A{50, n % 50}}}, bson.M{"$set": bson.M{"by.id": n % 4}})
	case 4: // a change of key
		err = transaction(func(ctx context.Context) error {
			_, err := orders.DeleteOne(ctx, bson.M{"_id": id})
			if err == nil {
				_, err = orders.ReplaceOne(ctx, bson.M{"_id": other}, bson.M{"total": n}, options.Replace().SetUpsert(true))
			}
			return err
		})
	default:
		from, to := random.IntN(mongoAccounts), random.IntN(mongoAccounts)
		err = transaction(func(ctx context.Context) error {
			_, err := s.db.Collection("accounts").UpdateByID(ctx, from, bson.M{"$inc": bson.M{"balance": -n}})
			if err == nil {
				_, err = s.db.Collection("accounts").UpdateByID(ctx, to, bson.M{"$inc": bson.M{"balance": n}})
			}
			return err
		})
	}
	return err
}

// goOn waits until the workload has made some more changes.
func (s *mongoShop) goOn() {
	s.t.Helper()
	goal := s.writes.Load() + 40
	e2etest.Eventually(s.t, func() error {
		if now := s.writes.Load(); now < goal {
			return fmt.Errorf("the workload has made %d changes of %d", now, goal)
		}
		return nil
	})
}

func testMongoFaults(s *mongoShop, set *servers.MongoServer) {
	t := s.t
	orders, accounts := []bson.M{{"_id": "ann"}}, []bson.M{}
	for n := range mongoOrders {
		orders = append(orders, bson.M{"_id": mongoID(n), "total": n, "by": bson.M{"id": n % 3}})
	}
	for n := range mongoAccounts {
		accounts = append(accounts, bson.M{"_id": n, "balance": 0})
	}
	s.ok(s.db.Collection("orders").InsertMany(t.Context(), orders))
	s.Exec(`CREATE TABLE customers (id INT PRIMARY KEY, region VARCHAR(9), code VARCHAR(9));
INSERT INTO customers VALUES (0, 'north', 'ann'), (1, 'south', 'ANN'), (2, 'west', NULL)`)
	s.Configure(fmt.Sprintf(`
sources:
  documents:
    url: %q
    copy: {range_rows: 25, rows_per_second: 300}
    declare:
      '*.orders': {total: bigint, customer: {path: by.id, type: int}}
      '*.accounts': {balance: bigint}
tables: {'{db}_m.*': {changelog: true}}
layers:
  '{db}_l.regions':
    sql: SELECT c.region, SUM(o.total) AS total FROM {db}_m.orders o JOIN {db}.customers c ON c.id = o.customer GROUP BY c.region
  '{db}_l.named':
    sql: SELECT o._id, c.region FROM {db}_m.orders o JOIN {db}.customers c ON c.code = o._id`, set.URL(s.db.Name())))
	run := s.Start()
	e2etest.Eventually(t, func() error {
		if s.Status()[s.Expand("{db}_m.orders")].Copies == 0 {
			return errors.New("the copy of orders has not begun")
		}
		return nil
	})
	s.ok(s.db.Collection("accounts").InsertMany(t.Context(), accounts)) // so that its changelog has it all

	ctx, stop := context.WithCancel(t.Context())
	done := make(chan struct{})
	defer func() { stop(); <-done }()
	go func() {
		defer close(done)
		for random := rand.New(rand.NewPCG(8, 1)); ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			if err := s.write(t.Context(), random); err != nil {
				t.Log("a write failed:", err)
			} else {
				s.writes.Add(1)
			}
		}
	}()
	crash := func() {
		s.goOn()
		run.Kill()
		run = s.Start()
	}
	crash()
	s.Wait()
	s.ok(nil, set.StepDown(t.Context()))
	s.goOn()
	s.Wait()
	crash()
	s.Wait()
	if copies := s.Status()[s.Expand("{db}_m.orders")].Copies; copies != 1 {
		t.Fatalf("orders was copied %d times", copies)
	}
	s.Must("resync", "{db}_m.orders")
	crash()
	s.Wait()
	s.Must("verify")
	stop()
	<-done
	s.Wait()
	s.equalCollections("orders", "accounts")

	// Each old image is the new image before it, and each transaction moves as much out as in.
	const sign = "if(binlog_event_type IN ('I', 'U+'), 1, -1)"
	s.equalDocuments("accounts", "SELECT hex(_doc) FROM {db}_m.`accounts$binlog` GROUP BY _doc HAVING sum("+sign+") != 0")
	s.equalText("SELECT count() > 3, countIf(net != 0) FROM (SELECT sum(balance * "+sign+") AS net FROM {db}_m.`accounts$binlog` GROUP BY _binlog_bsn)", "1\t0")

	var sums []struct{ Total int }
	cursor, err := s.db.Collection("orders").Aggregate(t.Context(), []bson.M{
		{"$match": bson.M{"by.id": bson.M{"$lt": 3}}}, {"$group": bson.M{"_id": "$by.id", "total": bson.M{"$sum": "$total"}}}, {"$sort": bson.M{"_id": 1}},
	})
	s.ok(nil, err)
	s.ok(nil, cursor.All(t.Context(), &sums))
	s.equalText("SELECT region, total FROM {db}_l.regions ORDER BY region",
		fmt.Sprintf("north\t%d\nsouth\t%d\nwest\t%d", sums[0].Total, sums[1].Total, sums[2].Total))
	s.equalText("SELECT _id, region FROM {db}_l.named", "ann\tnorth")
}
