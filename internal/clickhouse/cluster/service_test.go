package cluster

import (
	"fmt"
	"strings"
	"testing"
)

func TestDatabasesThatOnlyOneReplicaWouldHaveAreRefused(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		service        Service
		engine, remedy string
	}{
		{"", "", ""},
		{"", "Atomic", ""},
		{"", "Ordinary", "ENGINE = Atomic"},
		{"", "Replicated", "set warehouse.cluster to tailrace"},
		{ReplicatedDatabases, "Replicated", ""},
		{ReplicatedDatabases, "Atomic", "create it so on every replica"},
		{ReplicatedDatabases, "", "create it so on every replica"},
		{Cloud, "", ""},
		{Cloud, "Shared", ""},
	} {
		err := c.service.CheckDatabase("shop", c.engine)
		if (err == nil) != (c.remedy == "") || !strings.Contains(fmt.Sprint(err), c.remedy) {
			t.Errorf("the engine %q on %q gives %v, and should give %q", c.engine, c.service, err, c.remedy)
		}
	}
}
