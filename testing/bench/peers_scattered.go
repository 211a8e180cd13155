package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
)

// scatteredContest has a backlog of updates and deletes, four to one, of random rows of a large table.
func (b *bench) scatteredContest() {
	const database, each = "scattered", 1000
	c := b.report.open("Backlog of scattered updates and deletes", target{product, debeziumName, 3})
	c.plain = product
	b.report.caveat(debeziumCaveat)
	rows, changes := b.rows(5*usualRows), b.rows(usualRows/2)
	b.create(database)
	b.exec("INSERT INTO %s.t VALUES (0, 0, '', '')", database)
	debezium := b.debezium(database)
	b.load(database, rows)
	var pipelines []pipeline
	for turn := range b.turns {
		pipelines = append(pipelines, b.pipeline(database, turn))
		pipelines[turn].catchUp()
	}
	sum := func() int { return must(strconv.Atoi(b.value("SELECT SUM(k) FROM " + database + ".t"))) }
	before, ids := sum(), rand.New(rand.NewPCG(5, 6)).Perm(rows)
	for n := range changes / each {
		statement := "UPDATE %s.t SET k = k + 1, c = REVERSE(c) WHERE id IN (%s)"
		if n%5 == 4 {
			statement = "DELETE FROM %s.t WHERE id IN (%s)"
		}
		list := make([]string, each)
		for i, id := range ids[n*each:][:each] {
			list[i] = strconv.Itoa(id + 1)
		}
		b.exec(statement, database, strings.Join(list, ", "))
	}
	checksum, answer := b.checksum(database), fmt.Sprint(changes, sum()-before)
	for _, p := range pipelines {
		b.rest()
		c.add(product, trial{cost: p.catchUp(), rows: changes})
		p.finish(checksum)

		b.rest()
		c.add(debeziumName, trial{cost: debezium.count(changes, answer), rows: changes})
	}
	b.drop(database)
}
