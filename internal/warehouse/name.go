package warehouse

import (
	"fmt"
	"regexp"

	"github.com/tailrace-io/tailrace"
)

// nameBytes is what a file's name leaves for those of a database and a table. ClickHouse keeps a dropped table as
// DATABASE.TABLE.UUID.sql, and our longest suffix is that of a changelog.
const nameBytes = 255 - len("..") - 36 - len(".sql") - len("%24binlog")

var plainInFileName = regexp.MustCompile(`\w`)

// checkNameLength refuses a name that ClickHouse cannot make a file of. Its own error for that is one of the file
// system, which looks like one that would pass.
func checkNameLength(name tailrace.Name) error {
	both := name.Database + name.Table
	if size := len(both) + 2*len(plainInFileName.ReplaceAllString(both, "")); size > nameBytes {
		return fmt.Errorf("its name is too long for ClickHouse, where it takes %d bytes of at most %d, three for each that is no "+
			"ASCII letter, digit or _; give it a shorter one with routes", size, nameBytes)
	}
	return nil
}

func suffixed(name tailrace.Name, suffix string) tailrace.Name {
	return tailrace.Name{Database: name.Database, Table: name.Table + suffix}
}
