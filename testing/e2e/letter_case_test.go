package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tailrace-io/tailrace/internal/base/fetch"
	"github.com/tailrace-io/tailrace/internal/test/e2etest"
	"github.com/tailrace-io/tailrace/internal/test/servers"
)

// MySQL takes lower_case_table_names=2 only where files' names ignore case, which it finds out by looking for a file of
// its own in capitals. This library has it find that one.
const ignoreCase = `#define _GNU_SOURCE
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
int stat(const char *path, void *out) { return syscall(SYS_newfstatat, -100, strstr(path, ".LOWER-TEST") ? "." : path, out, 0); }
int __xstat(int version, const char *path, void *out) { return stat(path, out); }
int __xstat64(int version, const char *path, void *out) { return stat(path, out); }`

func caseKeepingMySQL(t *testing.T) *servers.MySQLServer {
	const flag = "--lower-case-table-names=2"
	dir, err := os.MkdirTemp("", "tailrace-") // InnoDB cannot find a path with capitals, as the test's own folder has
	succeed(t, err)
	t.Cleanup(func() { succeed(t, os.RemoveAll(dir)) })
	library := filepath.Join(dir, "ignore-case.so")
	compile := exec.CommandContext(t.Context(), "gcc", "-shared", "-fPIC", "-x", "c", "-o", library, "-")
	compile.Stdin = strings.NewReader(ignoreCase)
	initialize := exec.CommandContext(t.Context(), e2etest.MySQL(t, servers.MySQL84).Tool("mysqld"), "--no-defaults", "--initialize-insecure",
		"--datadir="+filepath.Join(dir, "data"), "--innodb-use-native-aio=0", "--innodb-redo-log-capacity=8M", "--skip-log-bin", "--innodb-doublewrite=OFF", flag)
	initialize.Env = append(os.Environ(), "LD_PRELOAD="+library)
	for _, cmd := range []*exec.Cmd{compile, initialize} {
		_, err := fetch.Run(cmd)
		succeed(t, err)
	}
	return servers.MySQL(t, servers.MySQLDir(dir), servers.MySQLFlags(flag), servers.MySQLEnv("LD_PRELOAD="+library))
}

func TestNamesThatKeepButIgnoreCase(t *testing.T) {
	t.Parallel()
	p := e2etest.New(t, e2etest.WithMySQL(caseKeepingMySQL(t)))
	if got := sourceValue(t, p, "SELECT @@lower_case_table_names"); got != "2" {
		t.Fatalf("lower_case_table_names is %s", got)
	}
	p.Exec(`CREATE TABLE Orders (id INT PRIMARY KEY); INSERT INTO orders VALUES (1), (2); CREATE TABLE Secret (id INT PRIMARY KEY);
		CREATE TABLE Items (id INT PRIMARY KEY, o INT, FOREIGN KEY (o) REFERENCES orders (id) ON DELETE CASCADE);
		INSERT INTO items VALUES (1, 1), (2, 2)`)
	p.Configure("sources: {main: {exclude: ['{db}.Secret*']}}")
	p.CatchUp()
	p.Exec(`INSERT INTO Orders VALUES (3); DELETE FROM ORDERS WHERE id = 1; ALTER TABLE Orders ADD n INT; UPDATE orders SET n = 5;
		INSERT INTO secret VALUES (1); CREATE TABLE Secret2 (id INT PRIMARY KEY); INSERT INTO secret2 VALUES (1);
		CREATE TABLE Draft (id INT PRIMARY KEY); INSERT INTO draft VALUES (1); RENAME TABLE DRAFT TO Notes; INSERT INTO notes VALUES (2)`)
	p.Start()
	p.Wait()
	p.Exec("TRUNCATE NOTES; INSERT INTO notes VALUES (3); CREATE TABLE Gone (id INT PRIMARY KEY); DROP TABLE gone")
	p.Wait()
	p.EqualTable("Orders", "Items", "Notes")
	expectRows(t, p, "SELECT name FROM system.tables WHERE database = '{db}' AND engine = 'View' ORDER BY name", "Items Notes Notes$dropped Orders")
	wantCopies(t, p, 1, "Orders", "Items")
	wantCopies(t, p, 0, "Notes")

	t.Log("the server takes up the spelling of an ALTER")
	p.Exec("ALTER TABLE secret ADD n INT; ALTER TABLE orders ADD m INT; INSERT INTO orders (id) VALUES (4)")
	p.WaitState("{db}.secret", "stopped")
	p.Exec("DELETE FROM orders WHERE id = 2")
	p.Wait("{db}.orders", "{db}.Items")
	p.EqualTable("orders", "Items")
	expectRows(t, p, "SELECT name FROM system.tables WHERE database = '{db}' AND engine = 'View' ORDER BY name", "Items Notes Notes$dropped orders")
	wantCopies(t, p, 1, "orders")
}
