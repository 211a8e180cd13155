package warehouse

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/tailrace-io/tailrace/internal/base/rules"
)

const readerXML = `<users><reader><password/><networks><ip>::/0</ip></networks><profile>default</profile>
<grants>
  <query>GRANT SELECT(id) ON TestGrantOnViewIsEnough.plain</query>
  <query>GRANT SELECT ON TestGrantOnViewIsEnough.policed*</query>
</grants>
<databases><TestGrantOnViewIsEnough><table name="policed$rows"><filter>id = 1</filter></table></TestGrantOnViewIsEnough></databases>
</reader></users>`

func (r *rig) expectAsReader(query, want string) {
	r.Helper()
	request, err := http.NewRequestWithContext(r.Context(), http.MethodPost, "http://reader@"+r.server.HTTPAddr(), strings.NewReader(strings.ReplaceAll(query, "DB", r.database)))
	r.must(err)
	response, err := http.DefaultClient.Do(request)
	r.must(err)
	defer func() { _ = response.Body.Close() }()
	got, err := io.ReadAll(response.Body)
	if err != nil || !strings.HasPrefix(string(got), want) {
		r.Errorf("%s gave %q, %v", query, got, err)
	}
}

func TestGrantOnViewIsEnough(t *testing.T) {
	t.Parallel()
	r := newRig(t, everyTable(rules.Layout{Final: new(false)}))
	for _, table := range []string{"plain", "policed"} {
		r.copy(r.schema(table, 1, idColumn, amountColumn), "I|1|1", "I|2|2")
	}
	const denied = "Code: 497"

	// As the first release made it.
	r.query("CREATE OR REPLACE VIEW DB.plain AS (SELECT id, amount FROM DB.`plain$rows` FINAL WHERE _sign = 1) COMMENT '" + StampOf(r.database, "main").String() + "'")
	r.expectAsReader("SELECT sum(id) FROM DB.plain", denied)
	r.restart()
	r.write()
	r.expectAsReader("SELECT sum(id) FROM DB.plain", "3\n")
	r.awaitSettled("plain")
	r.expectAsReader("SELECT sum(id) FROM DB.plain", "3\n")
	r.expectAsReader("SELECT amount FROM DB.plain", denied)
	r.expectAsReader("SELECT id FROM DB.`plain$rows`", denied)
	r.expectAsReader("SELECT sum(id) FROM DB.policed", "1\n")
}
