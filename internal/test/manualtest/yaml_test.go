package manualtest

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tailrace-io/tailrace"
	"github.com/tailrace-io/tailrace/internal/app/config"
	"github.com/tailrace-io/tailrace/internal/app/control"
	"github.com/tailrace-io/tailrace/internal/transform/changetext"
)

// shop has the tables that the manual's layers read.
const shop = `
table shop.orders key=id id:int32 customer_id:int32 total:decimal(10,2) status:text created_at:datetime
table shop.customers key=id id:int32 name:text region:text
table shop.items key=id id:int32 order_id:int32 product_id:int32 quantity:int32 sku:text
table shop.prices key=id id:int32 price:decimal(10,2)
table shop.products key=id id:int32 title:text
table dwd.order_facts key=id id:int32 total:decimal(10,2) created_at:datetime region:text`

const source = "sources:\n  main: {url: 'mysql://repl@db/shop'}\n"

var (
	variable = regexp.MustCompile(`\$\{(\w+)\}`)
	// prometheus matches the blocks that are not Tailrace's.
	prometheus = regexp.MustCompile(`^(rule_files|groups):`)
	hasSources = regexp.MustCompile(`(?m)^sources:`)
)

// complete returns a whole configuration with a block in it. A block that is indented shows a layer, or keys of a source.
func complete(text string) string {
	switch {
	case strings.HasPrefix(text, "    declare:"):
		return "sources:\n  main:\n    url: kafka://k1:9092\n    topics: ['crm.*']\n" + text
	case strings.HasPrefix(text, "    "):
		return "sources:\n  main:\n    url: mysql://repl@db/shop\n" + text
	case strings.HasPrefix(text, "  "):
		return source + "layers:\n" + text
	case strings.HasPrefix(text, "routes:"):
		return complete("    " + strings.ReplaceAll(text, "\n", "\n    "))
	case !hasSources.MatchString(text):
		return source + text
	}
	return text
}

func TestConfigurationsLoadAndLayersArePlanned(t *testing.T) {
	batches, err := changetext.Parse(shop)
	if err != nil {
		t.Fatal(err)
	}
	planned := 0
	for _, page := range Pages(t) {
		for _, block := range page.Blocks {
			if block.Language != "yaml" || prometheus.MatchString(block.Text) {
				continue
			}
			for _, found := range variable.FindAllStringSubmatch(block.Text, -1) {
				t.Setenv(found[1], "value")
			}
			c, err := config.Parse([]byte(complete(block.Text)), t.TempDir())
			if err != nil {
				t.Errorf("%s: %v", block.Place, err)
				continue
			}
			schemas := map[tailrace.Name]*tailrace.Schema{}
			for _, batch := range batches {
				for _, e := range batch.Events {
					schemas[e.Schema.Name], schemas[tailrace.Name{Database: "ods", Table: e.Schema.Name.Table}] = e.Schema, e.Schema
				}
			}
			for _, layer := range c.Layers {
				if layer.Refreshed() {
					continue
				}
				for _, input := range layer.Reads {
					control.AddHistory(schemas, input)
				}
				plan, err := layer.Definition.Bind(schemas, time.UTC)
				if err != nil {
					t.Errorf("%s: layer %s: %v", block.Place, layer.Name, err)
					break
				}
				schemas[layer.Name], planned = plan.Schema, planned+1
			}
		}
	}
	if planned == 0 {
		t.Error("the manual has no layer")
	}
}
