package formats

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tailrace-io/tailrace"
)

// samples has a type, and then values of it, on each line. The first column is the key.
const samples = `bigint unsigned|18446744073709551615|0|9223372036854775808
tinyint|-128|127
tinyint unsigned|255
smallint unsigned|65535
int unsigned|4294967295
bigint|-9223372036854775808
float|1.1|16777216|-3.4028235e+38|1e-45
double|0.1|1e+300|5|-0
decimal(9,0)|128|-128|-129|0
decimal(65,30)|-99999999999999999999999999999999999.999999999999999999999999999999|0.000000000000000000000000000001
bit(1)|1|0
bit(64)|18446744073709551615|256
year|0000|2155
date|0000-00-00|1000-01-01|2023-02-30|1970-01-01|0000-01-01
datetime(0)|0000-00-00 00:00:00|1969-12-31 23:59:59|2020-00-00 01:02:03
datetime(6)|9999-12-31 23:59:59.999999|1000-01-01 00:00:00.000001
timestamp(3)|0000-00-00 00:00:00.000|2038-01-19 03:14:07.120
time(6)|-838:59:59.000000|-00:00:00.000001
text||<é😀 "\` + "\x00\r\u2028" + `
enum|a,b
set|a,b|
json|{"a": [1, 2.0]}|null|"x"
blob||` + "\xff\x00" + `
geometry|` + "\xe6\x10\x00\x00\x01\x02"

func sampleRows(t testing.TB, nullable bool) *tailrace.Rows {
	schema := &tailrace.Schema{Name: tailrace.Name{Database: "d", Table: "t"}, Key: []int{0}}
	var values [][]string
	for i, line := range strings.Split(samples, "\n") {
		parts := strings.Split(line, "|")
		c, err := ParseType(parts[0])
		if err != nil || TypeName(c) != parts[0] {
			t.Fatalf("%s is %+v (%v)", parts[0], c, err)
		}
		c.Name, c.Nullable = fmt.Sprint("c", i), nullable && i > 0
		schema.Columns, values = append(schema.Columns, c), append(values, parts[1:])
	}
	rows := tailrace.NewRows(schema)
	for row := range 6 {
		rows.Ops, rows.Versions = append(rows.Ops, []tailrace.Op{tailrace.Insert, tailrace.Delete, tailrace.UpdateAfter}[row%3]), append(rows.Versions, uint64(row))
		for i, c := range schema.Columns {
			cell, err := c.Parse(nil, []byte(values[i][row%len(values[i])]), time.UTC)
			if err != nil {
				t.Fatal(err)
			}
			rows.Columns[i].Append(&c, cell, c.Nullable && row == 5)
		}
	}
	return rows
}

var variants = []Options{
	{Format: Debezium}, {Format: Debezium, DecimalStrings: true}, {Format: Debezium, Bare: true},
	{Format: Debezium, Bare: true, DecimalStrings: true}, {Format: Syncer},
	{Format: Maxwell}, {Format: Canal, Zone: time.FixedZone("", 8*3600)}, {Format: Avro},
}

// decoderFor knows the schemas of Avro as 1 and 2.
func decoderFor(o Options, schema *tailrace.Schema) *Decoder {
	declared := Declared{Types: map[string]string{}}
	for _, c := range schema.Columns {
		if o.Bare || o.Format == Syncer || o.Format == Maxwell {
			declared.Types[c.Name] = TypeName(c)
		}
	}
	d := NewDecoder(o.Format, o.DecimalStrings, func(tailrace.Name) Declared { return declared })
	if o.Format == Avro {
		key, value := NewEncoder(o, schema, "p", "d.t", History{}).AvroSchemas()
		d.Learn(1, key, nil)
		d.Learn(2, value, nil)
	}
	return d
}

func TestEveryValueComesBack(t *testing.T) {
	for _, o := range variants {
		for _, nullable := range []bool{false, true} {
			rows := sampleRows(t, nullable)
			e, d := NewEncoder(o, rows.Schema, "p", "d.t", History{}), decoderFor(o, rows.Schema)
			for row := range rows.Len() {
				m := encode(e, rows, row)[0]
				c, err := d.Open(m)
				if err != nil || o.Format != Avro && !json.Valid(m.Value) || c.Op != rows.Ops[row] || c.Version != uint64(row) || c.Origin != rows.Schema.Name {
					t.Fatalf("%+v: %s gives %+v (%v)", o, m.Value, c, err)
				}
				got, err := d.Row(c, nil)
				if err != nil || len(got.Key) != 1 || o.Format != Syncer && len(got.Fields) != len(rows.Columns) {
					t.Fatalf("%+v: %s gives %+v (%v)", o, m.Value, got, err)
				}
				for i, f := range got.Fields {
					column := rows.Schema.Index(f.Name)
					want, v := rows.Schema.Columns[column], &rows.Columns[column]
					text, null, err := got.Text(nil, i)
					cell, _ := f.Parse(nil, text, time.UTC)
					if err != nil || TypeName(f.Column) != TypeName(want) || null != v.Null(row) || !null && !bytes.Equal(cell, v.Cell(want.Width(), row)) {
						t.Errorf("%+v: row %d of %s comes back as the %s %q (%v)", o, row, TypeName(want), TypeName(f.Column), text, err)
					}
				}
			}
		}
	}
}

func TestSyncersOwnMessage(t *testing.T) {
	d := NewDecoder(Syncer, false, func(tailrace.Name) Declared { return Declared{Types: map[string]string{"id": "bigint"}} })
	c, err := d.Open(Message{Value: []byte(`{"fields": {"qty": 3, "big": "9007199254740993", "price": 0.10}, "eventType": 1, ` +
		`"repo": "shop", "entity": "orders", "id": "17", "primaryKeyName": "id"}`)})
	if err != nil {
		t.Fatal(err)
	}
	row, err := d.Row(c, nil)
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(c.Origin, " ", c.Op, row.Key)
	for i, f := range row.Fields {
		text, _, _ := row.Text(nil, i)
		got += fmt.Sprintf(" %s:%s:%s", f.Name, f.Kind, text)
	}
	if want := "shop.orders U+ [0] id:int64:17 qty:int64:3 big:text:9007199254740993 price:text:0.10"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestRefusals(t *testing.T) {
	const source = `"source":{"db":"d","table":"t"}`
	for value, want := range map[string]string{
		"":                                       "not a JSON object",
		strings.Repeat("[", 1<<20):               "not a JSON object",
		`{"id":1}`:                               "not Debezium's envelope",
		`{"op":"c","after":{}}`:                  "names no database",
		`{"op":"c","after":null,` + source + `}`: "holds no row",
		`{"op":"c","after":{"a":1,"A":2},` + source + `}`:                                                "empty or repeated",
		`{"op":"c","after":{"a":1},` + source + `}`:                                                      `lacks the key's column "id"`,
		`{"schema":{"fields":[{"field":"after"}]},"payload":{"op":"c","after":{"id":1},` + source + `}}`: "not in its schema",
	} {
		d := NewDecoder(Debezium, false, func(tailrace.Name) Declared { return Declared{} })
		c, err := d.Open(Message{Key: []byte(`{"id":1}`), Value: []byte(value)})
		if err == nil {
			_, err = d.Row(c, nil)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s gives %v, want %q", value, err, want)
		}
	}
}

// fuzzDecoder requires that what a decoder lets through makes a valid table, and that a null has no text.
func fuzzDecoder(f *testing.F, options ...Options) {
	rows := sampleRows(f, true)
	for _, o := range options {
		o.Tombstones = true
		e := NewEncoder(o, rows.Schema, "p", "d.t", History{})
		for row := range rows.Len() {
			for _, m := range encode(e, rows, row) {
				f.Add(m.Key, m.Value, m.Exact, row%2 == 0)
			}
		}
	}
	f.Fuzz(func(t *testing.T, key, value, exact []byte, declare bool) {
		d := decoderFor(options[len(options)-1], choose(declare, rows.Schema, &tailrace.Schema{}))
		m := Message{Key: key, Value: choose(len(value) == 0, nil, value), Exact: choose(len(exact) == 0, nil, exact)}
		if _, lacks := d.Lacks(m); lacks {
			return
		}
		c, err := d.Open(m)
		if err != nil || c == nil || c.Truncate {
			return
		}
		row, err := d.Row(c, []string{"c0"})
		if err != nil {
			return
		}
		schema := &tailrace.Schema{Key: row.Key}
		for i, field := range row.Fields {
			field.Kind = choose(field.Kind == "", tailrace.Text, field.Kind)
			schema.Columns = append(schema.Columns, field.Column)
			if text, null, err := row.Text(nil, i); null && len(text) > 0 {
				t.Errorf("a null has the text %q", text)
			} else if cell, failure := field.Parse(nil, text, time.UTC); err == nil && failure == nil && field.Width() > 0 && len(cell) != field.Width() {
				t.Errorf("%q takes %d bytes in %+v", text, len(cell), field.Column)
			}
		}
		if err := schema.Validate(); err != nil {
			t.Error(err)
		}
	})
}

func FuzzDebezium(f *testing.F) { fuzzDecoder(f, variants[0], variants[2]) }

func FuzzSyncer(f *testing.F) { fuzzDecoder(f, variants[4]) }

func FuzzMaxwell(f *testing.F) { fuzzDecoder(f, variants[5]) }

func FuzzCanal(f *testing.F) { fuzzDecoder(f, variants[6]) }

func FuzzAvro(f *testing.F) { fuzzDecoder(f, variants[7]) }

func encode(e *Encoder, rows *tailrace.Rows, row int) []Message {
	e.Registered(1, 2)
	messages, _ := e.Encode(nil, nil, Item{Op: rows.Ops[row], Rows: rows, Row: row, Before: -1, Commit: &tailrace.Commit{}})
	return messages
}

func TestPlain(t *testing.T) {
	zone, err := time.LoadLocation("Asia/Kolkata")
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range [][3]string{
		{"bigint unsigned", "18446744073709551615", "18446744073709551615"},
		{"decimal(9,3)", "-0.050", "-0.050"},
		{"decimal(18,18)", "0.999999999999999999", "0.999999999999999999"},
		{"decimal(30,1)", "-12345678901234567890123456789.0", "-12345678901234567890123456789.0"},
		{"double", "1e300", "1e+300"},
		{"year", "0000", "0"},
		{"date", "0999-02-30", `"0999-02-30"`},
		{"datetime(3)", "2024-01-02 03:04:05.060", `"2024-01-02T03:04:05.060"`},
		{"timestamp(6)", "2024-01-02 23:04:05.000007", `"2024-01-03T04:34:05.000007+05:30"`},
		{"timestamp", "0000-00-00 00:00:00", `"0000-00-00T00:00:00"`},
		{"time", "-838:59:59", `"-838:59:59"`},
		{"text", "é\"\\\x01\n", `"é\"\\\u0001\n"`},
		{"json", `{"a": [1]}`, `{"a": [1]}`},
		{"blob", "\x00\xff", `"AP8="`},
	} {
		c, err := ParseType(test[0])
		if err != nil {
			t.Fatal(err)
		}
		cell, err := c.Parse(nil, []byte(test[1]), time.UTC)
		if err != nil {
			t.Fatal(err)
		}
		c.Name = "v"
		rows := tailrace.NewRows(&tailrace.Schema{Columns: []tailrace.Column{c}})
		rows.Columns[0].Append(&c, cell, false)
		if got := string(NewPlain(rows.Schema, zone).AppendRow(nil, rows, 0)); got != `{"v":`+test[2]+"}" {
			t.Errorf("the %s %q gives %s", test[0], test[1], got)
		}
	}
}
