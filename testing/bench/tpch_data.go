package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/go-sql-driver/mysql"

	"github.com/tailrace-io/tailrace/internal/base/fetch"
)

// TPC-H's data and queries come from DuckDB's extension, and are kept in the user's cache folder.
const duckDBVersion = "1.5.5"

// tpchScript takes the folder of the packages, a scale, and a folder to which it writes a file for each table and query.
const tpchScript = `
import glob, os, sys
packages, scale, folder = sys.argv[1:]
sys.path.insert(0, packages)
import duckdb
extension, = glob.glob(glob.escape(packages) + '/**/tpch.duckdb_extension', recursive=True)
os.mkdir(folder)
os.chdir(folder)
db = duckdb.connect()
db.load_extension(extension)
db.execute(f'CALL dbgen(sf = {float(scale)})')
for table, in db.execute('SHOW TABLES').fetchall():
    db.execute(f"COPY {table} TO '{table}.tsv' (HEADER false, DELIMITER '\t', QUOTE '')")
for number, query in db.execute('FROM tpch_queries()').fetchall():
    with open(f'q{number}.sql', 'w') as file:
        file.write(query)
`

type tpchTable struct{ name, columns, key, indexes string }

// tpchTables have an index for each foreign key, and for the dates by which most queries choose their rows.
var tpchTables = []tpchTable{
	{"region", "r_regionkey INT, r_name CHAR(25), r_comment VARCHAR(152)", "r_regionkey", ""},
	{"nation", "n_nationkey INT, n_name CHAR(25), n_regionkey INT, n_comment VARCHAR(152)", "n_nationkey", ", KEY (n_regionkey)"},
	{"supplier", "s_suppkey INT, s_name CHAR(25), s_address VARCHAR(40), s_nationkey INT, s_phone CHAR(15), s_acctbal DECIMAL(15,2), " +
		"s_comment VARCHAR(101)", "s_suppkey", ", KEY (s_nationkey)"},
	{"customer", "c_custkey INT, c_name VARCHAR(25), c_address VARCHAR(40), c_nationkey INT, c_phone CHAR(15), c_acctbal DECIMAL(15,2), " +
		"c_mktsegment CHAR(10), c_comment VARCHAR(117)", "c_custkey", ", KEY (c_nationkey)"},
	{"part", "p_partkey INT, p_name VARCHAR(55), p_mfgr CHAR(25), p_brand CHAR(10), p_type VARCHAR(25), p_size INT, p_container CHAR(10), " +
		"p_retailprice DECIMAL(15,2), p_comment VARCHAR(23)", "p_partkey", ""},
	{"partsupp", "ps_partkey INT, ps_suppkey INT, ps_availqty INT, ps_supplycost DECIMAL(15,2), ps_comment VARCHAR(199)",
		"ps_partkey, ps_suppkey", ", KEY (ps_suppkey)"},
	{"orders", "o_orderkey INT, o_custkey INT, o_orderstatus CHAR(1), o_totalprice DECIMAL(15,2), o_orderdate DATE, o_orderpriority CHAR(15), " +
		"o_clerk CHAR(15), o_shippriority INT, o_comment VARCHAR(79)", "o_orderkey", ", KEY (o_custkey), KEY (o_orderdate)"},
	{"lineitem", "l_orderkey INT, l_partkey INT, l_suppkey INT, l_linenumber INT, l_quantity DECIMAL(15,2), l_extendedprice DECIMAL(15,2), " +
		"l_discount DECIMAL(15,2), l_tax DECIMAL(15,2), l_returnflag CHAR(1), l_linestatus CHAR(1), l_shipdate DATE, l_commitdate DATE, " +
		"l_receiptdate DATE, l_shipinstruct CHAR(25), l_shipmode CHAR(10), l_comment VARCHAR(44)",
		"l_orderkey, l_linenumber", ", KEY (l_partkey, l_suppkey), KEY (l_suppkey), KEY (l_shipdate)"},
}

// tpchData is TPC-H's database at one scale. Rows that are to come back wait in the database spare.
type tpchData struct {
	*bench
	database, folder string
	rows             map[string]int
	refreshes        int
}

func (b *bench) fetchTPCH(scale float64) (folder string) {
	packages := must(fetch.Python(b.ctx, "duckdb-"+duckDBVersion, "duckdb=="+duckDBVersion, "duckdb-extension-tpch=="+duckDBVersion))
	return must(fetch.Once(b.ctx, fmt.Sprintf("tpch-%s-%g", duckDBVersion, scale), func(dir string) error {
		_, err := fetch.Run(exec.CommandContext(b.ctx, "python3", "-c", tpchScript, packages, fmt.Sprintf("%g", scale), dir))
		return err
	}))
}

// loadTPCH makes and fills the tables, which the binlog does not show.
func (b *bench) loadTPCH(database string, scale float64) *tpchData {
	d := &tpchData{bench: b, database: database, folder: b.fetchTPCH(scale), rows: map[string]int{}}
	b.exec("SET GLOBAL local_infile = ON; CREATE DATABASE %s; CREATE DATABASE spare", database)
	for _, t := range tpchTables {
		file := filepath.Join(d.folder, t.name+".tsv")
		mysql.RegisterLocalFile(file)
		columns := strings.ReplaceAll(t.columns+", ", ", ", " NOT NULL, ") + "PRIMARY KEY (" + t.key + ")"
		b.exec("CREATE TABLE %s.%s (%s%s); CREATE TABLE spare.%[2]s (%[3]s)", database, t.name, columns, t.indexes)
		b.exec("SET sql_log_bin = 0; LOAD DATA LOCAL INFILE %q INTO TABLE %s.%s; ANALYZE TABLE %[2]s.%[3]s", file, database, t.name)
		var rows int
		check(b.mysql.DB().QueryRowContext(b.ctx, "SELECT COUNT(*) FROM "+database+"."+t.name).Scan(&rows))
		d.rows[t.name] = rows
	}
	return d
}

// sql returns one of the queries, as it was fetched.
func (d *tpchData) sql(number int) string {
	return string(must(os.ReadFile(filepath.Join(d.folder, fmt.Sprintf("q%d.sql", number)))))
}

func (d *tpchData) remove() {
	d.exec("DROP DATABASE spare")
	d.drop(d.database)
}

// disturb changes every table in a transaction each. It puts back the rows that the last call changed or deleted. Then it
// takes about one row in fifty for each column but the key's, and gives those another row's value; and deletes as many.
func (d *tpchData) disturb(random *rand.Rand) {
	for _, t := range tpchTables {
		script := fmt.Sprintf("USE %s; BEGIN; REPLACE INTO %s SELECT * FROM spare.%[2]s; DELETE FROM spare.%[2]s;", d.database, t.name)
		shuffled := func(limit int) string {
			return fmt.Sprintf("ORDER BY (%d + %s) * %d %% 1000003, %s LIMIT %d",
				random.IntN(1e6), strings.ReplaceAll(t.key, ",", " * 8191 +"), 1+random.IntN(1e6), t.key, limit)
		}
		change := func(statement string) {
			some := shuffled(1 + d.rows[t.name]/50)
			script += fmt.Sprintf("INSERT IGNORE INTO spare.%s SELECT * FROM %[1]s %s; %s %[2]s;", t.name, some, statement)
		}
		for column := range strings.SplitSeq(t.columns, ", ") {
			if name, _, _ := strings.Cut(column, " "); !strings.Contains(t.key, name) {
				script += fmt.Sprintf("SET @value = (SELECT %s FROM %s %s);", name, t.name, shuffled(1))
				change(fmt.Sprintf("UPDATE %s SET %s = @value", t.name, name))
			}
		}
		change("DELETE FROM " + t.name)
		d.exec("%s COMMIT", script)
	}
}

// refreshOrders is the number of orders that a refresh inserts, and that it deletes.
const refreshOrders = 1000

// prepareRefresh returns a transaction that inserts the orders which the one before deleted, and deletes the next ones, all
// with their line items.
func (d *tpchData) prepareRefresh() (script string) {
	const keys = 4 * refreshOrders // one key in four is used
	batches := max(d.rows["orders"]/refreshOrders-1, 1)
	first := keys * (1 + d.refreshes%batches)
	d.refreshes++
	for _, t := range []struct{ name, key string }{{"orders", "o_orderkey"}, {"lineitem", "l_orderkey"}} {
		next := fmt.Sprintf("%s BETWEEN %d AND %d", t.key, first, first+keys-1)
		d.exec("SET sql_log_bin = 0; USE %s; DELETE s FROM spare.%s s JOIN %[2]s USING (%s); INSERT INTO spare.%[2]s SELECT * FROM %[2]s WHERE %[4]s",
			d.database, t.name, t.key, next)
		script += fmt.Sprintf("INSERT INTO %s SELECT * FROM spare.%[1]s WHERE NOT %s; DELETE FROM %[1]s WHERE %[2]s;", t.name, next)
	}
	return fmt.Sprintf("USE %s; BEGIN; %s COMMIT", d.database, script)
}
