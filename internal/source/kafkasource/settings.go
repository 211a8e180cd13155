package kafkasource

import (
	"errors"

	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/base/rules"
	"github.com/tailrace-io/tailrace/internal/base/setting"
	"github.com/tailrace-io/tailrace/internal/kafka"
	"github.com/tailrace-io/tailrace/internal/kafka/formats"
	"github.com/tailrace-io/tailrace/internal/source"
	"github.com/tailrace-io/tailrace/internal/state/hidden"
)

// Options holds the fields of a [Config] that only Kafka has.
type Options Config

func read(v source.Section, s *source.Config) {
	o := Options{Format: formats.Debezium}
	found := v.Read(s, setting.Keys{
		"topics":   func(v setting.Value) { o.Topics = v.Texts() },
		"format":   func(v setting.Value) { o.Format = v.OneOf(formats.Names...) },
		"registry": o.Registry.Read,
		"decimals": func(v setting.Value) { o.DecimalStrings = v.OneOf("precise", "string") == "string" },
		"start":    func(v setting.Value) { o.Latest = v.OneOf(rules.Earliest, rules.Initial, rules.Latest) == rules.Latest },
		"declare":  func(v setting.Value) { v.Each(o.readDeclared) },
		"skip": func(v setting.Value) {
			for _, item := range v.Items() {
				o.Skip = append(o.Skip, item.Text())
				item.Check(checkPlace(item.Text()))
			}
		},
	})
	found["url"].Endpoint(s.Server, endpoint.Kafka)
	if o.Format != "" {
		v.Check(kafka.CheckFormat(o.Format, found["registry"].Given()))
	}
	switch topics := found["topics"]; {
	case topics.Given():
		_, err := CompileTopics(o.Topics)
		topics.Check(err)
	case len(s.Selection.Tables) > 0:
		o.Topics = s.Selection.Tables // as an output names them by default
	default:
		v.Fail("topics is missing: add some, as in topics: ['shop.*']")
	}
	if len(s.Selection.Tables) == 0 {
		s.Selection.Tables = []string{"*.*"}
	}
	if s.Selection.Merges() {
		found["routes"].Check(errMerge)
	}
	if v.Direct {
		v.Fail(source.NoWarehouse + "Kafka cannot be a source, since its messages may repeat older rows: remove one of the two")
	}
	s.Options = o
}

func (o *Options) readDeclared(key, v setting.Value) {
	d := formats.Declared{Types: map[string]string{}, Renamed: map[string]string{}}
	v.Section(setting.Keys{
		"key": func(v setting.Value) { d.Key = v.Columns() },
		"types": func(v setting.Value) {
			v.Each(func(key, v setting.Value) {
				if text, ok := v.Scalar(); ok {
					_, err := formats.ParseType(text)
					d.Types[key.Text()] = text
					v.Check(err)
				}
			})
		},
		"renamed": func(v setting.Value) { v.Each(func(key, v setting.Value) { d.Renamed[key.Text()] = v.Text() }) },
	})
	o.Declared = append(o.Declared, rules.PerTable[formats.Declared]{Pattern: key.Pattern(), Options: d})
}

func shorthand(*source.Config) error {
	return errors.New("a Kafka source needs a configuration file, which names its topics")
}

// Hides implements [source.Options].
func (Options) Hides(selection rules.Selection, shapes []rules.PerTable[rules.Shape]) hidden.Rules {
	return hidden.Rules{Selection: selection, Shapes: shapes}
}

// Endpoints implements [source.Companions].
func (o Options) Endpoints() []endpoint.Endpoint { return []endpoint.Endpoint{o.Registry.Endpoint} }

// Compile implements [source.Options].
func (o Options) Compile(s *source.Source) (source.Driver, error) {
	o.Name, o.Endpoint, o.Selection, o.Progress, o.Shapes = s.Name, s.Endpoint, s.Selection, s.Progress, s.Shapes
	o.Zone, o.NewServer = s.Zone, s.NewServer
	from, err := Config(o).Compile()
	return driver{from}, err
}
