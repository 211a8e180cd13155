// Package chconn talks to ClickHouse over its native protocol.
//
// Statements, small results and locks go through clickhouse-go. Rows in bulk go through ch-go, the library
// below it, as ready-made bytes. By BenchmarkBulkRows, a row of five columns takes about 95 ns of CPU to insert that
// way and 550 through clickhouse-go, and 250 against 600 to read. The encoders of clickhouse-go also change values
// without an error, such as the year 2299 into 1715, and take only the table's own types, where the server would
// convert ours. The connections of both are kept here.
//
// A URL may have several addresses, which are tried in order. They must all lead to one server: progress that is read
// from one says nothing of the rows on another. Package cluster chooses among several servers, through [NewRouted].
package chconn
