package formats

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/charmap"

	"github.com/tailrace-io/tailrace"
)

// maxDecimalBytes and maxScale hold the 1,000 digits that a column of PostgreSQL can declare.
const (
	maxDecimalBytes = 420
	maxScale        = 1000
)

var errValue = errors.New("malformed")

// appendText appends the [Text] of a JSON value that is not null.
func (f *Field) appendText(dst []byte, v gjson.Result) ([]byte, error) {
	dst, err := f.convert(dst, v)
	if err != nil {
		return dst, fmt.Errorf("%.80s is no value for column %q, of type %s", v.Raw, f.Name, TypeName(f.Column))
	}
	return dst, nil
}

func (f *Field) convert(dst []byte, v gjson.Result) ([]byte, error) {
	if f.endless {
		if end := f.infinity(v); end != "" {
			return append(dst, end...), nil
		}
	}
	switch number := v.Type == gjson.Number; {
	case f.wire == nestedWire:
		return append(dst, v.Raw...), nil
	case v.IsBool():
		return append(dst, choose(v.Bool(), "1", "0")...), nil
	case number && f.wire == float32Wire:
		n, err := strconv.ParseFloat(v.Raw, 32)
		return strconv.AppendFloat(dst, n, 'g', -1, 64), err
	case number && f.wire >= daysWire && f.wire <= nanosWire:
		n, err := strconv.ParseInt(v.Raw, 10, 64)
		if err != nil {
			return dst, err
		}
		return f.convertTime(dst, n)
	case number:
		return f.convertNumber(dst, v.Raw), nil
	case f.wire == geometryWire:
		wkb := v.Get("wkb")
		if wkb.Type != gjson.String {
			return dst, errValue
		}
		return base64.StdEncoding.AppendDecode(binary.LittleEndian.AppendUint32(dst, uint32(v.Get("srid").Int())), []byte(wkb.Str))
	case f.wire == variableWire && v.IsObject():
		return appendUnscaled(dst, v.Get("value").Str, int(v.Get("scale").Int()))
	case f.wire == listWire && v.IsArray():
		var members []string
		for _, member := range v.Array() {
			members = append(members, member.Str)
		}
		return append(dst, strings.Join(members, ",")...), nil
	case v.Type == gjson.JSON:
		return append(dst, v.Raw...), nil
	}
	return f.convertString(dst, v.Str)
}

func (f *Field) convertString(dst []byte, text string) ([]byte, error) {
	switch {
	case f.wire == zonedWire:
		t, err := time.Parse(time.RFC3339Nano, text)
		if t.Equal(time.Unix(0, 0)) && !f.endless {
			return append(dst, "0000-00-00 00:00:00"...), nil
		}
		return t.UTC().AppendFormat(dst, "2006-01-02 15:04:05.999999999"), err
	case f.wire == bytesWire:
		return base64.StdEncoding.AppendDecode(dst, []byte(text))
	case f.wire == latinWire:
		data, err := charmap.ISO8859_1.NewEncoder().String(text)
		return append(dst, data...), err
	case f.wire == decimalWire:
		return appendUnscaled(dst, text, f.scale)
	case f.wire == bitsWire:
		b, err := base64.StdEncoding.DecodeString(text)
		if err != nil || len(b) > maxDecimalBytes {
			return dst, errValue
		}
		slices.Reverse(b)
		return new(big.Int).SetBytes(b).Append(dst, 10), nil
	case f.members != nil:
		return f.appendMembers(dst, text)
	}
	return append(dst, text...), nil
}

// appendUnscaled appends the digits of a decimal that comes as Java's bytes, in base64.
func appendUnscaled(dst []byte, encoded string, scale int) ([]byte, error) {
	b, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(b) == 0 || len(b) > maxDecimalBytes || scale > maxScale || scale < -maxScale {
		return dst, errValue
	}
	n := new(big.Int).SetBytes(b)
	if b[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
	}
	unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(max(scale, -scale))), nil)
	if scale < 0 {
		return n.Mul(n, unit).Append(dst, 10), nil
	}
	return append(dst, new(big.Rat).SetFrac(n, unit).FloatString(scale)...), nil
}

func (f *Field) convertNumber(dst []byte, raw string) []byte {
	// By default Debezium wraps the upper half of BIGINT UNSIGNED around.
	if f.Kind == tailrace.Uint64 && raw[0] == '-' {
		if n, err := strconv.ParseInt(raw, 10, 64); err == nil {
			return strconv.AppendUint(dst, uint64(n), 10)
		}
	}
	if f.Kind == tailrace.Year && raw == "1900" { // what Debezium makes of the year 0000 in a binlog
		return append(dst, '0')
	}
	// Java prints small decimals with an exponent.
	if e := strings.IndexAny(raw, "eE"); f.Kind == tailrace.Decimal && e >= 0 && len(raw)-e <= len("E-99") && e < 100 {
		if r, ok := new(big.Rat).SetString(raw); ok {
			digits, _ := r.FloatPrec()
			return append(dst, r.FloatString(digits)...)
		}
	}
	return append(dst, raw...)
}

func (f *Field) convertTime(dst []byte, n int64) ([]byte, error) {
	const limit = 1 << 59 // microseconds, beyond any date
	switch {
	case f.wire == daysWire && max(n, -n) < limit/86400_000_000:
		n *= 86400e6
	case f.wire == millisWire && max(n, -n) < limit/1000:
		n *= 1000
	case f.wire == nanosWire && n%1000 == 0:
		n /= 1000
	case f.wire != microsWire:
		return dst, errValue
	}
	if f.Kind == tailrace.Time {
		micros := tailrace.Column{Kind: tailrace.Time, Scale: 6}
		if n > 839*3600e6 || n < -839*3600e6 {
			return dst, errValue
		}
		return append(dst, micros.Text(binary.LittleEndian.AppendUint64(nil, uint64(n)), time.UTC)...), nil
	}
	layout := "2006-01-02 15:04:05.999999"
	if f.wire == daysWire || f.Kind == tailrace.Date && n%86400e6 == 0 {
		layout = time.DateOnly
	} else if f.Kind == tailrace.Timestamp && n == 0 {
		return append(dst, "0000-00-00 00:00:00"...), nil
	}
	return time.UnixMicro(n).UTC().AppendFormat(dst, layout), nil
}
