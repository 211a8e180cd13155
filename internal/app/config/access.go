package config

import (
	"math"
	"regexp"

	"github.com/tailrace-io/tailrace/internal/base/setting"
	"github.com/tailrace-io/tailrace/internal/clickhouse/chconn"
)

// User is one of the embedded warehouse, who can change nothing.
type User struct {
	Password string
	// Reads has what may follow GRANT SELECT ON.
	Reads []string
}

func (w *Warehouse) readListen(v setting.Value) {
	v.Section(setting.Keys{
		"tcp":  func(v setting.Value) { w.TCPPort = int(v.Integer(1, math.MaxUint16)) },
		"http": func(v setting.Value) { w.HTTPPort = int(v.Integer(1, math.MaxUint16)) },
	})
	if w.TCPPort != 0 && w.TCPPort == w.HTTPPort {
		v.Fail("tcp and http have the same port: give one of them another")
	}
}

var userName = regexp.MustCompile(`^[A-Za-z_][\w-]*$`)

func (w *Warehouse) readUsers(v setting.Value) {
	w.Users = map[string]User{}
	v.Each(func(key, v setting.Value) {
		name, u := key.Text(), User{}
		if !key.Learning() && (!userName.MatchString(name) || name == "default" || name == "tailrace") {
			key.Fail("%s cannot be a user's name: use letters, digits, _ and -, and neither default nor tailrace", key)
		}
		found := v.Section(setting.Keys{
			"password": func(v setting.Value) { u.Password = v.Text() },
			"read": func(v setting.Value) {
				for _, item := range v.Items() {
					u.Reads = append(u.Reads, readGrant(item))
				}
			},
		})
		if !found["password"].Given() || len(u.Reads) == 0 {
			v.Missing("a user needs both password and read, as in {password: '${ANALYST_PASSWORD}', read: ['dws.*']}")
		}
		w.Users[name] = u
	})
}

// grantable matches the patterns that a grant can express.
var grantable = regexp.MustCompile(`^([^*?/\[\\.]+)\.([^*?\[\\]*)(\*?)$`)

// readGrant returns a pattern as ClickHouse writes it.
func readGrant(v setting.Value) string {
	text, ok := v.Scalar()
	m := grantable.FindStringSubmatch(text)
	switch {
	case m != nil && m[2] != "":
		return chconn.Quote(m[1]) + "." + chconn.Quote(m[2]) + m[3]
	case m != nil && m[3] != "":
		return chconn.Quote(m[1]) + ".*"
	case ok:
		v.Fail("%s cannot be granted: write database.table, database.prefix* or database.*", v)
	}
	return ""
}
