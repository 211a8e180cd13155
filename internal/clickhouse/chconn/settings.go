package chconn

import (
	"slices"

	"github.com/ClickHouse/ch-go"
)

// settings undo server defaults and user profiles under which an acknowledged statement might not have been applied, a
// result might be cut short without an error, or SQL might mean something else.
var settings = []ch.Setting{
	{Key: "async_insert", Value: "0"},
	{Key: "insert_deduplicate", Value: "0"},
	{Key: "deduplicate_insert", Value: "disable"},
	{Key: "max_partitions_per_insert_block", Value: "0"},
	{Key: "max_execution_time", Value: "0"},
	{Key: "max_query_size", Value: "67108864"},
	{Key: "max_ast_elements", Value: "0"},
	{Key: "max_table_size_to_drop", Value: "0"},
	{Key: "max_partition_size_to_drop", Value: "0"},
	{Key: "mutations_sync", Value: "2"},
	{Key: "alter_sync", Value: "2"},
	{Key: "limit", Value: "0"},
	{Key: "offset", Value: "0"},
	{Key: "read_overflow_mode", Value: "throw"},
	{Key: "read_overflow_mode_leaf", Value: "throw"},
	{Key: "result_overflow_mode", Value: "throw"},
	{Key: "group_by_overflow_mode", Value: "throw"},
	{Key: "sort_overflow_mode", Value: "throw"},
	{Key: "distinct_overflow_mode", Value: "throw"},
	{Key: "set_overflow_mode", Value: "throw"},
	{Key: "join_overflow_mode", Value: "throw"},
	{Key: "final", Value: "0"},
	{Key: "apply_mutations_on_fly", Value: "0"},
	{Key: "transform_null_in", Value: "0"},
	{Key: "join_use_nulls", Value: "0"},
	{Key: "data_type_default_nullable", Value: "0"},
	{Key: "aggregate_functions_null_for_empty", Value: "0"},
	{Key: "empty_result_for_aggregation_by_empty_set", Value: "0"},
	{Key: "prefer_column_name_to_alias", Value: "0"},
	{Key: "use_query_cache", Value: "0"},
	{Key: "allow_suspicious_low_cardinality_types", Value: "1"},
	{Key: "low_cardinality_allow_in_native_format", Value: "0"},
	{Key: "send_profile_events", Value: "0"},
	// The server would compile a small query anew for each set of constants that it sees a few times.
	{Key: "compile_expressions", Value: "0"},
	// Most of our queries read a few small parts, which costs less than handing them to another thread.
	{Key: "local_filesystem_read_method", Value: "pread"},
}

// since gives the release, as 100 × major + minor, of the settings that not every supported server has. A server that lacks
// one refuses a statement of clickhouse-go's that names it, and logs a warning for one of ch-go's.
var since = map[string]int{
	"date_time_64_output_format_cut_trailing_zeros_align_to_groups_of_thousands": 2410,
	"enable_shared_storage_snapshot_in_query":                                    2506,
	"lightweight_deletes_sync":                                                   2404,
	"enable_parallel_replicas":                                                   2410,
	"send_profile_events":                                                        2511,
	"deduplicate_insert":                                                         2602,
}

// settingsFor returns the usual settings and then a query's own, but for those that a release does not have.
func settingsFor(major, minor int, own []ch.Setting) []ch.Setting {
	return slices.DeleteFunc(slices.Concat(settings, own), func(s ch.Setting) bool { return since[s.Key] > 100*major+minor })
}
