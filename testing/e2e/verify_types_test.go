package e2e

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tailrace-io/tailrace/internal/test/e2etest"
	"github.com/tailrace-io/tailrace/internal/test/servers"
)

// verifiedColumns each have a type, a value, and the least damage to it. Those with the prefix s_ are stored as String.
var verifiedColumns = [][4]string{
	{"tiny", "TINYINT", "-128", "127"},
	{"big", "BIGINT UNSIGNED", "18446744073709551615", "big - 1"},
	{"filled", "INT(8) ZEROFILL", "0", "NULL"},
	{"f", "FLOAT", "16777215", "16777214"},
	{"rounded", "DOUBLE(9,3)", "1.1", "1.1000000000000003"},
	{"d", "DOUBLE", "0.1", "reinterpretAsFloat64(reinterpretAsUInt64(d) + 1)"},
	{"zero", "DOUBLE", "0", "reinterpretAsFloat64(9223372036854775808)"},
	{"wide", "DECIMAL(65,30)", "-100.000000000000000000000000000001", "-100"},
	{"whole", "DECIMAL(5,0)", "100", "1"},
	{"cents", "DECIMAL(5,2) ZEROFILL", "100", "10"},
	{"bits", "BIT(64)", "0xFFFFFFFFFFFFFFFF", "1"},
	{"yr", "YEAR", "0", "2000"},
	{"span", "TIME(6)", "'-00:00:00.000001'", "1"},
	{"hours", "TIME", "'-838:59:59'", "hours + 1"},
	{"day", "DATE", "'1000-01-01'", "day + 1"},
	{"zero_day", "DATE NOT NULL", "'0000-00-00'", "'1970-01-02'"},
	{"no_day", "DATE", "'2023-02-29'", "'2023-03-01'"},
	{"early", "DATETIME(3)", "'0000-01-01 01:02:03.456'", "'2000-01-01 00:00:00'"},
	{"late", "DATETIME(6)", "'9999-12-31 23:59:59.999999'", "NULL"},
	{"dt", "DATETIME", "'2024-03-31 02:30:00'", "dt + 1"},
	{"ts", "TIMESTAMP(2) NULL", "'2024-10-27 00:30:00.01'", "ts + 3600"},
	{"zero_ts", "TIMESTAMP NULL", "0", "toDateTime(0)"},
	{"absent", "VARCHAR(9)", "NULL", "''"},
	{"letter", "VARCHAR(9)", "'N'", "NULL"},
	{"padded", "VARCHAR(9)", "'a '", "'a'"},
	{"latin", "CHAR(9) CHARACTER SET latin1", "'é€'", "'e€'"},
	{"sixteen", "TEXT CHARACTER SET utf16", "'😀'", "'😁'"},
	{"chinese", "VARCHAR(9) CHARACTER SET gbk", "'中文'", "'??'"},
	{"fixed", "BINARY(3)", "'a'", "'a'"},
	{"bytes", "BLOB", "X'FF00'", "unhex('FF')"},
	{"choice", "ENUM('b', 'é') CHARACTER SET latin1", "'é'", "'2'"},
	{"several", "SET('a', 'b')", "'b,a'", "'b,a'"},
	{"doc", "JSON", `'{"b": 1.0, "a": ["é"]}'`, "replace(doc, '1.0', '1')"},
	{"place", "GEOMETRY", "POINT(1, 2)", "substring(place, 5)"},
	{"wider", "INT", "-5", "-5.01"},
	{"doubled", "FLOAT", "0.1", "0.1"},
	{"s_int", "INT ZEROFILL", "7", "'07'"},
	{"s_float", "FLOAT", "1.1754944e-38", "'1.1754945e-38'"},
	{"s_double", "DOUBLE", "0.30000000000000004", "'0.3'"},
	{"s_decimal", "DECIMAL(5,2)", "-0.5", "'-0.5'"},
	{"s_bit", "BIT(9)", "256", "'255'"},
	{"s_year", "YEAR", "0", "'0'"},
	{"s_date", "DATE", "'2019-00-00'", "'2019-01-01'"},
	{"s_datetime", "DATETIME(1)", "'2020-01-01 00:00:00'", "'2020-01-01 00:00:00'"},
	{"s_time", "TIME(2)", "'-01:02:03.4'", "'01:02:03.40'"},
	{"s_timestamp", "TIMESTAMP(1) NULL", "'2024-07-01 12:00:00'", "'2024-07-01 13:00:00.0'"},
}

// awkwardDoubles returns rows of doubles from every part of their range, and on both sides of powers of two.
func awkwardDoubles() string {
	random := rand.New(rand.NewPCG(1, 2))
	rows := []string{"(0, -0e0)", fmt.Sprintf("(1, %g)", math.MaxFloat64)}
	for exponent := -1074; exponent <= 1023; exponent++ {
		power := math.Ldexp(1, exponent)
		for _, x := range []float64{power, math.Nextafter(power, 0), -math.Nextafter(power, math.Inf(1)), power * (1 + random.Float64())} {
			rows = append(rows, fmt.Sprintf("(%d, %.17e)", len(rows), x))
		}
	}
	return strings.Join(rows, ", ")
}

func TestVerifyFindsDamageToEveryType(t *testing.T) {
	for _, run := range []struct {
		name    string
		version servers.Version
		zone    string
	}{
		{"8.4", servers.MySQL84, "UTC"},
		{"8.4 without the zone", servers.MySQL84, "Europe/Berlin"},
		{"8.0", servers.MySQL80, "UTC"},
		{"9", servers.MySQL9, "UTC"},
		{"MariaDB", servers.MariaDB, "UTC"},
	} {
		t.Run(run.name, func(t *testing.T) {
			t.Parallel()
			p := e2etest.New(t, e2etest.WithMySQL(e2etest.MySQL(t, run.version)))
			var definitions, values, updates, types, want []string
			for i, c := range verifiedColumns {
				definitions, values = append(definitions, c[0]+" "+c[1]), append(values, c[2])
				updates = append(updates, fmt.Sprintf("UPDATE %s = %s WHERE id = %d", c[0], c[3], i+1))
				want = append(want, fmt.Sprintf("t changed id=%d %s", i+1, c[0]))
				if strings.HasPrefix(c[0], "s_") {
					types = append(types, c[0]+": String")
				}
			}
			p.Exec(fmt.Sprintf(`SET NAMES utf8mb4, sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+00:00';
				CREATE TABLE t (id INT PRIMARY KEY, %s) CHARSET utf8mb4; INSERT INTO t SELECT n, %s FROM %s WHERE n <= %d;
				INSERT INTO t (id, zero_day) VALUES (0, '2024-02-29');
				CREATE TABLE doubles (id INT PRIMARY KEY, d DOUBLE); INSERT INTO doubles VALUES %s;
				CREATE TABLE shifted (id INT PRIMARY KEY, a VARCHAR(9), b VARCHAR(9)); INSERT INTO shifted VALUES (1, 'x,', 'y');
				CREATE TABLE shaped (id INT PRIMARY KEY, total DECIMAL(9,2), state VARCHAR(9), at TIMESTAMP NULL, secret INT) CHARSET utf8mb4;
				INSERT INTO shaped VALUES (1, 10, 'paid', '2024-07-01 23:30:00', 1), (2, 1, 'Draft', NULL, 2), (3, NULL, 'new', NULL, 3)`,
				strings.Join(definitions, ", "), strings.Join(values, ", "), counting, len(verifiedColumns), awkwardDoubles()))
			if p.MySQL.IsMariaDB() {
				p.Exec(`CREATE TABLE uuids (id UUID PRIMARY KEY, ip INET6); INSERT INTO uuids VALUES
					('123e4567-e89b-12d3-a456-426655440000', '::1'), ('018f3a2b-0000-7000-8000-000000000001', '::2')`)
			}
			p.Configure(`time_zone: ` + run.zone + `
tables:
  '{db}.t': {types: {wider: 'Decimal(20, 2)', doubled: Float64, ` + strings.Join(types, ", ") + `}}
  '{db}.shaped': {exclude_columns: [secret], where: "state <> 'draft'", set: {third: total / 3, day: DATE(at), state: UPPER(state)}}`)
			p.Start()
			p.Wait()
			damage(p, "ALTER TABLE <t> "+strings.Join(updates, ", "), "ALTER TABLE <shifted> UPDATE a = 'x', b = ',y' WHERE 1",
				"ALTER TABLE <shaped> UPDATE day = day + 1, third = 3.33 WHERE id = 1",
				"INSERT INTO <shaped> (id, total, state, _sign, _version) VALUES (2, 1, 'DRAFT', 1, OLD)")
			want = append(want, "shifted changed id=1 a b", "shaped changed id=1 third day", "shaped extra id=2")
			if p.MySQL.IsMariaDB() {
				damage(p, "ALTER TABLE <uuids> UPDATE ip = '::3' WHERE ip = '::2'")
				want = append(want, "uuids changed id=018f3a2b-0000-7000-8000-000000000001 ip")
			}
			runVerify(t, p, 1).expect(t, want...)
			runVerify(t, p, 0, "--repair")
		})
	}
}

func TestVerifyFindsEveryCaseEqual(t *testing.T) {
	for _, version := range []servers.Version{servers.MySQL84, servers.MariaDB} {
		t.Run(string(version), func(t *testing.T) {
			t.Parallel()
			p := newCasesPipeline(t, version, 1)
			for _, c := range prepareCases(t, p, version) {
				for _, part := range c.parts[1:] {
					p.ExecIn(c.database, part)
				}
			}
			p.Configure("{time_zone: Asia/Shanghai, sources: {main: {tables: ['{db}_*.*']}}}")
			p.Start()
			p.Wait()
			runVerify(t, p, 0).expect(t)
		})
	}
}

// The server has values that it could not have been sent, and a zone that it knows.
func TestVerifyAboveMaxAllowedPacket(t *testing.T) {
	t.Parallel()
	p := e2etest.New(t, e2etest.WithMySQL(servers.MySQL(t, servers.MySQLTimeZones("Europe/Berlin"))))
	p.Exec(`CREATE TABLE t (id INT PRIMARY KEY, b LONGBLOB, l LONGTEXT CHARSET latin1, at TIMESTAMP NULL);
		INSERT INTO t SELECT n, REPEAT('b', 300000), REPEAT('é', 300000), '2024-07-01 23:30:00'
		FROM ` + counting + ` WHERE n <= 2;
		CREATE TABLE docs (id INT PRIMARY KEY, j JSON); INSERT INTO docs VALUES (1, JSON_ARRAY(REPEAT('j', 300000))), (2, '1')`)
	p.Configure("{time_zone: Europe/Berlin, tables: {'{db}.t': {set: {day: DATE(at)}, types: {at: String}}}}")
	p.CatchUp()
	runVerify(t, p, 0).expect(t)
	p.Exec("SET GLOBAL max_allowed_packet = 65536")
	damage(p, "ALTER TABLE <t> UPDATE b = concat(b, '!'), l = NULL WHERE id = 2")
	if r := p.Command("verify"); r.Code != 1 || !strings.HasSuffix(r.Stdout, "of 2 rows\n  changed  id=2  in b, l\n") ||
		!logged(r.Stdout, ".docs: failed", "max_allowed_packet") {
		t.Error(r)
	}
}
