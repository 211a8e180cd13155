// Package awsauth finds AWS credentials where AWS's own tools do: in the environment, the shared files, and the role of the
// container or the machine.
package awsauth

import (
	"context"
	"errors"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
)

// Load returns the credentials, which are renewed as they expire, and the region. An empty one is the environment's.
func Load(ctx context.Context, region string) (aws.Config, error) {
	found, err := config.LoadDefaultConfig(ctx, config.WithRegion(region))
	if err != nil {
		return found, fmt.Errorf("read the AWS configuration: %w", err)
	} else if found.Region == "" {
		return found, errors.New("no AWS region is known: give the region, or set AWS_REGION")
	}
	if _, err := found.Credentials.Retrieve(ctx); err != nil {
		return found, fmt.Errorf("find AWS credentials: %w; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or run under a role", err)
	}
	return found, nil
}
