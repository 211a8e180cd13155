package setting

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v4"

	"github.com/tailrace-io/tailrace/internal/base/endpoint"
)

var (
	validName = regexp.MustCompile(`^[\pL\pM\p{Nd}_-]{1,64}$`)
	// oddEdge matches unquoted text that starts with a smart quote, or has an unusual space at either end.
	oddEdge = regexp.MustCompile(`^[“”„‘’‚«»\p{Zs}\x{200b}\x{2060}\x{feff}]|[\p{Zs}\x{200b}\x{2060}\x{feff}]$`)
)

// Raw returns a single value as it was written. Like the other readers, it records a problem when it returns false.
func (v Value) Raw() (string, bool) {
	v.form.takes(single{Kind: anyText})
	switch n := v.node; {
	case n.Kind != yaml.ScalarNode:
		v.Fail("expected a single value: if it starts with [ or {, or has a colon, put it in quotes")
	case v.Null():
		v.Fail("the value is missing: give one, or remove the key")
	case n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str":
		v.Fail("a value that starts with ! goes in quotes")
	case n.Style == 0 && oddEdge.MatchString(n.Value):
		v.Fail("the value starts or ends with the stray character %+q", oddEdge.FindString(n.Value))
	default:
		return n.Value, true
	}
	return "", false
}

// Scalar returns a single value, with variables put in.
func (v Value) Scalar() (string, bool) {
	text, ok := v.Raw()
	if !ok {
		return "", false
	}
	text, err := endpoint.Expand(text)
	if !v.Check(err) {
		return "", false
	}
	if strings.TrimSpace(text) == "" {
		v.Fail("the value is empty: give one, or remove the key")
		return "", false
	}
	return text, true
}

// Text is [Value.Scalar], which gives "" after a problem.
func (v Value) Text() string {
	text, _ := v.Scalar()
	return text
}

// Name reads that of a pipeline, a source or an output.
func (v Value) Name() string {
	text, ok := v.Scalar()
	if ok && !validName.MatchString(text) {
		v.Fail("%s cannot be a name: use up to 64 letters, digits, _ and -", v)
	}
	return text
}

// Path reads one, and makes it absolute.
func (v Value) Path() string {
	path := v.Text()
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		home, err := os.UserHomeDir()
		v.Check(err)
		return filepath.Join(home, rest)
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(v.reader.dir, path)
}

// OneOf reads one of some words, in any case.
func (v Value) OneOf(words ...string) string {
	v.form.takes(single{Kind: aWord, Words: words})
	text, ok := v.Scalar()
	if at := slices.IndexFunc(words, func(word string) bool { return strings.EqualFold(word, text) }); at >= 0 {
		return words[at]
	} else if ok {
		v.Fail("%s is not one of %s", v, strings.Join(words, ", "))
	}
	return ""
}

// Boolean reads true or false, or another word for them.
func (v Value) Boolean() bool {
	v.form.takes(single{Kind: aBoolean})
	text, ok := v.Scalar()
	text = strings.ToLower(text)
	if slices.Contains([]string{"true", "yes", "on", "1"}, text) {
		return true
	}
	if ok && !slices.Contains([]string{"false", "no", "off", "0"}, text) {
		v.Fail("%s is neither true nor false", v)
	}
	return false
}

// Integer reads a whole number within limits.
func (v Value) Integer(least, most int64) int64 {
	v.form.takes(single{Kind: anInteger, Least: least, Most: most})
	text, ok := v.Scalar()
	n, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, 64)
	if ok && (err != nil || n < least || n > most) {
		v.Fail("%s is not a whole number from %d to %d", v, least, most)
	}
	return n
}

// Duration reads one within limits, which may be in days.
func (v Value) Duration(least, most time.Duration) time.Duration {
	v.form.takes(single{Kind: aDuration})
	text, ok := v.Scalar()
	d, err := time.ParseDuration(text)
	if days, found := strings.CutSuffix(text, "d"); found {
		var n uint64
		n, err = strconv.ParseUint(days, 10, 16)
		d = time.Duration(n) * 24 * time.Hour
	}
	if ok && (err != nil || d < least || d > most) {
		v.Fail("%s is not a duration from %s to %s: write a number and its unit, as in 500ms, 5s or 7d", v, least, most)
	}
	return d
}

// Size reads a number of bytes, which may have a unit.
func (v Value) Size(most uint64) int {
	v.form.takes(single{Kind: aSize})
	text, ok := v.Scalar()
	n, err := humanize.ParseBytes(text)
	if ok && (err != nil || n > most || strings.Contains(text, ",")) {
		v.Fail("%s is not a size of up to %s: write bytes, or a number and its unit, as in 512KiB or 8MiB", v, humanize.IBytes(most))
	}
	return int(n)
}

// Instant reads a time, which is in the configuration's zone unless it has an offset.
func (v Value) Instant() time.Time {
	text, ok := v.Scalar()
	if !ok {
		return time.Time{}
	}
	t, err := ParseInstant(text, v.reader.zone)
	if err != nil {
		v.Fail("%s %v", v, err)
	}
	return t
}

// ParseInstant reads a time, which is in a zone unless it has an offset. An error's text is to follow the time's.
func ParseInstant(text string, zone *time.Location) (time.Time, error) {
	text = strings.Replace(text, "T", " ", 1)
	for _, layout := range []string{time.DateTime, "2006-01-02 15:04", time.DateOnly} {
		for _, offset := range []string{"Z07:00", " Z07:00", "Z0700", " Z0700", "Z07"} {
			if t, err := time.Parse(layout+offset, text); err == nil {
				return t.UTC(), nil
			}
		}
		if wall, err := time.Parse(layout, text); err == nil {
			return inZone(wall, zone)
		}
	}
	return time.Time{}, errors.New("is not a time: write it as 2026-01-31 14:30:00, or with an offset, as 2026-01-31T14:30:00+08:00")
}

// inZone returns the one instant at which clocks in a zone show what wall does in UTC.
func inZone(wall time.Time, zone *time.Location) (time.Time, error) {
	var instants []time.Time
	for _, days := range []int{-1, 1} {
		_, offset := wall.AddDate(0, 0, days).In(zone).Zone()
		t := wall.Add(-time.Duration(offset) * time.Second)
		if _, actual := t.In(zone).Zone(); actual == offset && !slices.ContainsFunc(instants, t.Equal) {
			instants = append(instants, t)
		}
	}
	if len(instants) != 1 {
		return time.Time{}, fmt.Errorf("is a time that clocks in %s skip or repeat: add its offset, as in 2026-01-31T14:30:00+01:00", zone)
	}
	return instants[0], nil
}

// Texts reads a list of texts.
func (v Value) Texts() (texts []string) {
	for _, item := range v.Items() {
		texts = append(texts, item.Text())
	}
	return texts
}

// Checked returns a function that reads a text into a place, unless a check finds fault with it.
func Checked(into *string, check func(string) error) func(Value) {
	return func(v Value) {
		if text, ok := v.Scalar(); ok && v.Check(check(text)) {
			*into = text
		}
	}
}

// SetZone says in which zone the file's times are from now on. At first that is UTC.
func (v Value) SetZone(zone *time.Location) { v.reader.zone = zone }

// Dir returns the folder at which the file's relative paths start.
func (v Value) Dir() string { return v.reader.dir }
