package formats

import (
	"errors"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tailrace-io/tailrace"
)

func (c *Change) openSyncer(value gjson.Result) error {
	op, known := map[string]tailrace.Op{"0": tailrace.Insert, "1": tailrace.UpdateAfter, "2": tailrace.Delete}[value.Get("eventType").Raw]
	if !known {
		return errors.New(`it is not syncer's message, since it has no known "eventType"`)
	}
	c.Op, c.Origin = op, tailrace.Name{Database: value.Get("repo").Str, Table: value.Get("entity").Str}
	if names := value.Get("primaryKeyName").Str; names != "" {
		c.keyNames = strings.Split(names, ",")
	}
	c.id, c.row = value.Get("id"), value.Get("fields")
	if !c.row.Exists() && op == tailrace.Delete {
		c.row = gjson.Parse("{}")
	}
	return nil
}

func (e *Encoder) syncer(b []byte, m *Message, it Item) []byte {
	b = e.appendRow(append(b, `{"fields":`...), it.Rows, it.Row, e.all, m)
	if e.Before && it.Before >= 0 {
		b = e.appendRow(append(b, `,"before":`...), it.Rows, it.Before, e.all, nil)
	}
	b = append(append(append(b, `,"eventType":`...), "0112"[it.Op]), e.source...)
	if len(e.schema.Key) > 0 {
		b = append(appendString(append(b, `,"id":`...), m.Key), e.keyName...)
	}
	return append(b, '}')
}
