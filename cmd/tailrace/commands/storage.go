package commands

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tailrace-io/tailrace/internal/clickhouse/storage"
)

func init() { register(newStorageCommand) }

type storageCommand struct {
	*app
	disk storage.Disk
}

func newStorageCommand(a *app) *cobra.Command {
	c := &storageCommand{app: a}
	cmd := &cobra.Command{
		Use:   "storage",
		Short: "Show bytes and parts by table and volume",
		Long: `Show bytes and parts by table and volume, and warn of small cold parts, stalled merges, failed moves, broken parts
and a cold store that cannot be reached. Warnings do not change the exit status.`,
		Example: `  tailrace storage
  tailrace storage --json | jq .warnings`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.Run(cmd.Context()) },
	}
	xml := &cobra.Command{
		Use:   "config",
		Short: "Print a ClickHouse server's XML for an S3 disk or a JuiceFS mount",
		Long: `Print a file for a ClickHouse server's folder config.d. It adds the storage policy "` + storage.PolicyName +
			`", whose volume "` + storage.ColdVolume + `" is a
folder in an S3 bucket or on a JuiceFS mount. Without flags, that is the configuration's warehouse.cold_storage.

The file holds no keys: the server reads AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY from its own environment.`,
		Example: `  tailrace storage config --s3 https://bucket.s3.eu-west-1.amazonaws.com/tailrace/ --region eu-west-1
  tailrace storage config --juicefs /mnt/jfs/clickhouse > /etc/clickhouse-server/config.d/tailrace.xml`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return c.printXML() },
	}
	xml.Flags().StringVar(&c.disk.URL, "s3", "", "the `URL` of a folder in a bucket")
	xml.Flags().StringVar(&c.disk.Region, "region", "", "the bucket's `REGION` (default us-east-1)")
	xml.Flags().StringVar(&c.disk.Path, "juicefs", "", "a `FOLDER` on the server's JuiceFS mount, or on any other")
	cmd.AddCommand(xml)
	return cmd
}

func (c *storageCommand) Run(ctx context.Context) error {
	p, err := c.openWarehouse(ctx, "storage")
	if err != nil {
		return err
	}
	defer p.Close()
	report, err := storage.Survey(ctx, p.Store.Cluster, p.Config.Name)
	if err != nil {
		return err
	}
	return c.print(report, "%s", formatStorage(report))
}

func formatStorage(r *storage.Report) string {
	rows := [][]string{{"TABLE", "POLICY", "VOLUME", "BYTES", "ROWS", "PARTS", "INACTIVE"}}
	add := func(name, policy string, volumes []storage.Usage) {
		for _, u := range volumes {
			rows = append(rows, []string{
				name, policy, u.Volume, formatBytes(u.Bytes), fmt.Sprint(u.Rows), fmt.Sprint(u.ActiveParts), fmt.Sprint(u.InactiveParts),
			})
		}
	}
	for _, t := range r.Tables {
		add(t.Name, t.Policy, t.Volumes)
		if len(t.Volumes) == 0 {
			add(t.Name, t.Policy, []storage.Usage{{Volume: "-"}})
		}
	}
	if len(rows) == 1 {
		return "The pipeline has no tables in the warehouse yet."
	}
	add("(all)", "-", r.Volumes)
	lines := []string{formatColumns(rows)}
	for i, w := range r.Warnings {
		if i == 0 {
			lines = append(lines, "")
		}
		lines = append(lines, fmt.Sprintf("%s: %s", w.Severity, w))
	}
	return strings.Join(lines, "\n")
}

func (c *storageCommand) printXML() error {
	const choose = "give --s3 URL or --juicefs FOLDER"
	disk := c.disk
	switch {
	case disk.URL != "" && disk.Path != "":
		return usagef("%s, not both", choose)
	case disk.URL != "":
		if err := storage.CheckURL(disk.URL); err != nil {
			return usagef("--s3: %w", err)
		}
	case disk.Region != "":
		return usagef("--region goes with --s3")
	case disk.Path != "" && !filepath.IsAbs(disk.Path):
		return usagef("--juicefs: give the folder's whole path on the server, as in /mnt/jfs/clickhouse")
	case disk.Path == "":
		loaded, err := c.load()
		if err != nil {
			return usagef("%s, or a configuration with warehouse.cold_storage: %w", choose, err)
		}
		disk = loaded.Warehouse.Cold
		if disk == (storage.Disk{}) {
			return usagef("%s, or add warehouse.cold_storage to the configuration", choose)
		}
		disk.AccessKeyID, disk.SecretAccessKey = "", ""
	}
	xml := strings.TrimSpace(string(disk.XML()))
	return c.print(map[string]string{"xml": xml}, "%s", xml)
}
