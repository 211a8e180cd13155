package warehouse

import (
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
)

// On a cluster, all that has one key is on one shard: the row's versions, its records and its history. So every statement
// that moves rows between tables runs on each shard by itself.
//
// A key's shard is the sum of xxHash64 over the texts of its numbers and strings, modulo the number of shards. A number
// counts by its whole part, and NULL as 0. No cast that the writer makes changes that sum. Dates and floats are left out,
// since those casts would. A table with no other key, or none at all, is on the first shard.

// placing returns the indexes of the fields that decide a row's shard.
func (s *Storage) placing() (indexes []int) {
	columns, fields := s.Columns(), s.dataFields()
	for _, k := range s.Schema.Key {
		c := columns[k]
		own := c.Stored == MemberColumn || isHistory(s.Schema) && c.Name == openedColumn
		if !own && (c.Type.numeric().Valid() || c.Type.Base == stringType) {
			indexes = append(indexes, slices.Index(fields, c.fields()[0]))
		}
	}
	return indexes
}

// keepsPlaces reports whether the rows of one storage are on the right shards for another that is derived from it.
func keepsPlaces(before, after *Storage, derived []derivation) bool {
	var was []int
	for _, i := range after.placing() {
		was = append(was, slices.Index(before.dataFields(), derived[i].from))
	}
	return before.keyless() == after.keyless() && slices.Equal(slices.Sorted(slices.Values(was)), slices.Sorted(slices.Values(before.placing())))
}

// places returns the shard of each row of a block that starts with the storage's fields.
func (s *Storage) places(block []chconn.Column, shards int) []int {
	sums := make([]uint64, block[0].Rows)
	var buffer []byte
	for _, i := range s.placing() {
		column := block[i]
		typ, _ := parseType(column.Type) // the encoder has written it
		data, width := column.Data, column.Width()
		for row := range sums {
			var value []byte
			if width == 0 {
				value, data = chconn.CutString(data)
			} else {
				buffer = appendWholePart(buffer[:0], &typ, data[row*width:][:width])
				value = buffer
			}
			if len(column.Nulls) == 0 || column.Nulls[row] == 0 {
				sums[row] += xxhash.Sum64(value)
			}
		}
	}
	places := make([]int, len(sums))
	for row, sum := range sums {
		places[row] = int(sum % uint64(shards))
	}
	return places
}

// appendWholePart appends the digits of an integer or a decimal, which is given as the server stores it.
func appendWholePart(text []byte, typ *Type, value []byte) []byte {
	bits, negative := 8*len(value), typ.Base[0] != 'U' && value[len(value)-1] >= 0x80
	if bits <= 64 && typ.Scale == 0 {
		var n uint64
		for i, b := range value {
			n |= uint64(b) << (8 * i)
		}
		if negative {
			return strconv.AppendInt(text, int64(n<<(64-bits))>>(64-bits), 10)
		}
		return strconv.AppendUint(text, n, 10)
	}
	value = slices.Clone(value)
	slices.Reverse(value)
	n := new(big.Int).SetBytes(value)
	if negative {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(bits)))
	}
	return n.Quo(n, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(typ.Scale)), nil)).Append(text, 10)
}

// placeSQL returns the shard of a row, given the fields that decide it as their table has them.
func placeSQL(placing []field, shards int) string {
	terms := []string{"toUInt64(0)"}
	for _, f := range placing {
		value := f.quoted()
		if f.typ.Base == decimalType {
			value = "toInt256(" + value + ")"
		}
		terms = append(terms, "ifNull(xxHash64(toString("+value+")), toUInt64(0))")
	}
	return fmt.Sprintf("(%s) %% %d", strings.Join(terms, " + "), shards)
}
