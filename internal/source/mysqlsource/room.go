package mysqlsource

import "github.com/tailrace-io/tailrace"

// Room is the size of a table's last batch. Reserving as much for the next spares its buffers the copying by which
// they would grow.
type Room struct {
	rows  int
	bytes []int
}

// Measure returns the room that rows take, and a little more.
func Measure(r *tailrace.Rows) Room {
	room := Room{rows: r.Len() + r.Len()/16, bytes: make([]int, len(r.Columns))}
	for i := range r.Columns {
		room.bytes[i] = len(r.Columns[i].Data) + len(r.Columns[i].Data)/16
	}
	return room
}

// times returns the room for a batch that is larger by a factor.
func (room Room) times(factor float64) Room {
	larger := Room{rows: int(float64(room.rows) * factor)}
	for _, n := range room.bytes {
		larger.bytes = append(larger.bytes, int(float64(n)*factor))
	}
	return larger
}

// Reserve gives empty rows that much room.
func (room Room) Reserve(r *tailrace.Rows) {
	if len(room.bytes) != len(r.Columns) {
		return
	}
	r.Ops, r.Versions = make([]tailrace.Op, 0, room.rows), make([]uint64, 0, room.rows)
	for i, c := range r.Schema.Columns {
		v := &r.Columns[i]
		v.Data = make([]byte, 0, room.bytes[i])
		if c.Width() == 0 {
			v.Ends = make([]uint32, 0, room.rows)
		}
		if c.Nullable {
			v.Nulls = make([]byte, 0, room.rows)
		}
	}
}
