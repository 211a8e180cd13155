package chconn

import (
	"encoding/binary"
	"slices"
)

// Width returns the size of each value, or 0 for strings. No other type of varying size is sent.
func (c Column) Width() int {
	if c.Type == "String" || c.Type == "Nullable(String)" {
		return 0
	}
	return len(c.Data) / max(c.Rows, 1)
}

// CutString returns the first value of some strings' Data, and the rest.
func CutString(data []byte) (value, rest []byte) {
	length, n := binary.Uvarint(data)
	return data[n:][:length], data[n:][length:]
}

// Splitter deals the rows of blocks out, and keeps its buffers from one to the next.
type Splitter struct {
	parts [][]Column
	// rows has the numbers of each part's.
	rows [][]int
}

// Split returns n blocks, given the place of each row. They are valid until the next call, and some may have no rows.
func (s *Splitter) Split(block []Column, places []int, n int) [][]Column {
	s.parts, s.rows = resize(s.parts, n), resize(s.rows, n)
	for i := range n {
		s.parts[i], s.rows[i] = resize(s.parts[i], len(block)), s.rows[i][:0]
	}
	for row, place := range places {
		s.rows[place] = append(s.rows[place], row)
	}
	for k, c := range block {
		width := c.Width()
		for i, rows := range s.rows {
			to := &s.parts[i][k]
			to.Name, to.Type, to.Rows, to.Nulls = c.Name, c.Type, len(rows), to.Nulls[:0]
			if len(c.Nulls) > 0 {
				to.Nulls = gather(to.Nulls, c.Nulls, 1, rows)
			}
			if width > 0 {
				to.Data = gather(to.Data, c.Data, width, rows)
			} else {
				to.Data = slices.Grow(to.Data[:0], (len(c.Data)/max(c.Rows, 1)+1)*len(rows))
			}
		}
		if width == 0 {
			s.dealStrings(k, c.Data, places)
		}
	}
	return s.parts
}

func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

func (s *Splitter) dealStrings(column int, data []byte, places []int) {
	for _, place := range places {
		_, rest := CutString(data)
		to := &s.parts[place][column]
		to.Data, data = append(to.Data, data[:len(data)-len(rest)]...), rest
	}
}

// gather returns the values of some rows, in a buffer. The usual widths are moved without a call.
func gather(to, from []byte, width int, rows []int) []byte {
	to = resize(to, width*len(rows))
	for i, row := range rows {
		switch width {
		case 1:
			to[i] = from[row]
		case 4:
			*(*[4]byte)(to[4*i:]) = [4]byte(from[4*row:])
		case 8:
			*(*[8]byte)(to[8*i:]) = [8]byte(from[8*row:])
		default:
			copy(to[width*i:], from[width*row:][:width])
		}
	}
	return to
}
