package config

import (
	"github.com/tailrace-io/tailrace/internal/base/endpoint"
	"github.com/tailrace-io/tailrace/internal/base/setting"
	"github.com/tailrace-io/tailrace/internal/clickhouse/storage"
)

func (w *Warehouse) read(v setting.Value) {
	if !v.IsMapping() && !v.Null() {
		v.Suggest("none")
		if text, ok := v.Scalar(); text == "none" {
			w.Embedded, w.None = false, true
		} else if ok {
			v.Fail("expected a url under it, as in warehouse: {url: 'clickhouse://default@host:9000'}; " +
				"leave warehouse out to use the embedded engine")
		}
		return
	}
	found := v.Section(setting.Keys{
		"fsync":        func(v setting.Value) { w.Fsync = v.Boolean() },
		"cluster":      func(v setting.Value) { w.Cluster = v.Text() },
		"cold_storage": func(v setting.Value) { w.Cold = readDisk(v) },
		"listen":       w.readListen,
		"users":        w.readUsers,
	}.WithServer(&w.Server))
	w.Embedded = !found["url"].Given()
	if w.Embedded {
		found.Refuse("the embedded engine has no use for it: add a url, or remove it", "password_file", "tls", "cluster")
	} else {
		found["url"].Endpoint(w.Server, endpoint.ClickHouse)
		found.Refuse("it is only for the embedded engine: remove it, and set that up on your server", "listen", "users")
	}
	if w.Embedded && w.Cold.URL != "" && w.Cold.SecretAccessKey == "" {
		found["cold_storage"].Fail("the embedded engine needs the bucket's keys: add access_key_id and secret_access_key, as in ${AWS_SECRET_ACCESS_KEY}")
	}
}

// readDisk repeats none of the values in its messages, since one in the wrong place may be a secret.
func readDisk(v setting.Value) (d storage.Disk) {
	found := v.Section(setting.Keys{
		"s3": func(v setting.Value) {
			if url, ok := v.Scalar(); ok && v.Check(storage.CheckURL(url)) {
				d.URL = url
			}
		},
		"region":            func(v setting.Value) { d.Region = v.Text() },
		"access_key_id":     func(v setting.Value) { d.AccessKeyID = v.Text() },
		"secret_access_key": func(v setting.Value) { d.SecretAccessKey = v.Text() },
		"path":              func(v setting.Value) { d.Path = v.Path() },
	})
	switch {
	case found["path"].Given():
		found.Refuse("it cannot stand beside path: keep one of the two", "s3", "region", "access_key_id", "secret_access_key")
	case !found["s3"].Given():
		v.Missing("it names no place: add s3, with the URL of a folder in a bucket, or path, with a folder on a mount")
	case found["access_key_id"].Given() != found["secret_access_key"].Given():
		v.Fail("give both access_key_id and secret_access_key")
	}
	return d
}
