package formats

import (
	"crypto/md5"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tailrace-io/tailrace"
)

const (
	// unavailable is what Debezium writes for a large value that an update left as it was.
	unavailable = "__debezium_unavailable_value"
	// variableDecimal is Debezium's name for a numeric that has no scale.
	variableDecimal = "io.debezium.data.VariableScaleDecimal"
	// widestDecimal is the size of MySQL's, and so the most that layers can compute with.
	widestDecimal = "(65,30)"
)

// placeholders has the JSON of [unavailable] in each type of column.
var placeholders = func() map[string]bool {
	uuid := md5.Sum([]byte(unavailable))
	uuid[6], uuid[8] = uuid[6]&0x0f|0x30, uuid[8]&0x3f|0x80
	store := fmt.Sprintf("{%q:%[1]q}", unavailable)
	encoded := base64.StdEncoding.EncodeToString([]byte(unavailable))
	all := map[string]bool{}
	for _, form := range []any{
		unavailable, []string{unavailable}, encoded, []string{encoded}, []rune(unavailable), store, json.RawMessage(store),
		[]string{fmt.Sprintf("%x-%x-%x-%x-%x", uuid[:4], uuid[4:6], uuid[6:8], uuid[8:10], uuid[10:])},
	} {
		text, _ := json.Marshal(form) // none can fail
		all[string(text)] = true
	}
	return all
}()

// Omitted reports whether the message has left a field's value out, because that stays as it was.
func (r *Row) Omitted(field int) bool { return r.mayOmit && placeholders[r.values[field].Raw] }

// forPostgres fits a field to PostgreSQL's values. Its instants include the first of 1970, which a Timestamp lacks.
func (f *Field) forPostgres() {
	if f.Kind == tailrace.Timestamp {
		f.Kind = tailrace.DateTime
	}
	f.endless = f.Kind == tailrace.Date || f.Kind == tailrace.DateTime
}

// infinity returns the last or the first date in place of an infinite one, or else "". Debezium writes those as words, or
// as numbers near the ends of their type.
func (f *Field) infinity(v gjson.Result) string {
	var beyond int64
	switch f.wire {
	case daysWire:
		beyond = 2_146_000_000
	case millisWire, microsWire, nanosWire:
		beyond = 9_223_372_036_000_000_000
	default:
		beyond = 1<<63 - 1
	}
	last, first := "9999-12-31 23:59:59.999999", "0001-01-01 00:00:00.000000"
	width := len("9999-12-31")
	if f.Kind == tailrace.DateTime {
		width = len(strings.TrimSuffix(last[:len("9999-12-31 23:59:59.")+f.Scale], "."))
	}
	switch n := v.Int(); {
	case v.Str == "infinity", v.Type == gjson.Number && n >= beyond:
		return last[:width]
	case v.Str == "-infinity", v.Type == gjson.Number && n <= -beyond:
		return first[:width]
	}
	return ""
}

// isVariableDecimal reports whether a value with no schema is a numeric that has no scale. A column of JSON would be a string.
func isVariableDecimal(v gjson.Result) bool {
	return v.IsObject() && len(v.Map()) == 2 && v.Get("scale").Type == gjson.Number && v.Get("value").Type == gjson.String
}
