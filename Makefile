# The packages whose goroutines share memory, which `make race` tests.
RACE_PACKAGES ?= ./internal/state/progress ./internal/beam/pump ./internal/app/monitor ./internal/output/deliver ./internal/beam/runner ./io/changelogio ./io/clickhouseio
# The fault tests that `make race` runs against a program built with the race detector.
RACE_TESTS ?= TestChaos|TestKillsWithinABacklog|TestKillDuringCopyAndStreaming|TestSeveralSources|TestFrozenRunDoesNoHarmAfterItsReplacement

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

FUZZ_TIME ?= 10s
FAULTS ?= 1000
SHARD_FAULTS ?= 100

LINT_VERSION := v2.15.0
LINT := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tailrace/golangci-lint-$(LINT_VERSION)/golangci-lint

.PHONY: build dist record quick test race lint fuzz demo bench bench-go bench-limits bench-peers bench-shards bench-tables bench-tpch tpch chaos shards replicas soak flink-faults flink-memory

build:
	go build -o bin/tailrace ./cmd/tailrace

# Each platform is a compilation of every dependency, which takes minutes the first time.
dist:
	packaging/dist.sh $(VERSION) $(PLATFORMS)

# Tests each package whose tests cannot start a server: they do not link internal/test/servers, and are not those of the
# embedded warehouse. Go's cache passes over what a change has not touched. It cannot see what the tests of
# internal/test/promise ask the go command, so those always run.
quick:
	go test $$(go list -test -f '{{.ImportPath}} {{join .Deps " "}} ' ./... | grep -v '/internal/test/servers ' | \
		sed -n 's/^\([^ ]*\)\.test .*/\1/p' | grep -vE '/(clickhouse/embedded|test/promise)$$')
	go test -count 1 ./internal/test/promise

# The first run fetches the servers that the tests start. Go's test cache cannot see the program that some tests build.
# The end-to-end tests take longest and often wait, so they start first, and three at a time.
test:
	go test -vet=off -count 1 -timeout 60m -parallel 3 ./testing/e2e ./...

# Brings the JSON Schema up to date, adds new names to the lists in internal/test/promise, and writes the fixtures of new formats.
record:
	go run ./cmd/tailrace config schema > packaging/tailrace.schema.json
	go test $$(grep -rlE --include='*_test.go' '^func Test(Promise|Stored)' . | xargs -n 1 dirname | sort -u) -count 1 -run '^Test(Promise|Stored)|^Test(Kafka|OpenSearch)$$/^[Ss]tored' -record

race: export GORACE = suppressions="$(CURDIR)/.ci/known-races"
race:
	GOGC=400 go build -race -ldflags='-s -w' -o bin/tailrace-race ./cmd/tailrace
	go test -vet=off -race -timeout 30m $(RACE_PACKAGES)
	go test -vet=off -race -timeout 30m ./internal/warehouse -run 'HeadStart|Recent'
	TAILRACE_BINARY="$(CURDIR)/bin/tailrace-race" go test -vet=off -count 1 -timeout 30m -parallel 3 ./testing/e2e -run '^($(RACE_TESTS))$$'

lint:
	test -x "$(LINT)" || GOBIN="$$(dirname "$(LINT)")" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)
	"$(LINT)" run ./...

# Go fuzzes one target at a time.
fuzz:
	@grep -roE --include='*_test.go' '^func Fuzz[A-Za-z0-9_]*' . | while IFS=': ' read -r file _ target; do \
		echo "$$target in $$file"; \
		go test "$$(dirname "$$file")" -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZ_TIME) || exit 1; \
	done

demo: build
	bin/tailrace engine install
	bin/tailrace demo

bench:
	go run ./testing/bench -parts speed,reads,outputs

# The hot loops, one package at a time.
bench-go:
	go test -p 1 -run '^$$' -benchmem -bench 'Decode$$|Batch$$|Encode|ParseDecimal|Eval$$|Shop/orders=1000000$$|HundredModels' \
		. ./internal/mysql/decode ./internal/warehouse ./internal/kafka/formats ./internal/sql/expr ./internal/sql/operate ./cmd/tailrace/commands

# Memory under ten times the usual work, and verify on a large table.
bench-limits:
	go run ./testing/bench -parts limits

# The same work for other tools that do the job.
bench-peers:
	go run ./testing/bench -parts peers

# 500 busy tables, for ten minutes.
bench-tables:
	go run ./testing/bench -parts tables

# One server against two shards.
bench-shards:
	go run ./testing/bench -parts shards

# TPC-H's 22 queries as layers, against MySQL. The first run fetches the data and the queries, with Python's pip.
tpch:
	go run ./testing/bench -parts tpch

# The first build and a refresh of each of those queries, at two scales.
bench-tpch:
	go run ./testing/bench -parts tpch-refresh

# The seeded tests of layers and outputs, at length.
soak:
	go test ./internal/sql/operate -count 1 -timeout 1h -plans 2500
	go test ./internal/sql/query -count 1 -timeout 1h -seeds 125
	go test ./internal/warehouse -count 1 -timeout 1h -run TestSettledView -transfers 1000
	go test ./testing/e2e -count 1 -timeout 1h -run TestHistoryEqualsSnapshots -history-rounds 100
	go test ./testing/e2e -count 1 -timeout 1h -run TestGeneratedLayers -layers-seed 2 -layers-rounds 5
	go test ./testing/e2e -count 1 -timeout 4h -run TestGeneratedLayers -layers-seeds 63 -layers-count 40 -parallel 3
	go test ./testing/e2e -count 1 -timeout 1h -run TestRandomReloads -reloads 50
	go test ./testing/e2e -count 1 -timeout 1h -run 'TestKafka/Outputs|TestOpenSearch/faults' -downtime 1m

# Kills and freezes the task managers and workers of a standalone cluster.
flink-faults:
	go test ./testing/e2e -v -count 1 -timeout 1h -run TestOnFlink -flink-faults

flink-memory:
	go test ./testing/e2e -v -count 1 -timeout 1h -run TestOnFlink -flink-minutes 20

chaos:
	go test ./testing/e2e -v -count 1 -timeout 3h -run '^TestChaos$$' -faults=$(FAULTS)

# All of the replication cases, the generated layers and many faults, on two shards.
shards:
	go test ./testing/e2e -v -count 1 -timeout 3h -parallel 3 -run '^Test(Cases|GeneratedLayers.*|ChaosOnShards)$$' -shards 2 -faults=$(SHARD_FAULTS)

# The same with three replicas of each shard, which are run by the clickhouse program on PATH.
replicas:
	TAILRACE_TEST_REPLICAS=3 $(MAKE) shards
