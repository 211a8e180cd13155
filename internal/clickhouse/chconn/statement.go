package chconn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/tailrace-io/tailrace/internal/base/retry"
)

// idLinger is the longest that the server is expected to keep the id of a statement which it has answered.
const idLinger = 3 * time.Second

// Exec runs a statement. Under an id that is not empty, it is refused while another runs with the same. The last under
// that id may have gone through another connection, so a refusal counts only once it has lasted.
func (p *Pool) Exec(ctx context.Context, id, statement string) error {
	for deadline, pause := time.Now().Add(idLinger), 5*time.Millisecond; ; pause *= 2 {
		err := p.statement(ctx, id, nil, func(ctx context.Context, conn clickhouse.Conn) error { return conn.Exec(ctx, statement) })
		if proto.Error(Code(err)) != proto.ErrQueryWithSameIDIsAlreadyRunning || time.Now().After(deadline) {
			return err
		}
		if err := retry.Sleep(ctx, min(pause, time.Until(deadline))); err != nil {
			return err
		}
	}
}

// Query returns the whole of a small result as text. Each of its columns is a String or an integer.
func (p *Pool) Query(ctx context.Context, query string) (result [][]string, _ error) {
	err := p.statement(ctx, "", clickhouse.Settings{"log_queries": 0}, func(ctx context.Context, conn clickhouse.Conn) error {
		rows, err := conn.Query(ctx, query)
		if err != nil {
			return err
		}
		var cells []any
		for _, column := range rows.ColumnTypes() {
			cells = append(cells, reflect.New(column.ScanType()).Interface())
		}
		for err == nil && rows.Next() {
			err = rows.Scan(cells...)
			result = append(result, texts(cells))
		}
		return cmp.Or(rows.Close(), err)
	})
	if err != nil {
		return nil, err
	}
	return result, nil
}

// texts returns what some pointers lead to. NULL is empty.
func texts(cells []any) []string {
	row := make([]string, len(cells))
	for i, cell := range cells {
		if value := reflect.Indirect(reflect.ValueOf(cell).Elem()); value.IsValid() {
			row[i] = fmt.Sprint(value)
		}
	}
	return row
}

// statement runs something through clickhouse-go, with some settings besides the usual ones.
func (p *Pool) statement(ctx context.Context, id string, own clickhouse.Settings, run func(context.Context, clickhouse.Conn) error) error {
	return p.supervise(ctx, id, func(ctx context.Context, id string) error {
		for {
			s, err := take(ctx, p, &p.sessions, p.openSession)
			if err != nil {
				return err
			}
			err = run(clickhouse.Context(withoutDeadline{ctx}, clickhouse.WithQueryID(id), clickhouse.WithSettings(own)), s)
			if err == nil {
				give(p, &p.sessions, s, s.address)
				return nil
			}
			s.close()
			if !errors.Is(err, errSpent) {
				return err
			}
		}
	})
}

// withoutDeadline ends with its context but hides the deadline, of which clickhouse-go would make a max_execution_time.
// Under some profiles that cuts a result short without an error.
type withoutDeadline struct{ context.Context }

func (withoutDeadline) Deadline() (time.Time, bool) { return time.Time{}, false }
